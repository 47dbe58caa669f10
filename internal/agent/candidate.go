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

// A Candidate is new transport settings from the metadata. If wrong settings were used at once, Heat's correction
// could never arrive, so the current source stays in use until the Candidate has worked. The zero Candidate is
// none.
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
func (c Candidate) IsSet() bool { return c.Replaces != "" }

func (c Candidate) isSameAs(other Candidate) bool {
	isSameSource := func(a, b source.Spec) bool { return a.Source == b.Source }

	return c.Replaces == other.Replaces && slices.EqualFunc(c.Sources, other.Sources, isSameSource)
}

// Try returns the name of the first source that gives metadata. It writes and consumes nothing.
func (c Candidate) Try(ctx context.Context, dir cache.Cache) (name string, err error) {
	return c.try(ctx, dir, true)
}

// try is Try, but also saves the metadata unless readOnly. If the source then goes down before its first poll, the
// command still gets Heat's data, and a template of the config does not fall back on the boot metadata.
func (c Candidate) try(ctx context.Context, dir cache.Cache, readOnly bool) (name string, err error) {
	for _, spec := range c.Sources {
		failure := c.tryOne(ctx, dir, spec, readOnly)
		if failure == nil {
			return spec.Name, nil
		}

		err = cmp.Or(err, fmt.Errorf("%s: %w", spec.Name, failure))
	}

	err = cmp.Or(err, errors.New("they leave no transport to Heat that has all its settings"))

	return "", problem.New(problem.SettingsUnproven,
		"the new settings in the metadata do not work, so %s keeps those that last did: %w", c.Replaces, err).
		WithFix("correct os-collect-config in the server's metadata, or what Heat makes it from; " +
			"the agent goes on trying both")
}

func (c Candidate) tryOne(ctx context.Context, dir cache.Cache, spec source.Spec, readOnly bool) error {
	ctx, cancel := context.WithTimeout(ctx, pollLimit(spec))
	defer cancel()

	store := sourceStore{spec: spec, cache: dir, readOnly: true}
	if err := store.fetch(ctx); err != nil {
		return err
	}
	if len(store.Documents) == 0 {
		return errors.New("it answers, but has given no metadata") // as a queue of any name would
	}
	if c.Check != nil {
		if err := c.Check(spec.Name, store.Documents); err != nil {
			return err
		}
	}

	store.readOnly = readOnly
	_ = store.catchUp(ctx) // the settings work all the same, and polls report a cache that cannot be written

	return nil
}
