package transport

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

// proxyFor reads the proxy variables as Python's requests does, which differs from net/http: lower
// case wins, all_proxy counts, no_proxy matches suffixes, and loopback is not exempt.
func proxyFor(target *url.URL, getenv func(string) string) (*url.URL, error) {
	if getenv == nil {
		return nil, nil
	}
	variable := func(name string) string {
		return strings.TrimSpace(cmp.Or(getenv(name), getenv(strings.ToUpper(name))))
	}

	address := cmp.Or(variable(target.Scheme+"_proxy"), variable("all_proxy"))
	if address == "" || bypassesProxy(target, variable("no_proxy")) {
		return nil, nil
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}

	proxy, err := url.Parse(address)
	if err != nil || proxy.Hostname() == "" {
		return nil, problem.New(problem.SettingsInvalid, "the proxy variable %q is not a URL", redact.URL(address)).
			WithFix("write it as http://user:password@host:port, " +
				"with special characters in the password percent-encoded")
	}
	return proxy, nil
}

func bypassesProxy(target *url.URL, noProxy string) bool {
	noProxy = strings.ToLower(strings.ReplaceAll(noProxy, " ", ""))
	for entry := range strings.SplitSeq(noProxy, ",") {
		if entry != "" && exempts(entry, target) {
			return true
		}
	}
	return false
}

// exempts reports whether one entry of no_proxy, in lower case, covers target.
func exempts(entry string, target *url.URL) bool {
	host := strings.ToLower(target.Hostname())
	hostPort := strings.ToLower(target.Host)

	bare := strings.TrimLeft(entry, ".")
	if entry == "*" || bare == host || bare == hostPort || entry == "["+host+"]" {
		return true
	}

	// A name is matched by its end, and an address by its network.
	address, err := netip.ParseAddr(host)
	if err != nil {
		return strings.HasSuffix(host, entry) || strings.HasSuffix(hostPort, entry)
	}
	network, err := netip.ParsePrefix(entry)
	return err == nil && network.Contains(address)
}

// checkTunnel explains a proxy's answer to CONNECT.
func checkTunnel(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
	status := response.StatusCode
	if status == http.StatusOK {
		return nil
	}

	if status >= http.StatusInternalServerError {
		err := problem.New(problem.ProxyRefused,
			"the proxy %s answered %d %s: it could not reach the server", proxy.Host, status, http.StatusText(status))
		return retry.Retryable(err, 0)
	}
	return proxyRefusal(proxy.Host, status)
}

// proxyRefusal explains a status from a proxy. Its host is "" if it is not known.
func proxyRefusal(host string, status int) error {
	name := strings.TrimSpace("the proxy " + host)
	return problem.New(problem.ProxyRefused, "%s answered %d %s", name, status, http.StatusText(status)).
		WithFix("check the user and password in https_proxy or http_proxy, " +
			"and that the proxy allows this host and port; or add the host to no_proxy")
}
