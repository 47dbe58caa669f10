package cfninit

import (
	"fmt"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// warnings collects a sentence about each part of a block that has no effect.
type warnings []string

func (r *warnings) add(format string, args ...any) { *r = append(*r, fmt.Sprintf(format, args...)) }

// ignoredPartsOf names what has no effect in a block, and in those of its configs that are selected.
func ignoredPartsOf(block jsondoc.Value, selected []string) []string {
	var found warnings
	found.addUnusedConfigs(block)

	defined := itemsIn(block)
	for name, config := range block.Members() {
		if slices.Contains(selected, name) {
			found.addConfig(config, defined)
		}
	}

	return found
}

func (r *warnings) addUnusedConfigs(block jsondoc.Value) {
	sets := block.Get("configSets")
	used := map[string]bool{"configSets": true, DefaultConfig: isEmpty(sets)}
	for _, set := range sets.Members() {
		for _, name := range textsOf(set) {
			used[name] = true
		}
	}

	for name := range block.Members() {
		if !used[name] {
			r.add("the config %.100q is never applied, since no set in configSets lists it", name)
		}
	}
}

func (r *warnings) addConfig(config jsondoc.Value, defined map[item]bool) {
	for name := range config.Members() {
		if !slices.ContainsFunc(sections(), func(known section) bool { return known.name == name }) {
			r.add("%.100q is not a section of a config, and is ignored", name)
		}
	}

	for name, spec := range config.Get("groups").Members() {
		r.addUnknownKeys("group", name, spec, "gid")
	}
	for name, spec := range config.Get("users").Members() {
		r.addUnknownKeys("user", name, spec, "uid", "groups", "homeDir")
	}
	for path, spec := range config.Get("files").Members() {
		r.addFile(path, spec)
	}
	// AWS's waitAfterCompletion is only for Windows.
	for name, spec := range config.Get("commands").Members() {
		r.addUnknownKeys("command", name, spec, "command", "env", "cwd", "test", "ignoreErrors")
	}

	services, _ := servicesIn(config.Get("services"))
	for _, s := range services {
		r.addService(s, defined)
	}
}

func (r *warnings) addUnknownKeys(kind, name string, spec jsondoc.Value, known ...string) {
	for key := range spec.Members() {
		if !slices.Contains(known, key) {
			r.add("the %s %q: the key %.100q means nothing here, and is ignored; the keys are %q",
				kind, name, key, known)
		}
	}
}

func (r *warnings) addFile(path string, spec jsondoc.Value) {
	r.addUnknownKeys("file", path, spec,
		"content", "source", "encoding", "owner", "group", "mode", "authentication", "context")

	content := spec.Get("content")
	for _, key := range []string{"source", "authentication"} {
		if content.IsSet() && spec.Get(key).IsSet() {
			r.add("the file %q: its %s is ignored, since it has content", path, key)
		}
	}
	if content.Kind() != jsondoc.String && spec.Get("encoding").IsSet() {
		r.add("the file %q: its encoding is ignored, since that is only for content that is text", path)
	}
}

func (r *warnings) addService(s service, defined map[item]bool) {
	r.addUnknownKeys("service", s.name, s.spec, "enabled", "ensureRunning", "files", "sources", "packages", "commands")

	if !isMap(s.spec.Get("packages")) {
		r.add("the service %q: its packages are ignored; list them under their manager, as in {apt: [NAME]}", s.name)
	}
	for _, listed := range listedBy(s) {
		if !defined[listed] {
			r.add("the service %q lists %.200q, which no config has under %s, so that never restarts it",
				s.name, shown(listed.name), listed.section)
		}
	}
}

// itemsIn returns all that a block's configs can change. A command has no config.
func itemsIn(block jsondoc.Value) map[item]bool {
	items := map[item]bool{}
	for _, config := range block.Members() {
		for path := range config.Get("files").Members() {
			items[fileItem(path)] = true
		}
		for dir := range config.Get("sources").Members() {
			items[sourceItem(dir)] = true
		}
		for name := range config.Get("commands").Members() {
			items[item{section: "commands", name: name}] = true
		}
		for kind, entries := range config.Get("packages").Members() {
			for _, p := range packagesIn(kind, entries) {
				items[item{section: kind, name: p.name}] = true
			}
		}
	}

	return items
}
