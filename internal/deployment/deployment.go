// Package deployment reads the software deployments that Heat lists in a server's metadata, and
// says which of them Heat is waiting for.
package deployment

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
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

	// Action is what Heat is doing to the resource, such as "CREATE", and Created is when it made the config.
	Action  string
	Created time.Time

	// resource names the stack and the resource. It is "" for a deployment that competes with no other.
	resource string
	// address is the URL, queue or user that signals go by. A resource keeps its address from action to
	// action, and the resource that replaces it has another.
	address string
}

// List returns the deployments in list, in its order. Heat sorts them by name.
func List(list jsondoc.Value) []Deployment {
	items := slices.Collect(list.Items())

	deployments := slices.Grow([]Deployment(nil), len(items))
	for _, item := range items {
		deployments = append(deployments, New(item))
	}

	return deployments
}

// New reads one item of the list.
func New(value jsondoc.Value) Deployment {
	// One pass finds every member, where each Get would read past the config again.
	members := maps.Collect(value.Members())

	d := Deployment{
		ID:      strings.Clone(members["id"].Text()), // an id outlives its list
		Group:   cmp.Or(members["group"].Text(), Ungrouped),
		Value:   value,
		Created: parseTime(members["creation_time"].Text()),
	}
	d.Name = fmt.Sprintf("%.100s", cmp.Or(members["name"].Text(), d.ID))

	// ID.notify.json is where heat-agents keeps the result of ID.
	if !IsFileName(d.ID) || strings.HasSuffix(d.ID, ".notify") {
		sum := sha256.Sum256([]byte(cmp.Or(d.ID, value.Compact())))
		d.ID = fmt.Sprintf("invalid-%x", sum[:12])
		d.Malformed = errors.New("its id is missing or cannot be a file name")
	}

	for _, key := range []string{"inputs", "outputs"} {
		list := members[key]
		if list.IsSet() && list.Kind() != jsondoc.Array {
			d.Malformed = fmt.Errorf("its %s are %s, not a list", key, list.Kind())
		}
	}

	inputs := heatInputsIn(members["inputs"])
	d.Action = inputs["deploy_action"]
	d.address = cmp.Or(inputs["deploy_signal_id"], inputs["deploy_queue_id"], inputs["deploy_user_id"])

	stack := inputs["deploy_stack_id"]
	resource := inputs["deploy_resource_name"]
	if stack != "" && resource != "" {
		d.resource = stack + "\x00" + resource
	}

	return d
}

// Clone returns a copy that does not keep d's list in memory.
func (d Deployment) Clone() Deployment {
	d.Value = d.Value.Clone()
	d.Group = strings.Clone(d.Group)
	d.Action = strings.Clone(d.Action)
	d.address = strings.Clone(d.address)

	return d
}

// IsDelete reports whether Heat is deleting the resource.
func (d Deployment) IsDelete() bool { return d.Action == "DELETE" }

// competes reports whether d may replace any older config of its resource. A DELETE does not: deleting an old
// resource gives it a config that is newer than its successor's.
func (d Deployment) competes() bool { return d.resource != "" && !d.IsDelete() }

// SharesResource reports whether d and other are configs of resources with one name in one stack.
func (d Deployment) SharesResource(other Deployment) bool {
	return d.resource != "" && d.resource == other.resource
}

// IsSameWork reports whether d and other have the same group, config and inputs, but for Heat's own.
func (d Deployment) IsSameWork(other Deployment) bool {
	return d.Group == other.Group &&
		jsondoc.Equal(d.Value.Get("config"), other.Value.Get("config")) &&
		jsondoc.Equal(d.templateInputs(), other.templateInputs())
}

func (d Deployment) templateInputs() jsondoc.Value {
	var inputs []jsondoc.Member
	for name, value := range InputsByName(WithStringInputs(d.Value)).Members() {
		if !strings.HasPrefix(name, heatPrefix) {
			inputs = append(inputs, jsondoc.Member{Key: name, Value: value})
		}
	}

	return jsondoc.NewObject(inputs...)
}

// heatPrefix starts the name of each input that Heat adds to the template's own.
const heatPrefix = "deploy_"

// HeatInputs returns the inputs that Heat adds to the template's own.
func (d Deployment) HeatInputs() map[string]string { return heatInputsIn(d.Value.Get("inputs")) }

func heatInputsIn(list jsondoc.Value) map[string]string {
	inputs := map[string]string{}
	for input := range list.Items() {
		name := input.Get("name").Text()
		if strings.HasPrefix(name, heatPrefix) {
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
