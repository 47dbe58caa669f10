package plan

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// bundleTimeout bounds the fetch of the published CAs, which a one-shot run waits for.
const bundleTimeout = 10 * time.Second

// publishedDir returns the folder of the CAs of [tls] ca_refresh_url, or "" if that is not in force. It is beside the
// cache, since a guest whose cache is emptied must not lose the only CA that verifies Heat.
func (w *Wiring) publishedDir() string {
	const name = "published"

	if w.cfg.TLS.CARefreshURL == "" || w.cfg.TLS.RefreshOverriddenBy() != "" {
		return ""
	}

	// BundlePath would make the folder.
	if exists, _ := durable.Exists(w.bundleDir()); w.readOnly && !exists {
		return filepath.Join(w.CacheOf(w.cfg).StateDir(), name)
	}

	return w.BundlePath(name)
}

func (w *Wiring) newRefresher() *tlspolicy.Refresher {
	dir := w.publishedDir()
	if dir == "" {
		return nil
	}

	address := w.cfg.TLS.CARefreshURL
	limit := min(bundleTimeout, cmp.Or(w.cfg.Deadline.Duration(), bundleTimeout))
	opts := w.clientOptions(w.store(trustChoice{}), timeout{first: limit}, proxied)
	opts.MaxBody = tlspolicy.MaxBundle

	return &tlspolicy.Refresher{
		URL: address,
		Fetch: func(ctx context.Context) ([]byte, tlspolicy.Chains, error) {
			return fetchBundle(ctx, opts, address)
		},
		Dir:        dir,
		RecordFile: filepath.Join(w.CacheOf(w.cfg).StateDir(), "ca-refresh.json"),
		Usage:      w.usage,
		Log:        w.Log,
	}
}

func fetchBundle(
	ctx context.Context, opts transport.Options, address string,
) (bundle []byte, host tlspolicy.Chains, err error) {
	ctx, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()

	opts.Observe = func(e transport.Exchange) { host = e.Chains() }
	client := transport.New(opts)
	defer client.Close()

	reply, err := client.Do(ctx, transport.Request{URL: address, SameOrigin: true})
	if err != nil {
		return nil, host, err
	}

	return reply.Body, host, nil
}

// Refresher returns what follows [tls] ca_refresh_url, or nil if that is not in force.
func (w *Wiring) Refresher() *tlspolicy.Refresher { return w.refresher }

// PolledChains returns the chains of the endpoint that last answered a transport's poll.
func (w *Wiring) PolledChains() tlspolicy.Chains { return w.usage.Polled() }

// TrustWarnings say what will cut the guest off from Heat unless someone acts. Each may be nil.
type TrustWarnings struct{ CA, Certificate, Refresh error }

// All returns the warnings that there are.
func (t TrustWarnings) All() []error {
	return slices.DeleteFunc([]error{t.CA, t.Certificate, t.Refresh}, func(err error) bool { return err == nil })
}

// MaintainTrust fetches the published CAs if that is due, and drops the retired ones that are no longer needed. polls
// has the latest outcome of each transport that has been polled: the code of its failure, or "". One goroutine may
// call it beside the Planner's.
func (w *Wiring) MaintainTrust(ctx context.Context, polls ...problem.Code) TrustWarnings {
	var warnings TrustWarnings
	warnings.CA, warnings.Certificate = w.PolledChains().Expiring(time.Now())
	if w.refresher == nil {
		return warnings
	}

	isRefused := slices.Contains(polls, problem.UnknownCA) || slices.Contains(polls, problem.Expired)
	warnings.Refresh = w.refresher.Refresh(ctx, isRefused)

	if slices.Contains(polls, "") && !isRefused {
		warnings.Refresh = cmp.Or(warnings.Refresh, w.refresher.DropRetired(ctx))
	}

	return warnings
}
