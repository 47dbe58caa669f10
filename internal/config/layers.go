package config

import (
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// maxWarnings keeps a file that is no config file at all from flooding the log.
const maxWarnings = 50

// A layer is a kind of place that gives settings their values.
type layer int

const (
	inFile layer = iota
	inFlag
	inEnvironment
	inMetadata
	inHandover
)

// An assignment is one value that was given to a setting, not yet checked.
type assignment struct {
	text string
	// origin names the place in a message.
	origin string
	from   layer
	// loose says that its key or section was not spelled exactly.
	loose bool
}

// Layers is all that files, flags and the environment say, before it is checked.
type Layers struct {
	declared []*Setting
	// assigned holds each setting's assignments in order, by its name.
	assigned map[string][]assignment
	files    []string
	warnings []error
	helper   bool
	// isUnit says that systemd started this process.
	isUnit bool
}

func newLayers() *Layers {
	return &Layers{declared: Declared(), assigned: map[string][]assignment{}}
}

func (l *Layers) add(name string, a assignment) { l.assigned[name] = append(l.assigned[name], a) }

// addVariable applies a variable, which beats every file and loses to a flag.
func (l *Layers) addVariable(name, variable, value string) {
	l.assigned[name] = slices.DeleteFunc(l.assigned[name], func(a assignment) bool { return a.from != inFlag })
	if len(l.assigned[name]) == 0 {
		l.add(name, assignment{text: value, origin: variable, from: inEnvironment})
	}
}

// winners returns the assignments to s that count. An exact spelling beats a loose one.
func (l *Layers) winners(s *Setting) []assignment {
	all := l.assigned[s.Name()]
	if slices.ContainsFunc(all, func(a assignment) bool { return a.from == inFile && !a.loose }) {
		all = slices.DeleteFunc(slices.Clone(all), func(a assignment) bool { return a.loose })
	}

	if s.isList() || len(all) == 0 {
		return all
	}

	return all[len(all)-1:]
}

func (l *Layers) warn(format string, args ...any) {
	if len(l.warnings) < maxWarnings {
		l.warnings = append(l.warnings, problem.New(problem.SettingsSuspect, format, args...))
	}
}
