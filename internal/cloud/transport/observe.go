package transport

import (
	"context"
	"crypto/tls"
	"net/http"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
)

// An Exchange describes a request that was answered. It holds no secret.
type Exchange struct {
	Origin string
	// Proxy is the proxy's host, or "".
	Proxy   string
	Address string
	// TLS is the connection with the endpoint, never that with a proxy. It is nil for plain HTTP.
	TLS *tls.ConnectionState
	// Policy is nil if neither the endpoint nor the proxy speaks TLS.
	Policy *tlspolicy.Policy
	// Skew is how far the server's clock is ahead of ours, if HasDate.
	Skew    time.Duration
	HasDate bool
}

// Chains returns the chains that verified the endpoint. There are none for plain HTTP.
func (e Exchange) Chains() tlspolicy.Chains {
	if e.TLS == nil {
		return nil
	}

	return e.Policy.ChainsOf(e.TLS)
}

type observerKey struct{}

// WithObserver returns a context that reports each answered request to see.
func WithObserver(ctx context.Context, see func(Exchange)) context.Context {
	return context.WithValue(ctx, observerKey{}, see)
}

// observe tells the client's observer and ctx's of a response.
func (c *Client) observe(ctx context.Context, p *progress, response *http.Response) {
	exchange := Exchange{Origin: origin(p.route.target), TLS: response.TLS, Policy: p.route.policy}
	if c.opts.Observe != nil {
		c.opts.Observe(exchange)
	}

	see, ok := ctx.Value(observerKey{}).(func(Exchange))
	if !ok {
		return
	}

	exchange.Skew, exchange.HasDate = skew(response.Header)
	if p.route.proxy != nil {
		exchange.Proxy = p.route.proxy.Host
	}
	if p.address != nil { // a simulated network has none
		exchange.Address = p.address.String()
	}

	see(exchange)
}
