package deploy

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// A Deployment is one item of the metadata's deployments.
type Deployment struct {
	// ID is safe as a file name. It is the config's own unless that is unusable.
	ID, Name, Group string
	// Value is what a hook is given.
	Value jsondoc.Value

	// malformed says why it cannot be run.
	malformed error
}

// Load returns the deployments in the files. As with os-apply-config, from which heat-agents gets
// them, the last file that has a list wins, a missing file is skipped, and an invalid one is fatal.
// But no other file hides the list that Heat sent, as a copy of the boot metadata among the local files
// would. They keep the list's order, which Heat sorts by name.
func Load(paths []string) (deployments []Deployment, err error) {
	var list jsondoc.Value
	heatSpoke := false
	for _, path := range paths {
		doc, err := cache.ReadDocument(path)
		if err != nil && !textfile.IsAbsent(err) {
			return nil, err
		}
		fromHeat := slices.Contains([]string{"cfn.json", "heat.json", "request.json", "zaqar.json"}, filepath.Base(path))
		if found := doc.Get("deployments"); found.Kind() == jsondoc.Array && (fromHeat || !heatSpoke) {
			list, heatSpoke = found, fromHeat
		}
	}
	for item := range list.Items() {
		deployments = append(deployments, newDeployment(item))
	}
	return deployments, nil
}

func newDeployment(value jsondoc.Value) Deployment {
	d := Deployment{ID: value.Get("id").Text(), Group: cmp.Or(value.Get("group").Text(), "Heat::Ungrouped"), Value: value}
	d.Name = fmt.Sprintf("%.100s", cmp.Or(value.Get("name").Text(), d.ID))
	if !isSafeName(d.ID) || strings.HasSuffix(d.ID, ".notify") {
		d.ID = fmt.Sprintf("invalid-%x", sha256.Sum256([]byte(cmp.Or(d.ID, value.Compact()))))[:32]
		d.malformed = errors.New("its id is missing or cannot be a file name")
	}
	for _, key := range []string{"inputs", "outputs"} {
		if list := value.Get(key); list.IsSet() && list.Kind() != jsondoc.Array {
			d.malformed = fmt.Errorf("its %s are %s, not a list", key, list.Kind())
		}
	}
	return d
}

func isSafeName(name string) bool {
	return name != "" && name[0] != '.' && len(name) <= 128 && !strings.ContainsFunc(name, func(r rune) bool { return r == '/' || r < ' ' })
}

func (d Deployment) input(name string) (value string) {
	for input := range d.Value.Get("inputs").Items() {
		if input.Get("name").Text() == name {
			value = input.Get("value").Text()
		}
	}
	return value
}

// inputText returns an input as a script sees it. Existing scripts expect Python's booleans.
func inputText(value jsondoc.Value) string {
	if value.Kind() == jsondoc.Bool {
		return strings.ToUpper(value.Text()[:1]) + value.Text()[1:]
	}
	return value.Text()
}

// forHook returns the deployment with each input of type String as a string, which hooks rely on.
func (d Deployment) forHook() jsondoc.Value {
	inputs, changed := slices.Collect(d.Value.Get("inputs").Items()), false
	for i, input := range inputs {
		if value := input.Get("value"); input.Get("type").Text() == "String" && value.Kind() != jsondoc.String {
			inputs[i], changed = input.With("value", jsondoc.NewString(inputText(value))), true
		}
	}
	if !changed {
		return d.Value
	}
	return d.Value.With("inputs", jsondoc.NewArray(inputs...))
}

// component returns the config of a component that is for the current action, if there is one.
func (d Deployment) component() (Deployment, bool) {
	configs := d.Value.Get("config", "configs")
	if configs.Kind() != jsondoc.Array {
		d.malformed = errors.New("a component's config has no list of configs")
		return d, true
	}
	action := jsondoc.NewString(d.input("deploy_action"))
	for config := range configs.Items() {
		if slices.Contains(slices.Collect(config.Get("actions").Items()), action) {
			d.Group = config.Get("tool").Text()
			d.Value = d.Value.With("config", config.Get("config")).With("group", config.Get("tool"))
			return d, true
		}
	}
	return d, false
}

// result returns what Heat expects of every deployment, after the given outputs.
func result(stdout, stderr string, code int, outputs ...jsondoc.Member) jsondoc.Value {
	return jsondoc.NewObject(append(outputs,
		jsondoc.Member{Key: "deploy_stdout", Value: jsondoc.NewString(stdout)},
		jsondoc.Member{Key: "deploy_stderr", Value: jsondoc.NewString(stderr)},
		jsondoc.Member{Key: "deploy_status_code", Value: jsondoc.NewInt(code)})...)
}
