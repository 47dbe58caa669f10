package tlspolicy

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

const (
	// A certificate is worth a warning once it has less than expiryNotice left, and less than 1/expiryShare of its
	// life. The share spares one that is short-lived and renewed on time.
	expiryNotice = 30 * 24 * time.Hour
	expiryShare  = 6

	// usageTerm is how long a CA counts as in use by an endpoint that has not been contacted since.
	usageTerm = 48 * time.Hour
)

// Chains are the ways from one server's certificate, which comes first in each, to a trusted CA.
type Chains [][]*x509.Certificate

// ChainsOf returns the chains of a connection that was made under p. There are none if it was not verified.
func (p *Policy) ChainsOf(state *tls.ConnectionState) Chains {
	offered := state.PeerCertificates
	if !p.opts.AllowCommonName || p.opts.InsecureBy != "" || len(offered) == 0 {
		return state.VerifiedChains
	}

	chains, _ := verify(offered[0], offered[1:], p.Trust.Pool(), "") // the handshake has passed

	return chains
}

// lasting returns the chain whose CAs stay valid for longest, or nil.
func (c Chains) lasting() []*x509.Certificate {
	if len(c) == 0 {
		return nil
	}

	return slices.MaxFunc(c, func(a, b []*x509.Certificate) int {
		return firstToEnd(a).NotAfter.Compare(firstToEnd(b).NotAfter)
	})
}

// firstToEnd returns the CA of chain that expires first. A server that is trusted itself is its own CA.
func firstToEnd(chain []*x509.Certificate) *x509.Certificate {
	cas := chain[min(1, len(chain)-1):]

	return slices.MinFunc(cas, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

// CA returns the trusted CA that verifies the server for longest, or nil.
func (c Chains) CA() *x509.Certificate {
	chain := c.lasting()
	if chain == nil {
		return nil
	}

	return chain[len(chain)-1]
}

// Expiring returns a warning if the server's CA is near its end, and one if its own certificate is.
func (c Chains) Expiring(now time.Time) (ca, own error) {
	chain := c.lasting()
	if chain == nil {
		return nil, nil
	}

	if first := firstToEnd(chain); isExpiring(first, now) {
		ca = problem.New(problem.CAExpiring, "the CA %q expires on %s", first.Subject, day(first.NotAfter)).
			WithFix("add its successor before then, with [tls] ca_refresh_url or `bootstrap --ca` and an upgrade")
	}
	if leaf := chain[0]; len(chain) > 1 && isExpiring(leaf, now) {
		own = problem.New(problem.CertExpiring, "the server's certificate %q expires on %s",
			leaf.Subject, day(leaf.NotAfter)).WithFix("ask the cloud's operator to renew it")
	}

	return ca, own
}

func isExpiring(cert *x509.Certificate, now time.Time) bool {
	left := cert.NotAfter.Sub(now)

	return left < expiryNotice && left < cert.NotAfter.Sub(cert.NotBefore)/expiryShare
}

// fingerprints returns those of the trusted CAs in c.
func (c Chains) fingerprints() []string {
	var all []string
	for _, chain := range c {
		all = append(all, certfile.Fingerprint(chain[len(chain)-1]))
	}

	return all
}

// Usage remembers which CAs verify the endpoints that a process talks to. The zero Usage is empty.
type Usage struct {
	mu       sync.Mutex
	byOrigin map[string]contact
	polled   Chains
}

// A contact is the latest answer from an endpoint.
type contact struct {
	state  *tls.ConnectionState
	chains Chains
	at     time.Time
}

// Note takes in an answer from origin. state is nil for plain HTTP, and isPoll says that Heat's metadata was asked for.
func (u *Usage) Note(origin string, policy *Policy, state *tls.ConnectionState, isPoll bool) {
	u.mu.Lock()
	defer u.mu.Unlock()

	latest := u.byOrigin[origin]
	latest.at = time.Now()
	if state != nil && state != latest.state {
		latest.state = state
		latest.chains = policy.ChainsOf(state)
	}

	if u.byOrigin == nil {
		u.byOrigin = map[string]contact{}
	}
	maps.DeleteFunc(u.byOrigin, func(_ string, old contact) bool { return old.isStale() })
	u.byOrigin[origin] = latest

	if isPoll {
		u.polled = latest.chains
	}
}

func (c contact) isStale() bool { return time.Since(c.at) > usageTerm }

// Polled returns the chains of the endpoint that last answered a poll.
func (u *Usage) Polled() Chains {
	u.mu.Lock()
	defer u.mu.Unlock()

	return u.polled
}

// fingerprints returns those of the CAs in use.
func (u *Usage) fingerprints() []string {
	u.mu.Lock()
	defer u.mu.Unlock()

	var all []string
	for _, latest := range u.byOrigin {
		all = append(all, latest.chains.fingerprints()...)
	}

	return all
}
