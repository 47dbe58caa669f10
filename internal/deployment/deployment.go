// Package deployment reads the software deployments that Heat lists in a server's metadata, and
// says which of them Heat is waiting for.
package deployment

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// Key is the member of the metadata that holds the list.
const Key = "deployments"

// The groups whose configs become files for os-apply-config, and have no hook.
const (
	// Ungrouped is what Heat calls a config whose template gives no group.
	Ungrouped   = "Heat::Ungrouped"
	ApplyConfig = "os-apply-config"
)

// A Deployment is one item of the list. Heat gives it a new ID whenever it wants it applied again.
type Deployment struct {
	// ID is safe as a file name. It is the config's own unless that is unusable.
	ID    string
	Name  string
	Group string
	// Value is the item as Heat sent it.
	Value jsondoc.Value
	// Malformed says why it cannot be run, or is nil.
	Malformed error

	// resource names the stack and the resource that its signal settles. It is "" for a deployment
	// that competes with no other.
	resource string
	created  time.Time
}

// List returns the deployments in list, in its order. Heat sorts them by name.
func List(list jsondoc.Value) []Deployment {
	var deployments []Deployment
	for item := range list.Items() {
		deployments = append(deployments, New(item))
	}

	return deployments
}

// New reads one item of the list.
func New(value jsondoc.Value) Deployment {
	d := Deployment{
		ID:      value.Get("id").Text(),
		Group:   cmp.Or(value.Get("group").Text(), Ungrouped),
		Value:   value,
		created: parseTime(value.Get("creation_time").Text()),
	}
	d.Name = fmt.Sprintf("%.100s", cmp.Or(value.Get("name").Text(), d.ID))

	// ID.notify.json is where heat-agents keeps the result of ID.
	if !IsFileName(d.ID) || strings.HasSuffix(d.ID, ".notify") {
		sum := sha256.Sum256([]byte(cmp.Or(d.ID, value.Compact())))
		d.ID = fmt.Sprintf("invalid-%x", sum[:12])
		d.Malformed = errors.New("its id is missing or cannot be a file name")
	}

	for _, key := range []string{"inputs", "outputs"} {
		list := value.Get(key)
		if list.IsSet() && list.Kind() != jsondoc.Array {
			d.Malformed = fmt.Errorf("its %s are %s, not a list", key, list.Kind())
		}
	}

	inputs := d.HeatInputs()
	stack := inputs["deploy_stack_id"]
	resource := inputs["deploy_resource_name"]
	// Deleting an old resource gives it a config that is newer than its successor's.
	if stack != "" && resource != "" && inputs["deploy_action"] != "DELETE" {
		d.resource = stack + "\x00" + resource
	}

	return d
}

// HeatInputs returns the inputs that Heat adds to the template's own, whose names start with "deploy_".
func (d Deployment) HeatInputs() map[string]string {
	inputs := map[string]string{}
	for input := range d.Value.Get("inputs").Items() {
		name := input.Get("name").Text()
		if strings.HasPrefix(name, "deploy_") {
			inputs[name] = input.Get("value").Text()
		}
	}

	return inputs
}

// IsFileName reports whether name stays one visible file in a folder.
func IsFileName(name string) bool {
	isUnsafe := func(r rune) bool { return r == '/' || r < ' ' }

	return name != "" && name[0] != '.' && len(name) <= 128 && !strings.ContainsFunc(name, isUnsafe)
}

// parseTime returns the zero time if text is not a time. Older versions of Heat leave out the zone.
func parseTime(text string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05"} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed
		}
	}

	return time.Time{}
}
