package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// ErrFlag is in the chain of an error that a flag's value caused.
var ErrFlag = errors.New("bad flag")

type flagError struct{ error }

func (e flagError) Unwrap() []error { return []error{e.error, ErrFlag} }

type resolver struct {
	*Layers
	config   *Config
	metadata map[string][]assignment
	// done holds each setting that is resolved, and false for one that is being resolved.
	done   map[*Setting]bool
	errors map[*Setting]error
}

// Resolve checks the settings. Each of metadata is an os-collect-config object, which fills in what
// is still unset; a later one overrides an earlier. All mistakes are reported together, but those
// in the section of a collector that is not in use are only warnings. Even with an error the
// Config is whole, with defaults in place of the mistakes.
func (l *Layers) Resolve(metadata ...jsondoc.Value) (*Config, error) {
	own := *l
	own.warnings = slices.Clone(l.warnings)
	c := newConfig()
	r := &resolver{Layers: &own, config: c, done: map[*Setting]bool{}, errors: map[*Setting]error{}}
	r.takeMetadata(metadata)
	for _, s := range c.settings {
		r.resolve(s)
	}
	var errs []error
	for _, s := range c.settings {
		switch err := r.errors[s]; {
		case err == nil || l.helper && !s.IsInherited():
		case slices.Contains(Collectors(), s.Section) && !slices.Contains(c.Collectors, s.Section) && (s.Type() == "string" || s.Type() == "list"):
			r.warn("%w", err)
		default:
			errs = append(errs, err)
		}
	}
	errs = append(errs, r.crossCheck()...)
	c.Files, c.Warnings = l.files, r.warnings
	return c, errors.Join(errs...)
}

func (r *resolver) resolve(s *Setting) {
	if _, started := r.done[s]; started {
		return
	}
	r.done[s] = false
	defer func() { r.done[s] = true }()
	set, err := r.apply(s, r.winners(s))
	if r.errors[s] = err; !set && err == nil {
		if set, err = r.apply(s, r.metadata[s.Name()]); err != nil {
			r.warn("%w, and is ignored", err)
		}
	}
	if !set {
		_ = s.value.set(s.Defaults) // a test checks every default
	} else if s.has(pythonOnly) {
		r.warn("%s: %s is for the Python agent only, and is ignored", s.Origin, s.Key)
	}
}

// winners returns the assignments that count. An exact spelling beats a loose one.
func (r *resolver) winners(s *Setting) []assignment {
	all := r.assigned[s.Name()]
	if slices.ContainsFunc(all, func(a assignment) bool { return !a.loose && a.from == inFile }) {
		all = slices.DeleteFunc(slices.Clone(all), func(a assignment) bool { return a.loose })
	}
	if s.Type() != "list" && len(all) > 1 {
		return all[len(all)-1:]
	}
	return all
}

// apply gives s the value of assignments, and reports whether there was one. Empty means unset.
func (r *resolver) apply(s *Setting, assignments []assignment) (set bool, err error) {
	var items, origins []string
	for _, a := range assignments {
		text := a.text
		if a.from != inMetadata && a.from != inHandover {
			if text, err = r.substitute(s, a); err != nil {
				return false, problem.New(problem.SettingsInvalid, "%s: %s: %w", a.origin, s.label(), err)
			}
		}
		if text == "" {
			continue
		}
		pieces := r.split(s, a, text)
		for _, piece := range pieces {
			item, err := s.admit(piece)
			if err != nil {
				return false, refusal(s, a, piece, text, err)
			}
			if s.Choices != nil && item != piece {
				r.warn("%s: %s is read as %s", a.origin, piece, item)
			}
			// Templates have been seen to repeat the whole list on every line.
			if text == piece || !slices.Contains(items, item) {
				items = append(items, item)
			}
		}
		origins = append(origins, a.origin)
	}
	if len(items) == 0 {
		return false, nil
	}
	if s.has(mayBeNone) {
		items = slices.DeleteFunc(items, func(item string) bool { return item == "none" })
	}
	s.Origin = strings.Join(slices.Compact(origins), ", ")
	return true, s.value.set(items)
}

// admit checks one item, and returns it in its proper form.
func (s *Setting) admit(item string) (string, error) {
	if s.check != nil {
		return s.check(item)
	}
	if err := s.value.set([]string{item}); err != nil {
		return "", err
	}
	if s.has(positive) && strings.Trim(s.value.get()[0], "0.") == "" || s.has(positive) && item[0] == '-' {
		return "", errors.New("must be more than 0")
	}
	if s.has(notNegative) && item[0] == '-' {
		return "", errors.New("must not be negative")
	}
	return item, nil
}

// split reads several words in one value, as people write them: with commas or as a JSON list.
func (r *resolver) split(s *Setting, a assignment, text string) []string {
	if !s.has(words) {
		return []string{text}
	}
	pieces := strings.FieldsFunc(text, func(c rune) bool { return isSpace(c) || strings.ContainsRune(`,[]"'`, c) })
	if s.Key == "collectors" && !slices.Equal(pieces, []string{text}) {
		r.warn("%s: collectors is read as a list of %d; the Python agent needs one line for each", a.origin, len(pieces))
	}
	return pieces
}

func refusal(s *Setting, a assignment, item, whole string, cause error) error {
	shown := fmt.Sprintf("%.80q", redact.Text(item))
	if s.has(isURL) {
		shown = fmt.Sprintf("%.80q", redact.URL(item))
	}
	// A continuation or a reference may have brought a secret into the value.
	if s.Secret || strings.Contains(whole, "\n") || whole != a.text {
		shown = "the value"
	}
	err := problem.New(problem.SettingsInvalid, "%s: %s: %s %w", a.origin, s.label(), shown, cause)
	switch {
	case a.from == inFile && strings.Contains(whole, "\n"):
		err.Fix = "an indented line continues the value above it; remove the indentation"
	case a.from == inFile && hasComment(whole):
		err.Fix = "a comment needs a line of its own"
	case a.from == inFlag && s.Flag != "" && s.check == nil:
		return flagError{err}
	}
	return err
}

func (r *resolver) crossCheck() (errs []error) {
	c := r.config
	needs := func(name, other string) {
		if s := c.Setting(name); c.IsSet(name) && !c.IsSet(other) && r.errors[c.Setting(other)] == nil {
			errs = append(errs, problem.New(problem.SettingsInvalid, "%s: %s needs %s as well", s.Origin, s.label(), c.Setting(other).Key))
		}
	}
	needs("tls.ca_url", "tls.ca_fingerprint")
	needs("tls.ca_fingerprint", "tls.ca_url")
	needs("tls.key_file", "tls.cert_file")
	// The Python agent accepts 0, and then polls without pause.
	for name, pause := range map[string]*Seconds{"polling_interval": &c.PollingInterval, "min_polling_interval": &c.MinPollingInterval} {
		if *pause < 0.001 {
			r.warn("%s: %s of 0 would poll without pause, and is read as 1", c.Setting(Top+"."+name).Origin, name)
			*pause = 1
		}
	}
	return errs
}
