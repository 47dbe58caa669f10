package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// shortestPause is the least that is not taken for 0 between two polls.
const shortestPause Seconds = 0.001

// A resolver makes one Config.
type resolver struct {
	// Layers is a copy, so that the warnings are this Config's own.
	Layers
	config *Config
	// metadata holds what the metadata offers, by the setting's name.
	metadata map[string][]assignment
	// done holds each setting that is resolved, and false for one that is being resolved.
	done     map[*Setting]bool
	mistakes map[*Setting]error
}

// Resolve checks the settings. Each of metadata is an os-collect-config object, which fills in what
// is still unset; a later one overrides an earlier. All mistakes are reported together, but those
// in the section of a collector that is not in use are only warnings. Even with an error the
// Config is whole, with defaults in place of the mistakes.
func (l *Layers) Resolve(metadata ...jsondoc.Value) (*Config, error) {
	c := newConfig()
	r := &resolver{
		Layers:   *l,
		config:   c,
		metadata: map[string][]assignment{},
		done:     map[*Setting]bool{},
		mistakes: map[*Setting]error{},
	}
	r.warnings = slices.Clone(l.warnings)

	r.takeMetadata(metadata)
	for _, s := range c.settings {
		r.resolve(s)
	}

	errs := r.weighMistakes()
	errs = append(errs,
		r.needs("tls.ca_url", "tls.ca_fingerprint"),
		r.needs("tls.ca_fingerprint", "tls.ca_url"),
		r.needs("tls.key_file", "tls.cert_file"),
	)
	r.forbidNoPause("polling_interval", &c.PollingInterval)
	r.forbidNoPause("min_polling_interval", &c.MinPollingInterval)

	r.warnIfRefreshIsIgnored()

	// It has an origin so that it is handed over, since systemd does not start the command.
	if console := c.Setting(Top + ".console"); l.isUnit && console.Origin == Default {
		c.Console = systemConsole
		console.Origin = "systemd"
	}

	c.Files = l.files
	c.Warnings = r.warnings

	return c, errors.Join(errs...)
}

// resolve gives s the guest's own value, or else the metadata's, or else its default. A $ reference
// may call it early.
func (r *resolver) resolve(s *Setting) {
	if _, started := r.done[s]; started {
		return
	}
	r.done[s] = false

	set, err := r.assign(s, r.winners(s))
	r.mistakes[s] = err
	if !set && err == nil {
		set, err = r.assign(s, r.metadata[s.Name()])
		if err != nil {
			r.warn("%w, and is ignored", err)
		}
	}

	if !set {
		_ = s.value.set(s.Defaults) // a test checks every default
	} else if s.has(pythonOnly) {
		r.warn("%s: %s is for the Python agent only, and is ignored", s.Origin, s.Key)
	}

	r.done[s] = true
}

// assign gives s the value of assignments, and reports whether there was one. Empty means unset.
func (r *resolver) assign(s *Setting, assignments []assignment) (set bool, err error) {
	var items, origins []string
	for _, a := range assignments {
		expanded, err := r.substitute(s, a)
		if err != nil {
			return false, problem.New(problem.SettingsInvalid, "%s: %s: %w", a.origin, s.label(), err)
		}
		if expanded == "" {
			continue
		}

		items, err = r.appendItems(items, s, a, expanded)
		if err != nil {
			return false, err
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

// appendItems checks what expanded holds, which is a's text after substitution, and adds it to items.
func (r *resolver) appendItems(items []string, s *Setting, a assignment, expanded string) ([]string, error) {
	for _, piece := range r.split(s, a, expanded) {
		item, err := s.admit(piece)
		if err != nil {
			return nil, refusal(s, a, piece, expanded, err)
		}
		if s.Choices != nil && item != piece {
			r.warn("%s: %s is read as %s", a.origin, piece, item)
		}

		// Templates have been seen to repeat the whole list on every line.
		standsAlone := piece == expanded
		if standsAlone || !slices.Contains(items, item) {
			items = append(items, item)
		}
	}

	return items, nil
}

// split reads several words in one value, as people write them: with commas or as a JSON list.
func (r *resolver) split(s *Setting, a assignment, text string) []string {
	whole := []string{text}
	if !s.has(words) {
		return whole
	}

	pieces := strings.FieldsFunc(text, func(c rune) bool { return isSpace(c) || strings.ContainsRune(`,[]"'`, c) })
	if s.Name() == collectorsSetting && !slices.Equal(pieces, whole) {
		r.warn("%s: collectors is read as a list of %d; the Python agent needs one line for each",
			a.origin, len(pieces))
	}

	return pieces
}

// weighMistakes returns those that matter, and warns of those in a section that is not in use.
func (r *resolver) weighMistakes() []error {
	var errs []error
	for _, s := range r.config.settings {
		err := r.mistakes[s]
		if err == nil || (r.helper && !s.IsInherited()) {
			continue
		}

		unused := slices.Contains(Collectors(), s.Section) && !slices.Contains(r.config.Collectors, s.Section)
		if unused && s.holdsText() {
			r.warn("%w", err)
		} else {
			errs = append(errs, err)
		}
	}

	return errs
}

// needs returns an error if the first setting is given without the second. A second that is given
// but refused has an error of its own.
func (r *resolver) needs(first, second string) error {
	given := r.config.Setting(first)
	needed := r.config.Setting(second)
	if given.Origin == Default || needed.Origin != Default || r.mistakes[needed] != nil {
		return nil
	}

	return problem.New(problem.SettingsInvalid, "%s: %s needs %s as well", given.Origin, given.label(), needed.Key)
}

// warnIfRefreshIsIgnored warns of each setting that keeps the published CAs from being trusted.
func (r *resolver) warnIfRefreshIsIgnored() {
	refresh := r.config.Setting("tls.ca_refresh_url")
	if r.config.TLS.CARefreshURL == "" {
		return
	}

	if other := r.config.TLS.RefreshOverriddenBy(); other != "" {
		r.warn("%s: %s is ignored, since %s is set", refresh.Origin, refresh.label(), other)

		return
	}

	for _, name := range []string{"cfn.ca_certificate", "zaqar.ca_file"} {
		if own := r.config.Setting(name); own.Origin != Default {
			r.warn("%s: %s is ignored for %s, since %s is set",
				refresh.Origin, refresh.label(), own.Section, own.label())
		}
	}
}

// forbidNoPause corrects a 0, which the Python agent accepts, and then polls without pause.
func (r *resolver) forbidNoPause(key string, pause *Seconds) {
	if *pause >= shortestPause {
		return
	}

	origin := r.config.Setting(Top + "." + key).Origin
	r.warn("%s: %s of 0 would poll without pause, and is read as 1", origin, key)
	*pause = 1
}
