package userdata

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// readCloudConfig parses the keys of a cloud-config that can bring a certificate or a file to the guest.
func (p *parser) readCloudConfig(text []byte) {
	if !slices.Contains(p.excluded, cloudConfigType) {
		p.readConfig(p.parseYAML(text))
	}
}

// readPatch parses what a JSON Patch adds to the cloud-config.
func (p *parser) readPatch(text []byte) {
	if slices.Contains(p.excluded, patchType) {
		return
	}

	for operation := range p.items(p.parseYAML(text)) {
		if op := string(p.scalarField(operation, "op")); op != "add" && op != "replace" {
			continue
		}

		config := p.field(operation, "value")
		steps := strings.SplitN(string(p.scalarField(operation, "path")), "/", MaxDepth)
		for _, step := range slices.Backward(steps[1:]) {
			if strings.Trim(step, "-0123456789") == "" {
				config = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{config}}
			} else {
				config = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Value: step}, config}}
			}
		}

		p.readConfig(config)
	}
}

func (p *parser) readConfig(config *yaml.Node) {
	p.readVendorRules(config)

	// The second is cloud-init's older spelling.
	for _, key := range []string{"ca_certs", "ca-certs"} {
		trusted := p.field(p.field(config, key), "trusted")
		for item := range p.items(trusted) {
			p.Trusted = append(p.Trusted, p.scalar(item))
		}
	}

	for file := range p.items(p.field(config, "write_files")) {
		p.readWriteFile(file)
	}

	if script := p.joinCommands(config); script != nil {
		p.Scripts = append(p.Scripts, script)
	}
}

// joinCommands returns a cloud-config's commands as one script. Each is a line, or a list of words.
func (p *parser) joinCommands(config *yaml.Node) []byte {
	var script []byte
	for _, key := range []string{"bootcmd", "runcmd"} {
		for command := range p.items(p.field(config, key)) {
			for word := range p.items(command) {
				script = append(script, p.scalar(word)...)
				script = append(script, ' ')
			}
			script = append(script, '\n')
		}
	}

	return script
}

// readWriteFile parses one entry of write_files.
func (p *parser) readWriteFile(entry *yaml.Node) {
	name := string(p.scalarField(entry, "path"))
	data := p.scalarField(entry, "content")
	if p.field(entry, "source") != nil {
		p.warn("write_files: the source of %.200q is not fetched", name)
	}

	// cloud-init knows b64, base64, gz and gzip, and each pair such as gz+b64.
	encoding := strings.ToLower(string(p.scalarField(entry, "encoding")))
	if strings.Contains(encoding, "b64") || strings.Contains(encoding, "base64") {
		decoded, err := certfile.DecodeBase64(data)
		if err != nil {
			p.warn("write_files: %.200q is not valid base64", name)

			return
		}
		data = decoded
	}
	if strings.Contains(encoding, "gz") {
		unpacked, ok := p.gunzip(data, "a gzip file in write_files")
		if !ok {
			return
		}
		data = unpacked
	}

	appending := isTrue(p.scalarField(entry, "append"))
	p.addFile(File{Path: name, Data: data}, appending)
}

func isTrue(value []byte) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(strings.TrimSpace(string(value))))
}

// readArchive parses cloud-init's list of parts. Each is its content alone, or a mapping with a type too.
func (p *parser) readArchive(text []byte, depth int) {
	for item := range p.items(p.parseYAML(text)) {
		content := p.scalar(item)
		if content == nil {
			content = p.scalarField(item, "content")
		}

		mediaType := cloudConfigType
		if declared := p.scalarField(item, "type"); declared != nil {
			mediaType = string(declared)
		}

		p.readPart(content, mediaType, depth+1)
	}
}
