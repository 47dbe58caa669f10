package cfninit

import (
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// An item is something that a config changes, and that a service can list.
type item struct {
	// section is "files", "sources", "commands" or a package manager.
	section string
	name    string
	// config is set only for a command, since each config has its own names for those.
	config string
}

func fileItem(path string) item  { return item{section: "files", name: filepath.Clean(path)} }
func sourceItem(dir string) item { return item{section: "sources", name: filepath.Clean(dir)} }

// listedBy returns the items that a service lists. A command has no config yet.
func listedBy(s service) []item {
	var items []item
	for _, path := range textsOf(s.spec.Get("files")) {
		items = append(items, fileItem(path))
	}
	for _, dir := range textsOf(s.spec.Get("sources")) {
		items = append(items, sourceItem(dir))
	}
	for _, name := range textsOf(s.spec.Get("commands")) {
		items = append(items, item{section: "commands", name: name})
	}
	for kind, names := range s.spec.Get("packages").Members() {
		for _, p := range packagesIn(kind, names) {
			items = append(items, item{section: kind, name: p.name})
		}
	}

	return items
}

// A restartState says whether a service needs a restart. It is also the contents of the service's file in RestartsDir.
type restartState string

const (
	noRestart      restartState = ""
	restartPending restartState = "owed"
	// restartBegun says that the service was running, so it must be started if the restart has left it stopped.
	restartBegun restartState = "begun"
)

// daemonReload is tracked like a service's restart. It is pending once one of systemd's files has changed.
const daemonReload = "daemon-reload"

// restarts tracks the services that need a restart because an item that they list has changed. A pending restart is
// written to disk before the change is made, so that no failure, kill or second run can lose it.
type restarts struct {
	// dependents holds the units that list each item, in any config of the block.
	dependents map[item][]string
	dir        string
	dryRun     bool
	// unsaved holds the states that are not on disk.
	unsaved map[string]restartState
	// changedSinceApply holds the units for which this run has changed an item since it last applied the unit.
	changedSinceApply map[string]bool
	log               *slog.Logger
}

func (m Machine) newRestarts(block jsondoc.Value) *restarts {
	dependents := map[item][]string{}
	for name, config := range block.Members() {
		services, _ := servicesIn(config.Get("services"))
		for _, s := range services {
			for _, listed := range listedBy(s) {
				if listed.section == "commands" && config.Get("commands", listed.name).IsSet() {
					listed.config = name
				}
				dependents[listed] = append(dependents[listed], unitName(s.name))
			}
		}
	}

	return &restarts{
		dependents:        dependents,
		dir:               m.RestartsDir,
		dryRun:            m.DryRun != nil,
		unsaved:           map[string]restartState{},
		changedSinceApply: map[string]bool{},
		log:               m.Log,
	}
}

// markFor marks the services that list items for a restart. Call it before the items change. A caller that cannot know
// which items will change calls confirm afterwards, with the items that did.
func (r *restarts) markFor(items ...item) (confirm func(changed ...item)) {
	added := r.mark(r.unitsFor(items))

	return func(changed ...item) {
		// A nested cfn-init may have made the restart before the command ended, so the units are marked again.
		units := r.unitsFor(changed)
		r.mark(units)

		for _, unit := range added {
			if !slices.Contains(units, unit) {
				r.set(unit, noRestart)
			}
		}
	}
}

// mark marks units for a restart, and returns the units that were not yet marked.
func (r *restarts) mark(units []string) (added []string) {
	for _, unit := range units {
		r.changedSinceApply[unit] = true
		if r.get(unit) == noRestart {
			r.set(unit, restartPending)
			added = append(added, unit)
		}
	}

	return added
}

func (r *restarts) unitsFor(items []item) []string {
	var units []string
	for _, changed := range items {
		units = append(units, r.dependents[changed]...)
		if changed.config != "" {
			units = append(units, r.dependents[item{section: changed.section, name: changed.name}]...)
		}
		if strings.Contains(changed.name+"/", "/systemd/") {
			units = append(units, daemonReload)
		}
	}

	return units
}

// take returns the state of a unit that is about to be applied.
func (r *restarts) take(unit string) restartState {
	delete(r.changedSinceApply, unit)

	return r.get(unit)
}

// needsAnotherRestart reports whether this run has changed one of unit's items since it last applied unit.
func (r *restarts) needsAnotherRestart(unit string) bool { return r.changedSinceApply[unit] }

func (r *restarts) path(unit string) string { return filepath.Join(r.dir, url.PathEscape(unit)) }

// get reads the disk each time, since a cfn-init that this one calls shares the folder.
func (r *restarts) get(unit string) restartState {
	if state, isUnsaved := r.unsaved[unit]; isUnsaved {
		return state
	}
	state, _ := os.ReadFile(r.path(unit)) // most units have no file

	return restartState(state)
}

func (r *restarts) set(unit string, state restartState) {
	if r.get(unit) == state {
		return
	}

	r.unsaved[unit] = state
	if r.dryRun {
		return
	}

	if err := r.save(unit, state); err != nil {
		r.log.Warn("the pending restarts cannot be recorded, so a later run will not know them: " + err.Error())

		return
	}
	delete(r.unsaved, unit)
}

func (r *restarts) save(unit string, state restartState) error {
	if state == noRestart {
		return durable.Remove(r.path(unit))
	}
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}

	return durable.Write(r.path(unit), []byte(state), 0o600)
}
