package tlspolicy

import (
	"context"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// The words of Options.Loaders.
const (
	systemLoader   = "system"
	dirsLoader     = "dirs"
	userDataLoader = "user_data"
)

// loadCAs gives p the configured CAs or, if there are none, those that can be discovered.
func (s *Store) loadCAs(ctx context.Context, p *Policy) error {
	loaders := s.configuredLoaders()
	p.exclusive = len(loaders) > 0
	if !p.exclusive {
		loaders = s.discoveringLoaders(p)
	}
	for _, path := range s.opts.ExtraCAFiles {
		loaders = append(loaders, optionalPath(path))
	}

	result, err := trust.Union(loaders...).Load(ctx)
	if problem.CodeOf(err) != problem.Other { // from the pin
		return err
	}
	if err != nil {
		return problem.New(problem.CAUnreadable, "%w", err).
			WithFix("put the cloud's CA at %s, or unset the setting that names it, so that the CA is discovered",
				s.opts.CAFile)
	}

	if !p.exclusive && slices.Contains(s.opts.Loaders, systemLoader) {
		result = s.withSystem(ctx, p, result)
	}

	p.Trust = result
	p.inputs = append(p.inputs, result.Inputs...)
	for _, warning := range result.Warnings {
		p.warn(&problem.Error{Code: problem.CASkipped, Err: warning})
	}
	return nil
}

// withSystem returns the system's CAs followed by own, unless those can wait.
func (s *Store) withSystem(ctx context.Context, p *Policy, own trust.Result) trust.Result {
	// A revocation list is checked against every CA of its issuer's name.
	p.defersSystem = s.opts.DeferSystem && !s.needsSystem.Load() && len(own.Anchors) > 0 && s.opts.CRLFile == ""
	if p.defersSystem {
		return own
	}

	loaded := trust.LoaderFunc(func(context.Context) (trust.Result, error) { return own, nil })
	all, _ := trust.Union(trust.System(s.opts.Getenv), loaded).Load(ctx) // neither fails
	return all
}

func (s *Store) configuredLoaders() []trust.Loader {
	var loaders []trust.Loader
	if s.opts.CAFile != "" {
		loaders = append(loaders, trust.Path(s.opts.CAFile))
	}
	if s.opts.Pin.URL != "" {
		loaders = append(loaders, trust.LoaderFunc(s.loadPinned))
	}
	return loaders
}

// discoveringLoaders returns all but the system's.
func (s *Store) discoveringLoaders(p *Policy) []trust.Loader {
	var loaders []trust.Loader
	if slices.Contains(s.opts.Loaders, dirsLoader) {
		for _, dir := range s.opts.Dirs {
			loaders = append(loaders, s.opts.DirCache.loader(dir))
		}
	}
	if s.opts.PublishedDir != "" {
		loaders = append(loaders, publishedDir(s.opts.PublishedDir))
	}
	if !slices.Contains(s.opts.Loaders, userDataLoader) {
		return loaders
	}

	loaders = append(loaders, trust.LoaderFunc(s.loadUserData))
	if s.opts.UserDataURL != "" {
		loaders = append(loaders, fetchedUserData{store: s, policy: p})
	}
	return loaders
}

// optionalPath is trust.Path with its failure as a warning.
type optionalPath string

func (path optionalPath) Load(ctx context.Context) (trust.Result, error) {
	result, err := trust.Path(string(path)).Load(ctx)
	if err != nil {
		return trust.Result{Inputs: []string{string(path)}, Warnings: []error{err}}, nil
	}
	return result, nil
}
