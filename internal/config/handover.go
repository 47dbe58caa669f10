package config

import (
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// HandoverVariable carries the agent's settings to deploy, notify and signal, which cannot see its
// command line or what it took from the metadata. An agent that was started before an upgrade still
// sets it, so its form must stay readable.
const HandoverVariable = "OS_CONFIG_SETTINGS"

// filesKey lists the config files. They have the settings of the sources, which are secret and so not handed over.
const filesKey = "files"

// Handover returns the value of HandoverVariable: the inherited settings that are not at their default, as a list of
// items for each name. It holds no secret.
func (c *Config) Handover() string {
	var members []jsondoc.Member
	for _, s := range c.settings {
		if !s.IsInherited() || s.Origin == Default || s.has(pythonOnly) {
			continue
		}

		var items []jsondoc.Value
		for _, item := range s.value.get() {
			if s.has(isPath) {
				item = absolute(item)
			}
			items = append(items, jsondoc.NewString(item))
		}
		if len(items) == 0 && s.has(mayBeNone) {
			items = append(items, jsondoc.NewString("none"))
		}

		members = append(members, jsondoc.Member{Key: s.Name(), Value: jsondoc.NewArray(items...)})
	}

	var files []jsondoc.Value
	for _, path := range c.Files {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // a pipe cannot be read again
			files = append(files, jsondoc.NewString(absolute(path)))
		}
	}
	if len(files) > 0 {
		members = append(members, jsondoc.Member{Key: filesKey, Value: jsondoc.NewArray(files...)})
	}

	return jsondoc.NewObject(members...).Compact()
}

// absolute returns path as it is if the working folder is gone.
func absolute(path string) string {
	full, err := filepath.Abs(path)
	if err != nil {
		return path
	}

	return full
}

func (ld *Loader) readHandover(l *Layers, text string) error {
	handed, err := jsondoc.Parse([]byte(text))
	if err != nil {
		return problem.New(problem.SettingsInvalid, "%s: %w", HandoverVariable, err).
			WithFix("unset it: only the agent should set it")
	}

	// The agent has reported what is wrong with its files, and a script that runs as another user cannot read them.
	inFiles := newLayers()
	for path := range handed.Get(filesKey).Items() {
		_ = ld.readFile(inFiles, path.Text())
	}
	for _, s := range l.declared {
		if assigned := inFiles.assigned[s.Name()]; !s.IsInherited() && len(assigned) > 0 {
			l.assigned[s.Name()] = assigned
		}
	}

	for name, items := range handed.Members() {
		for item := range items.Items() {
			l.add(name, assignment{text: item.Text(), origin: HandoverVariable, from: inHandover})
		}
	}

	return nil
}
