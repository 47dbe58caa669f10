package userdata

import (
	"bytes"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

const (
	// maxYAMLItems bounds the parser's memory, which is some hundred bytes for each item. It is
	// checked by counting the characters that can start one.
	maxYAMLItems = 200_000
	// visitCost is charged against the size limit for each node visited, so that aliases that
	// multiply small nodes are refused too.
	visitCost = 16
)

// load parses YAML into nodes. Aliases stay references, and are paid for when followed.
func (p *parser) load(text []byte) *yaml.Node {
	items := 0
	for _, mark := range []string{",", ":", "- ", "-\t", "-\n", "-\r", "?", "[", "{"} {
		items += bytes.Count(text, []byte(mark))
	}
	if items > maxYAMLItems {
		p.refusal = problem.New(problem.TooLarge, "a cloud-config has more items than the limit of %d", maxYAMLItems)
		return nil
	}
	var document yaml.Node
	// A comment in another encoding must not cost the certificates.
	if err := yaml.Unmarshal(bytes.ToValidUTF8(text, []byte("?")), &document); err != nil {
		// The library's message may quote the data, so only its line is passed on.
		where, likely := regexp.MustCompile(` line \d+`).FindString(err.Error()), ""
		if bytes.Contains(text, []byte("\n\t")) {
			likely = "; it is indented with tabs"
		} else if bytes.Contains(text, []byte("\u00a0")) {
			likely = "; it holds a no-break space"
		}
		p.warn("a cloud-config is not valid YAML%s%s", strings.Replace(where, " ", " at ", 1), likely)
		return nil
	}
	if len(document.Content) == 0 {
		return nil
	}
	return document.Content[0]
}

// visit follows an alias and pays for the node. It returns nil once the budget is spent.
func (p *parser) visit(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n == nil || !p.spend(visitCost) {
		return nil
	}
	return n
}

// field returns a mapping's value for key, looking through "<<" merges. The last repeat wins.
func (p *parser) field(n *yaml.Node, key string, depth int) (value *yaml.Node) {
	if n = p.visit(n); n == nil || n.Kind != yaml.MappingNode || !p.within(depth) || !p.spend(len(n.Content)) {
		return nil
	}
	for i := 0; i+1 < len(n.Content); i += 2 {
		switch n.Content[i].Value {
		case key:
			value = n.Content[i+1]
		case "<<":
			for merged := range p.items(n.Content[i+1]) {
				if value == nil {
					value = p.field(merged, key, depth+1)
				}
			}
		}
	}
	return value
}

// items yields a sequence's items, or a lone value as the only item.
func (p *parser) items(n *yaml.Node) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) {
		n := p.visit(n)
		if n == nil {
			return
		}
		children := []*yaml.Node{n}
		if n.Kind == yaml.SequenceNode {
			children = n.Content
		}
		for _, child := range children {
			if child = p.visit(child); child == nil || !yield(child) {
				return
			}
		}
	}
}

func (p *parser) scalar(n *yaml.Node) []byte {
	if n = p.visit(n); n == nil || n.Kind != yaml.ScalarNode || n.Tag == "!!null" || !p.spend(len(n.Value)) {
		return nil
	}
	if n.Tag == "!!binary" {
		decoded, _ := certfile.DecodeBase64([]byte(n.Value))
		return decoded
	}
	return []byte(n.Value)
}

func (p *parser) text(n *yaml.Node, key string) []byte { return p.scalar(p.field(n, key, 0)) }

func (p *parser) cloudConfig(text []byte) {
	config := p.load(text)
	for _, key := range []string{"ca_certs", "ca-certs"} {
		for item := range p.items(p.field(p.field(config, key, 0), "trusted", 0)) {
			p.Trusted = append(p.Trusted, p.scalar(item))
		}
	}
	for file := range p.items(p.field(config, "write_files", 0)) {
		p.writeFile(file)
	}
	var script []byte
	for _, key := range []string{"bootcmd", "runcmd"} {
		for command := range p.items(p.field(config, key, 0)) {
			for word := range p.items(command) {
				script = append(append(script, p.scalar(word)...), ' ')
			}
			script = append(script, '\n')
		}
	}
	if script != nil {
		p.Scripts = append(p.Scripts, script)
	}
}

func (p *parser) writeFile(file *yaml.Node) {
	name, data := string(p.text(file, "path")), p.text(file, "content")
	if p.field(file, "source", 0) != nil {
		p.warn("write_files: the source of %.200q is not fetched", name)
	}
	encoding := strings.ToLower(string(p.text(file, "encoding")))
	if strings.Contains(encoding, "b64") || strings.Contains(encoding, "base64") {
		var err error
		if data, err = certfile.DecodeBase64(data); err != nil {
			p.warn("write_files: %.200q is not valid base64", name)
			return
		}
	}
	if strings.Contains(encoding, "gz") {
		var ok bool
		if data, ok = p.gunzip(data, "a gzip file in write_files"); !ok {
			return
		}
	}
	switch strings.ToLower(string(p.text(file, "append"))) {
	case "true", "yes", "on", "1":
		p.addFile(name, data, true)
	default:
		p.addFile(name, data, false)
	}
}

// archive takes in cloud-init's list of parts.
func (p *parser) archive(text []byte, depth int) {
	for item := range p.items(p.load(text)) {
		content, mediaType := p.scalar(item), "text/cloud-config"
		if content == nil {
			content = p.text(item, "content")
		}
		if declared := p.text(item, "type"); declared != nil {
			mediaType = string(declared)
		}
		p.part(content, mediaType, depth+1)
	}
}
