// Package tlspolicy is the one home of outgoing TLS policy: whom to trust, which certificate to
// present, what is revoked, and how to explain a refusal.
package tlspolicy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// A Fetcher gets the body at a URL, without credentials.
type Fetcher func(ctx context.Context, url string) ([]byte, error)

// Options says where a Store looks.
type Options struct {
	// CAFile and Pin are exclusive: with either, nothing is discovered.
	CAFile string
	Pin    Pin
	// ExtraCAFiles are trusted as well, if they can be read.
	ExtraCAFiles []string

	// Loaders holds any of "system", "dirs" and "user_data".
	Loaders       []string
	Dirs          []string
	UserData      userdata.Places
	UserDataURL   string
	FetchUserData Fetcher
	Getenv        func(string) string

	CertFile, KeyFile string
	// ClientDir holds the conventional client.crt and client.key. If it is empty, they are not looked for.
	ClientDir string
	CRLFile   string

	ServerName      string
	AllowCommonName bool
	// InsecureBy names the setting that turned verification off, if one did.
	InsecureBy string

	Log *slog.Logger
}

// A Store keeps a Policy up to date with the files it comes from.
type Store struct {
	opts Options
	// turn is a lock that a caller can give up waiting for.
	turn chan struct{}

	policy   *Policy
	stamp    stamp.Stamp
	pinned   []trust.Anchor
	userData []byte // from UserDataURL; user_data never changes
	warned   map[string]bool
}

// New returns a Store. It reads nothing until it is asked.
func New(opts Options) *Store { return &Store{opts: opts, turn: make(chan struct{}, 1)} }

// Current returns the policy in force now. It returns the same pointer for as long as the policy
// is the same, so a different one means that connections made under the last must be dropped.
func (s *Store) Current(ctx context.Context) (*Policy, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("load the trusted CAs: %w", ctx.Err())
	}
	if s.stamp.Current() && !s.policy.outdated() {
		return s.policy, nil
	}
	s.stamp = stamp.Stamp{}
	began := time.Now()
	policy, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	// Failing to open a file for want of descriptors changes no file, so it must not be remembered.
	if !policy.partial && !slices.ContainsFunc(policy.Warnings, isTemporary) {
		s.stamp = stamp.Take(began, policy.inputs)
	}
	s.report(policy)
	if s.policy == nil || s.policy.digest != policy.digest {
		s.policy = policy
	}
	return s.policy, nil
}

func isTemporary(err error) bool {
	var temporary interface{ Temporary() bool }
	return errors.As(err, &temporary) && temporary.Temporary()
}

func (s *Store) load(ctx context.Context) (p *Policy, err error) {
	p = &Policy{opts: &s.opts}
	if s.opts.InsecureBy != "" {
		p.warn(problem.New(problem.Unverified, "%s: servers are not verified, so anyone on the path can read the credentials and run commands as root", s.opts.InsecureBy).
			WithFix("remove that setting and give the guest the cloud's CA"))
	} else if err := s.loadTrust(ctx, p); err != nil {
		return nil, err
	}
	if s.opts.AllowCommonName {
		p.warn(problem.New(problem.NoSAN, "[tls] allow_common_name is on: a certificate with no subject alternative name is matched by its common name").
			WithFix("reissue the server's certificate with a subject alternative name"))
	}
	if err := s.loadClient(p); err != nil {
		return nil, err
	}

	hash := sha256.New()
	for _, anchor := range slices.Concat(p.Trust.Anchors, []trust.Anchor{{}}, p.Trust.Ignored) {
		if fmt.Fprintln(hash, anchor.Origin); anchor.Certificate != nil {
			hash.Write(anchor.Certificate.Raw)
		}
	}
	for _, list := range p.crls {
		hash.Write(list.der)
	}
	for _, der := range p.client.Certificate {
		hash.Write(der)
	}
	fmt.Fprintln(hash, p.Warnings, p.Trust.Searched)
	hash.Sum(p.digest[:0])
	return p, nil
}

func (s *Store) loadTrust(ctx context.Context, p *Policy) (err error) {
	var loaders []trust.Loader
	if s.opts.CAFile != "" {
		loaders = append(loaders, trust.Path(s.opts.CAFile))
	}
	if s.opts.Pin.URL != "" {
		loaders = append(loaders, trust.LoaderFunc(s.loadPinned))
	}
	if p.exclusive = len(loaders) > 0; !p.exclusive {
		loaders = s.discovery(p)
	}
	for _, path := range s.opts.ExtraCAFiles {
		loaders = append(loaders, optional(path))
	}
	if p.Trust, err = trust.Union(loaders...).Load(ctx); err != nil {
		if problem.CodeOf(err) != problem.Other {
			return err
		}
		return problem.New(problem.CAUnreadable, "%w", err).
			WithFix("put the cloud's CA at %s, or unset the setting that names it, so that the CA is discovered", s.opts.CAFile)
	}
	p.inputs = append(p.inputs, p.Trust.Inputs...)
	for _, warning := range p.Trust.Warnings {
		p.warn(&problem.Error{Code: problem.CASkipped, Err: warning})
	}
	return p.loadCRLs()
}

func (s *Store) discovery(p *Policy) (loaders []trust.Loader) {
	if slices.Contains(s.opts.Loaders, "system") {
		loaders = append(loaders, trust.System(s.opts.Getenv))
	}
	if slices.Contains(s.opts.Loaders, "dirs") {
		loaders = append(loaders, trust.Dirs(s.opts.Dirs...))
	}
	if !slices.Contains(s.opts.Loaders, "user_data") {
		return loaders
	}
	userData := trust.UserData{Files: s.opts.UserData.Files, ConfigDrives: s.opts.UserData.Drives, Dirs: s.opts.Dirs}
	if loaders = append(loaders, userData); s.opts.UserDataURL == "" {
		return loaders
	}
	return append(loaders, trust.LoaderFunc(func(ctx context.Context) (trust.Result, error) {
		var err error
		if s.userData == nil {
			s.userData, err = s.opts.FetchUserData(ctx, s.opts.UserDataURL)
		}
		r := userData.Parse(redact.URL(s.opts.UserDataURL), s.userData)
		if err != nil {
			p.partial = true
			r.Warnings = append(r.Warnings, fmt.Errorf("[tls] user_data_url is skipped: %w", err))
		}
		return r, nil
	}))
}

// optional is trust.Path with its failure as a warning.
func optional(path string) trust.Loader {
	return trust.LoaderFunc(func(ctx context.Context) (trust.Result, error) {
		r, err := trust.Path(path).Load(ctx)
		if err != nil {
			r = trust.Result{Inputs: []string{path}, Warnings: []error{err}}
		}
		return r, nil
	})
}

// report logs what is new in p.
func (s *Store) report(p *Policy) {
	said := map[string]bool{}
	say := func(level slog.Level, message string) {
		if said[message] = true; !s.warned[message] {
			s.opts.Log.Log(context.Background(), level, message)
		}
	}
	for _, warning := range p.Warnings {
		say(slog.LevelWarn, problem.Describe(warning))
	}
	for _, anchor := range p.Trust.Anchors {
		if anchor.Origin.Loader != "system" {
			say(slog.LevelDebug, fmt.Sprintf("trusting %q from %s", anchor.Certificate.Subject, anchor.Origin))
		}
	}
	s.warned = said
}
