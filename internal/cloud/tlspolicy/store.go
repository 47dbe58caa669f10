// Package tlspolicy is the one home of outgoing TLS policy: whom to trust, which certificate to
// present, what is revoked, and how to explain a refusal.
//
// A [Store] gives the [Policy] that is in force, and a Policy gives a [Peer] to shake hands with.
package tlspolicy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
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
	DirCache      *DirCache
	UserData      userdata.Places
	UserDataCache *userdata.Cache
	UserDataURL   string
	FetchUserData Fetcher
	Getenv        func(string) string
	// PublishedDir, if not "", is where a Refresher saves the CAs that the operator publishes.
	PublishedDir string
	// DeferSystem leaves the system's CAs unread while there are others, until IncludeSystem is called.
	// Parsing them is a fifth of a one-shot run, and a guest that was given a CA seldom needs them.
	DeferSystem bool

	CertFile string
	KeyFile  string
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
	opts     Options
	userData userdata.Reader
	// needsSystem ends Options.DeferSystem.
	needsSystem atomic.Bool
	// turn is a lock that a caller can give up waiting for. It guards all that follows.
	turn chan struct{}

	policy  *Policy
	stamp   stamp.Stamp
	pinned  []trust.Anchor
	fetched []userdata.Copy
	// logged holds the messages about the last policy that was loaded.
	logged map[string]bool
}

// New returns a Store. It reads nothing until it is asked.
func New(opts Options) *Store {
	return &Store{opts: opts, userData: opts.UserDataReader(), turn: make(chan struct{}, 1)}
}

// Current returns the policy in force now. It returns the same pointer for as long as the policy
// is the same, so a different one means that connections made under the last must be dropped.
func (s *Store) Current(ctx context.Context) (*Policy, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("load the trusted CAs: %w", ctx.Err())
	}

	if s.stamp.Current() && s.policyHolds() {
		return s.policy, nil
	}

	s.stamp = stamp.Stamp{}
	began := time.Now()
	policy, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	if policy.followsFromInputs() {
		slices.Sort(policy.inputs)
		s.stamp = stamp.Take(began, slices.Compact(policy.inputs))
	}

	s.logNews(ctx, policy)
	if s.policy == nil || s.policy.digest != policy.digest {
		s.policy = policy
	}
	return s.policy, nil
}

// policyHolds reports whether nothing but a change of files could outdate the policy.
func (s *Store) policyHolds() bool {
	isTooNarrow := s.policy.defersSystem && s.needsSystem.Load()
	return !isTooNarrow && !s.policy.hasNewlyOutdatedCRL()
}

// IncludeSystem makes every later policy have the system's CAs, if the options name them.
func (s *Store) IncludeSystem() { s.needsSystem.Store(true) }

// Reconsider is told that a handshake under p has failed, and reports whether the next policy may
// accept the server after all.
func (s *Store) Reconsider(p *Policy, failure error) bool {
	_, wasRefused := errors.AsType[*tls.CertificateVerificationError](failure)
	if !wasRefused || !p.defersSystem {
		return false
	}

	s.IncludeSystem()
	return true
}

func (s *Store) load(ctx context.Context) (*Policy, error) {
	p := &Policy{opts: &s.opts}

	if s.opts.InsecureBy != "" {
		p.warn(problem.New(problem.Unverified, "%s: servers are not verified, "+
			"so anyone on the path can read the credentials and run commands as root", s.opts.InsecureBy).
			WithFix("remove that setting and give the guest the cloud's CA"))
	} else {
		if err := s.loadCAs(ctx, p); err != nil {
			return nil, err
		}
		if err := p.loadCRLs(); err != nil {
			return nil, err
		}
	}

	if s.opts.AllowCommonName {
		p.warn(problem.New(problem.NoSAN, "[tls] allow_common_name is on: "+
			"a certificate with no subject alternative name is matched by its common name").
			WithFix("reissue the server's certificate with a subject alternative name"))
	}

	if err := s.loadClient(p); err != nil {
		return nil, err
	}

	p.digest = p.hash()
	return p, nil
}

// logNews logs what is true of p and was not of the last policy.
func (s *Store) logNews(ctx context.Context, p *Policy) {
	logged := map[string]bool{}
	logOnce := func(level slog.Level, message string) {
		switch {
		case s.logged[message]:
		case level == slog.LevelWarn:
			logging.WarnOnce(s.opts.Log, message) // a process may have several Stores
		default:
			s.opts.Log.Log(ctx, level, message)
		}
		logged[message] = true
	}

	for _, warning := range p.Warnings {
		logOnce(slog.LevelWarn, problem.Describe(warning))
	}
	for _, anchor := range p.Trust.Anchors {
		if anchor.Origin.Loader != systemLoader && s.opts.Log.Enabled(ctx, slog.LevelDebug) {
			logOnce(slog.LevelDebug, fmt.Sprintf("trusting %q from %s", anchor.Certificate.Subject, anchor.Origin))
		}
	}

	s.logged = logged
}
