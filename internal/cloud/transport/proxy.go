package transport

import (
	"cmp"
	"net/netip"
	"net/url"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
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
	proxy := cmp.Or(variable(target.Scheme+"_proxy"), variable("all_proxy"))
	if proxy == "" || bypasses(target, variable("no_proxy")) {
		return nil, nil
	}
	if !strings.Contains(proxy, "://") {
		proxy = "http://" + proxy
	}
	u, err := url.Parse(proxy)
	if err != nil || u.Hostname() == "" {
		return nil, problem.New(problem.SettingsInvalid, "the proxy variable %q is not a URL", redact.URL(proxy)).
			WithFix("write it as http://user:password@host:port, with special characters in the password percent-encoded")
	}
	return u, nil
}

func bypasses(target *url.URL, noProxy string) bool {
	host, hostPort := strings.ToLower(target.Hostname()), strings.ToLower(target.Host)
	address, notIP := netip.ParseAddr(host)
	for entry := range strings.SplitSeq(strings.ToLower(strings.ReplaceAll(noProxy, " ", "")), ",") {
		network, notNetwork := netip.ParsePrefix(entry)
		switch bare := strings.TrimLeft(entry, "."); {
		case entry == "":
		case entry == "*", bare == host, bare == hostPort, entry == "["+host+"]":
			return true
		case notIP == nil && notNetwork == nil && network.Contains(address):
			return true
		case notIP != nil && (strings.HasSuffix(host, entry) || strings.HasSuffix(hostPort, entry)):
			return true
		}
	}
	return false
}
