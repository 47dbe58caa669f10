package deployment

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// A Draft is a config and its inputs as a user has them before they go into a template.
type Draft struct {
	Name  string
	Group string
	// Config is the text of a script, a playbook or a manifest, or for any other group a map in YAML or JSON.
	Config []byte
	// Inputs and Options are NAME=VALUE. An option's value is JSON if it parses as that.
	Inputs, Options       []string
	Outputs, ErrorOutputs []string
}

// Deployment returns the draft as Heat would list it for CREATE, but with no signal.
func (d Draft) Deployment() (Deployment, error) {
	config, err := d.config()
	if err != nil {
		return Deployment{}, err
	}

	heatInputs := []string{
		"deploy_server_id=try", "deploy_action=CREATE", "deploy_stack_id=try/try", "deploy_resource_name=try",
		"deploy_signal_transport=NO_SIGNAL",
	}

	var inputs, outputs []jsondoc.Value
	for name, value := range assigned(slices.Concat(heatInputs, d.Inputs)).Members() {
		inputs = append(inputs, named(name).With("type", jsondoc.NewString("String")).With("value", value))
	}
	for _, name := range d.Outputs {
		outputs = append(outputs, named(name))
	}
	for _, name := range d.ErrorOutputs {
		outputs = append(outputs, named(name).With("error_output", asJSON("true")))
	}

	options := jsondoc.NewObject()
	for name, value := range assigned(d.Options).Members() {
		options = options.With(name, asJSON(value.Text()))
	}

	return New(named(d.Name).
		With("id", jsondoc.NewString("try")).
		With("group", jsondoc.NewString(d.Group)).
		With("config", config).
		With("inputs", jsondoc.NewArray(inputs...)).
		With("outputs", jsondoc.NewArray(outputs...)).
		With("options", options)), nil
}

func named(name string) jsondoc.Value {
	return jsondoc.NewObject().With("name", jsondoc.NewString(name))
}

// assigned returns an object of each NAME=VALUE. Of two with one name, the later wins.
func assigned(assignments []string) jsondoc.Value {
	object := jsondoc.NewObject()
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		object = object.With(name, jsondoc.NewString(value))
	}

	return object
}

// asJSON returns text as a string unless it is JSON.
func asJSON(text string) jsondoc.Value {
	value, err := jsondoc.Parse([]byte(text))
	if err != nil {
		return jsondoc.NewString(text)
	}

	return value
}

func (d Draft) config() (jsondoc.Value, error) {
	if !utf8.Valid(d.Config) {
		return jsondoc.Value{}, errors.New("it is not UTF-8 text, which is all that Heat carries; save it as that")
	}

	text := jsondoc.NewString(string(d.Config))
	if slices.Contains([]string{"script", "ansible", "puppet"}, d.Group) {
		return text, nil
	}

	structured, err := fromYAML(d.Config)
	switch {
	case err == nil && structured.Kind() == jsondoc.Object:
		return structured, nil
	case err != nil && (d.Group == "cfn-init" || d.Group == "component"):
		return jsondoc.Value{}, fmt.Errorf("a %s config must be a map in YAML or JSON: %w", d.Group, err)
	}

	return text, nil // an installed hook may well want text
}

// fromYAML returns data as Heat would store it, with each key as a string.
func fromYAML(data []byte) (jsondoc.Value, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return jsondoc.Value{}, err
	}
	quoteKeys(&document)

	var value any
	if err := document.Decode(&value); err != nil {
		return jsondoc.Value{}, err
	}

	encoded, err := json.Marshal(value)
	if err != nil {
		return jsondoc.Value{}, err
	}

	return jsondoc.Take(encoded)
}

// quoteKeys makes strings of the keys below node, and of dates, which JSON lacks.
func quoteKeys(node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge"
		if child.Kind == yaml.ScalarNode && (isKey || child.Tag == "!!timestamp") {
			child.Tag = "!!str"
		}

		quoteKeys(child)
	}
}
