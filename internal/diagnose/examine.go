package diagnose

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// clockLimit is how far off a clock may be before doctor mentions it.
const clockLimit = 2 * time.Minute

// A Patient is something that doctor contacts.
type Patient struct {
	Name string
	// Try does what the service would do, and says what it found.
	Try func(ctx context.Context) (found string, err error)
	// Credentials says that Try proves some.
	Credentials bool
	// Optional makes a failure a warning.
	Optional bool
	// SeenAs, for a source that signs its Host, returns what Heat sees and what was signed.
	SeenAs func(ctx context.Context) (seen, signed string, err error)
}

// Examine tries p once, and reports each step that it is known to have passed, up to the first
// that failed.
func Examine(ctx context.Context, p Patient) Findings {
	var exchanges []transport.Exchange
	found, err := p.Try(transport.WithObserver(ctx, func(e transport.Exchange) {
		if !slices.ContainsFunc(exchanges, func(seen transport.Exchange) bool { return seen.Origin == e.Origin }) {
			exchanges = append(exchanges, e)
		}
	}))
	var fs Findings
	step := problem.CodeOf(err).Step()
	if step != "settings" {
		fs.pass(p.Name, "settings", "complete")
	}
	for _, e := range exchanges {
		fs.passExchange(p.Name, e)
	}
	if err == nil {
		if p.Credentials && len(exchanges) > 0 {
			fs.pass(p.Name, "credentials", "accepted")
		}
		fs.pass(p.Name, "resource", found)
		return fs
	}

	var details []string
	if refusal, ok := errors.AsType[*tlspolicy.Refusal](err); ok {
		fs.pass(p.Name, "connection", "the server answered, and offered a certificate")
		details = describeChain(refusal.Offered)
		for _, place := range refusal.Searched {
			details = append(details, "looked in "+place.String())
		}
		// The details say where we looked.
		short, _, _ := strings.Cut(err.Error(), "; looked in ")
		err = &problem.Error{Code: problem.CodeOf(err), Err: errors.New(short), Fix: problem.FixOf(err)}
	} else if p.SeenAs != nil && problem.CodeOf(err) == problem.CredentialsRefused {
		details, err = narrowDown(ctx, p, exchanges, err)
	}
	level := Error
	if p.Optional {
		level = Warning
	}
	fs.Add(p.Name, level, err)
	fs[len(fs)-1].Details = details
	return fs
}

func (fs *Findings) passExchange(subject string, e transport.Exchange) {
	if e.Proxy != "" {
		fs.pass(subject, "lookup", "left to the proxy")
		fs.pass(subject, "proxy", e.Proxy)
	} else {
		fs.pass(subject, "lookup", e.Address)
		fs.pass(subject, "proxy", "none")
	}
	fs.pass(subject, "connection", e.Origin)
	switch {
	case e.TLS == nil:
		fs.pass(subject, "tls", "not used")
	case len(e.TLS.VerifiedChains) == 0:
		fs.pass(subject, "tls", tls.VersionName(e.TLS.Version), describeChain(e.TLS.PeerCertificates)...)
	default:
		message, chain := tls.VersionName(e.TLS.Version), e.TLS.VerifiedChains[0]
		for _, anchor := range e.Policy.Trust.Anchors {
			if anchor.Certificate.Equal(chain[len(chain)-1]) {
				message += fmt.Sprintf(", verified by %q from %s", anchor.Certificate.Subject, anchor.Origin)
			}
		}
		fs.pass(subject, "tls", message, describeChain(e.TLS.PeerCertificates)...)
	}
	if e.Policy != nil {
		fs.Add(subject, Warning, e.Policy.Warnings...)
	}
	switch {
	case !e.HasDate:
	case e.Skew.Abs() <= clockLimit:
		fs.pass(subject, "clock", "agrees with the server's")
	default:
		direction := map[bool]string{true: "behind", false: "ahead of"}[e.Skew > 0]
		fs.Add(subject, Warning, problem.New(problem.ClockWrong, "this guest's clock is %s %s the server's; requests are signed with the server's time when they must be, but certificates are judged by the guest's",
			e.Skew.Abs().Round(time.Minute), direction).WithFix("start chrony or systemd-timesyncd, or run `date -u -s @%d`", time.Now().Add(e.Skew).Unix()))
	}
}

func describeChain(chain []*x509.Certificate) (lines []string) {
	for _, cert := range chain {
		lines = append(lines, fmt.Sprintf("offered %q, issued by %q, until %s", cert.Subject, cert.Issuer, cert.NotAfter.UTC().Format(time.DateOnly)),
			"  sha256 "+certfile.Fingerprint(cert))
	}
	return lines
}

// narrowDown rules out what it can of the causes behind Heat's one 403.
func narrowDown(ctx context.Context, p Patient, exchanges []transport.Exchange, refused error) (details []string, _ error) {
	causes := []string{"a wrong secret_access_key", "an unknown access_key_id"}
	if slices.ContainsFunc(exchanges, func(e transport.Exchange) bool { return e.HasDate }) {
		details = append(details, "ruled out: an old date, since the request was signed within a minute of the server's time")
	} else {
		causes = append(causes, "a wrong clock")
	}
	answer, _, _ := strings.Cut(refused.Error(), ". Heat says")
	switch seen, signed, err := p.SeenAs(ctx); {
	case err != nil:
		causes = append(causes, "a front end that rewrites the Host header")
	case !strings.EqualFold(seen, signed):
		return details, problem.New(problem.HostRewritten, "%s. A front end rewrites the Host header: we sign %s, and Heat sees %s", answer, signed, seen).
			WithFix("make the front end keep Host: `ProxyPreserveHost On` in Apache, no `set-header Host` in HAProxy")
	default:
		details = append(details, "ruled out: a rewritten Host, since Heat sees "+seen)
	}
	return details, problem.New(problem.CredentialsRefused, "%s. Likely causes: %s", answer, strings.Join(causes, ", or ")).
		WithFix("compare the keys with `openstack stack resource metadata STACK RESOURCE`")
}
