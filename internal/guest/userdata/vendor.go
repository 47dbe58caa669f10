package userdata

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// A vendorFile is one of the two files in which Nova passes on what the cloud's operator gives to
// every guest.
type vendorFile struct {
	// key is the one of a cloud-config that can turn it off.
	key string
	// served is its name beside user_data, on the config drive and in the metadata service.
	served string
	// kept is its name in cloud-init's instance folder.
	kept string
}

// vendorFiles returns the static vendor data, and then the dynamic.
func vendorFiles() []vendorFile {
	return []vendorFile{
		{key: "vendor_data", served: "vendor_data.json", kept: "vendor-data.txt"},
		{key: "vendor_data2", served: "vendor_data2.json", kept: "vendor-data2.txt"},
	}
}

// A vendorRule is what user_data says about one vendorFile. The zero rule takes all of it.
type vendorRule struct {
	disabled bool
	// excluded are the media types of the parts to leave out.
	excluded []string
}

// readVendorRules parses what a cloud-config says about vendor data. As in cloud-init, the last
// word stands, and anything but a mapping turns it off.
func (p *parser) readVendorRules(config *yaml.Node) {
	for _, file := range vendorFiles() {
		setting := p.visit(p.field(config, file.key))
		if setting == nil {
			continue
		}

		rule := vendorRule{disabled: setting.Kind != yaml.MappingNode}
		if enabled := p.field(setting, "enabled"); enabled != nil {
			rule.disabled = !isTrue(p.scalar(enabled))
		}
		for item := range p.items(p.field(setting, "disabled_handlers")) {
			rule.excluded = append(rule.excluded, string(p.scalar(item)))
		}

		p.vendorRules[file.key] = rule
	}
}

// ruleFor returns what the copies of user_data say about file. One that turns it off is enough.
func ruleFor(file vendorFile, copies []Copy) vendorRule {
	var rule vendorRule
	for _, found := range copies {
		given := found.vendorRules[file.key]
		rule.disabled = rule.disabled || given.disabled
		rule.excluded = append(rule.excluded, given.excluded...)
	}

	return rule
}

// A form is how some bytes carry their parts.
type form int

const (
	// asUserData is one part.
	asUserData form = iota
	// asServed is vendor data in Nova's JSON.
	asServed
	// asKept is vendor data as cloud-init keeps it: one part, or a JSON list of them.
	asKept
)

func (f form) String() string {
	if f == asUserData {
		return "user_data"
	}

	return "vendor data"
}

// partsOf returns the parts that data carries in form f.
func (f form) partsOf(data []byte) ([][]byte, error) {
	if f == asUserData || len(data) == 0 {
		return [][]byte{data}, nil
	}

	document, err := jsondoc.Parse(textfile.Decode(data))
	if f == asKept && document.Kind() != jsondoc.Array {
		return [][]byte{data}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("it is %w", err)
	}

	// The other members are for other programs.
	if document.Kind() == jsondoc.Object {
		document = document.Get("cloud-init")
	}

	var parts [][]byte
	switch document.Kind() {
	case jsondoc.Object:
		return nil, errors.New(`its "cloud-init" is an object, so cloud-init ignores it too; make it a string`)
	case jsondoc.String:
		parts = append(parts, []byte(document.Text()))
	default:
		for item := range document.Items() {
			parts = append(parts, []byte(item.Text()))
		}
	}

	return parts, nil
}
