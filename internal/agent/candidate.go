package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A Candidate is a new way to reach Heat. If it were used at once and were wrong, the correction could never
// arrive, so the source that it would replace stays until it has worked. The zero Candidate is none.
type Candidate struct {
	// Replaces names that source.
	Replaces string
	// Sources are tried in order. There are none if the new settings leave no way to reach Heat.
	Sources []source.Spec
	// Check, if not nil, returns an error if what the named source gave is not this server's metadata. It
	// may be called from any goroutine.
	Check func(name string, docs []source.Document) error
}

// IsSet reports whether there is a Candidate.
func (t Candidate) IsSet() bool { return t.Replaces != "" }

func (t Candidate) isSameAs(other Candidate) bool {
	isSameSource := func(a, b source.Spec) bool { return a.Source == b.Source }

	return t.Replaces == other.Replaces && slices.EqualFunc(t.Sources, other.Sources, isSameSource)
}

// Try returns the name of the first source that gives metadata. It writes and consumes nothing.
func (t Candidate) Try(ctx context.Context, c cache.Cache) (name string, err error) {
	return t.try(ctx, c, true)
}

// try is Try that, unless readOnly, saves that metadata. If the source then goes down before its first poll,
// the command still gets Heat's data, and a template of the config does not fall back on the boot metadata.
func (t Candidate) try(ctx context.Context, c cache.Cache, readOnly bool) (name string, err error) {
	for _, spec := range t.Sources {
		failure := t.tryOne(ctx, c, spec, readOnly)
		if failure == nil {
			return spec.Name, nil
		}

		err = cmp.Or(err, fmt.Errorf("%s: %w", spec.Name, failure))
	}

	err = cmp.Or(err, errors.New("they leave no transport to Heat that has all its settings"))

	return "", problem.New(problem.SettingsUnproven,
		"the new settings in the metadata do not work, so %s keeps those that last did: %w", t.Replaces, err).
		WithFix("correct os-collect-config in the server's metadata, or what Heat makes it from; " +
			"the agent goes on trying both")
}

func (t Candidate) tryOne(ctx context.Context, c cache.Cache, spec source.Spec, readOnly bool) error {
	ctx, cancel := context.WithTimeout(ctx, pollLimit(spec))
	defer cancel()

	h := holder{spec: spec, cache: c, readOnly: true}
	if err := h.fetch(ctx); err != nil {
		return err
	}
	if len(h.Documents) == 0 {
		return errors.New("it answers, but has given no metadata") // as a queue of any name would
	}
	if t.Check != nil {
		if err := t.Check(spec.Name, h.Documents); err != nil {
			return err
		}
	}

	h.readOnly = readOnly
	_ = h.catchUp(ctx) // the settings work all the same, and polls report a cache that cannot be written

	return nil
}
