package cfninit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// DefaultConfig is the one that is applied when a block has no configSets.
const DefaultConfig = "config"

// maxExpansion limits the names that sets are expanded to. A few sets that each name the next twice would
// otherwise fill the memory.
const maxExpansion = 10000

// selectConfigs returns the names of the configs to apply, in order.
func selectConfigs(block jsondoc.Value, selected string) ([]string, error) {
	if isEmpty(block) {
		return nil, errors.New("the metadata has no " + Key + " block")
	}
	if block.Kind() != jsondoc.Object {
		return nil, fmt.Errorf("%s must be a map, and it is %s", Key, block.Kind())
	}

	sets := block.Get("configSets")
	if isEmpty(sets) && selected != "" {
		return nil, fmt.Errorf("the set %q was asked for, and the template has no configSets", selected)
	}
	if isEmpty(sets) {
		return []string{DefaultConfig}, nil
	}

	selected = cmp.Or(selected, "default")
	e := expansion{sets: sets}
	for name := range strings.SplitSeq(selected, ",") {
		if err := e.addSet(strings.TrimSpace(name), nil); err != nil {
			return nil, err
		}
	}
	if len(e.configs) == 0 {
		return nil, fmt.Errorf("the set %q is empty", selected)
	}

	return e.configs, nil
}

// An expansion turns sets into the configs that they name.
type expansion struct {
	sets    jsondoc.Value
	configs []string
	visited int
}

// addSet adds the set called name, which was reached through the sets in outer.
func (e *expansion) addSet(name string, outer []string) error {
	set := e.sets.Get(name)
	if !set.IsSet() {
		return fmt.Errorf("configSets has no set %q; choose with -c among %q", name, keysOf(e.sets))
	}
	if slices.Contains(outer, name) {
		return fmt.Errorf("the set %q includes itself", name)
	}

	for _, member := range itemsOf(set) {
		e.visited++
		nested := member.Get("ConfigSet")

		switch {
		case e.visited > maxExpansion:
			return fmt.Errorf("configSets expands to more than the limit of %d names", maxExpansion)
		case member.Kind() == jsondoc.String, member.Kind() == jsondoc.Number:
			e.configs = append(e.configs, member.Text())
		case nested.Kind() != jsondoc.String:
			return fmt.Errorf("the set %q may list only names of configs, and maps like {ConfigSet: NAME}", name)
		default:
			if err := e.addSet(nested.Text(), append(outer, name)); err != nil {
				return err
			}
		}
	}

	return nil
}

// checkConfig finds, before anything is changed, the mistakes in a config's shape.
func checkConfig(name string, config jsondoc.Value) error {
	if config.Kind() == jsondoc.Absent {
		return fmt.Errorf("%s has no config %q", Key, name)
	}
	if config.Kind() != jsondoc.Object {
		return fmt.Errorf("the config %q must be a map, and it is %s", name, config.Kind())
	}

	for _, section := range sections() {
		entries := config.Get(section.name)
		if !isMap(entries) {
			return fmt.Errorf("%s in the config %q must be a map, and it is %s", section.name, name, entries.Kind())
		}

		for key, entry := range entries.Members() {
			// A source is a URL, and packages may be a list of names.
			if !isMap(entry) && section.name != "sources" && section.name != "packages" {
				return fmt.Errorf("%q in %s must be a map, and it is %s", key, section.name, entry.Kind())
			}
		}
	}

	return nil
}
