package process

import "strings"

// An Env is an environment, as os.Environ gives it.
type Env []string

// Lookup returns the value of the named variable, and whether it is set.
func (e Env) Lookup(name string) (string, bool) {
	for _, variable := range e {
		if key, value, _ := strings.Cut(variable, "="); key == name {
			return value, true
		}
	}

	return "", false
}

// Get returns the value of the named variable, or "".
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)

	return value
}

// With returns a copy of e in which the named variable has value.
func (e Env) With(name, value string) Env { return append(e.Without(name), name+"="+value) }

// WithDefault is With, unless the variable already has a value.
func (e Env) WithDefault(name, value string) Env {
	if e.Get(name) != "" {
		return e
	}

	return e.With(name, value)
}

// Without returns a copy of e that lacks the named variable.
func (e Env) Without(name string) Env {
	kept := make(Env, 0, len(e)+1)
	for _, variable := range e {
		if key, _, _ := strings.Cut(variable, "="); key != name {
			kept = append(kept, variable)
		}
	}

	return kept
}
