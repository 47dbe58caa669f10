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

// An Endpoint is a source or a signal URL that doctor contacts.
type Endpoint struct {
	Name string
	// Try does what the service would do, and says what it found.
	Try func(ctx context.Context) (found string, err error)
	// Credentials says that a successful Try shows the credentials to be valid.
	Credentials bool
	// SeenAs, for a source that signs its Host, returns what Heat sees and what was signed.
	SeenAs func(ctx context.Context) (seen, signed string, err error)
}

// Examine tries endpoint once, and reports each step that it is known to have passed, up to the first
// that failed.
func Examine(ctx context.Context, endpoint Endpoint) Findings {
	e := &examination{Endpoint: endpoint}
	found, err := endpoint.Try(transport.WithObserver(ctx, e.observe))

	if problem.CodeOf(err).Step() != "settings" {
		e.pass("settings", "complete")
	}
	for _, exchange := range e.exchanges {
		e.reportRoute(exchange)
		e.reportTLS(exchange)
		e.reportClock(exchange)
	}

	if err != nil {
		e.reportFailure(ctx, err)

		return e.findings
	}

	if endpoint.Credentials && len(e.exchanges) > 0 {
		e.pass("credentials", "accepted")
	}
	e.pass("resource", found)

	return e.findings
}

// An examination collects the findings about one Endpoint.
type examination struct {
	Endpoint
	// exchanges holds the first exchange with each origin.
	exchanges []transport.Exchange
	findings  Findings
}

func (e *examination) observe(exchange transport.Exchange) {
	hasSameOrigin := func(earlier transport.Exchange) bool { return earlier.Origin == exchange.Origin }
	if !slices.ContainsFunc(e.exchanges, hasSameOrigin) {
		e.exchanges = append(e.exchanges, exchange)
	}
}

func (e *examination) pass(step, message string, details ...string) {
	e.findings.pass(e.Name, step, message, details...)
}

func (e *examination) reportRoute(exchange transport.Exchange) {
	if exchange.Proxy != "" {
		e.pass("lookup", "left to the proxy")
		e.pass("proxy", exchange.Proxy)
	} else {
		e.pass("lookup", exchange.Address)
		e.pass("proxy", "none")
	}

	e.pass("connection", exchange.Origin)
}

func (e *examination) reportTLS(exchange transport.Exchange) {
	if exchange.TLS == nil {
		e.pass("tls", "not used")
	} else {
		e.pass("tls", describeHandshake(exchange), describeChain(exchange.TLS.PeerCertificates)...)
	}

	ca, own := exchange.Chains().Expiring(time.Now())
	e.findings.Add(e.Name, Warning, ca, own)

	// A plain endpoint has a policy too, if its proxy speaks TLS.
	if exchange.Policy != nil {
		e.findings.Add(e.Name, Warning, exchange.Policy.Warnings...)
	}
}

// describeHandshake names the version of TLS, and the CA that verified the server if one did.
func describeHandshake(exchange transport.Exchange) string {
	text := tls.VersionName(exchange.TLS.Version)
	root := exchange.Chains().CA()
	if root == nil {
		return text
	}

	for _, anchor := range exchange.Policy.Trust.Anchors {
		if anchor.Certificate.Equal(root) {
			text += fmt.Sprintf(", verified by %q from %s", anchor.Certificate.Subject, anchor.Origin)
		}
	}

	return text
}

func describeChain(chain []*x509.Certificate) []string {
	var lines []string
	for _, cert := range chain {
		offered := fmt.Sprintf("offered %q, issued by %q, until %s", cert.Subject, cert.Issuer, lastDayOf(cert))
		lines = append(lines, offered, "  sha256 "+certfile.Fingerprint(cert))
	}

	return lines
}

func (e *examination) reportClock(exchange transport.Exchange) {
	if !exchange.HasDate {
		return
	}

	skew := exchange.Skew
	if skew.Abs() <= clockLimit {
		e.pass("clock", "agrees with the server's")

		return
	}

	direction := "ahead of"
	if skew > 0 {
		direction = "behind"
	}

	const wrong = "this guest's clock is %s %s the server's; requests are signed with the server's time " +
		"when they must be, but certificates are judged by the guest's"
	e.findings.Add(e.Name, Warning, problem.New(problem.ClockWrong, wrong, skew.Abs().Round(time.Minute), direction).
		WithFix("start chrony or systemd-timesyncd, or run `date -u -s @%d`", time.Now().Add(skew).Unix()))
}

func (e *examination) reportFailure(ctx context.Context, err error) {
	var details []string
	refusal, isUntrusted := errors.AsType[*tlspolicy.Refusal](err)

	switch {
	case isUntrusted:
		e.pass("connection", "the server answered, and offered a certificate")
		details, err = explainRefusal(refusal, err)

	case e.SeenAs != nil && problem.CodeOf(err) == problem.CredentialsRefused:
		details, err = e.narrowDown(ctx, err)
	}

	e.findings.Add(e.Name, Error, err)
	e.findings[len(e.findings)-1].Details = details
}

// explainRefusal moves the places where we looked for a CA from err's message to the details.
func explainRefusal(refusal *tlspolicy.Refusal, err error) (details []string, shortened error) {
	details = describeChain(refusal.Offered)
	for _, searched := range refusal.Searched {
		details = append(details, "looked in "+searched.String())
	}

	message, _, _ := strings.Cut(err.Error(), "; looked in ")

	return details, &problem.Error{Code: problem.CodeOf(err), Err: errors.New(message), Fix: problem.FixOf(err)}
}

// narrowDown rules out causes of a 403, which is Heat's answer to every kind of bad signature.
func (e *examination) narrowDown(ctx context.Context, refused error) (ruledOut []string, narrowed error) {
	answer, _, _ := strings.Cut(refused.Error(), ". Heat says")
	causes := []string{
		"a wrong secret_access_key", "an unknown access_key_id", "a Heat with no login in [ec2authtoken]",
	}

	hasDate := func(exchange transport.Exchange) bool { return exchange.HasDate }
	if slices.ContainsFunc(e.exchanges, hasDate) {
		ruledOut = append(ruledOut,
			"ruled out: an old date, since the request was signed within a minute of the server's time")
	} else {
		causes = append(causes, "a wrong clock")
	}

	seen, signed, err := e.SeenAs(ctx)

	switch {
	case err != nil:
		causes = append(causes, "a front end that rewrites the Host header")

	case strings.EqualFold(seen, signed):
		ruledOut = append(ruledOut, "ruled out: a rewritten Host, since Heat sees "+seen)

	default:
		return ruledOut, problem.New(problem.HostRewritten,
			"%s. A front end rewrites the Host header: we sign %s, and Heat sees %s", answer, signed, seen).
			WithFix("make the front end keep Host: `ProxyPreserveHost On` in Apache, no `set-header Host` in HAProxy")
	}

	likely := strings.Join(causes, ", or ")

	return ruledOut, problem.New(problem.CredentialsRefused, "%s. Likely causes: %s", answer, likely).
		WithFix("compare the keys with `openstack stack resource metadata STACK RESOURCE`; " +
			"if they match, the operator must give Heat credentials in [ec2authtoken]")
}
