package transport

import (
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// environment returns the Getenv of assignments such as "a=1 b=2".
func environment(assignments string) func(string) string {
	variables := map[string]string{}
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		variables[name] = value
	}
	return func(name string) string { return variables[name] }
}

func TestProxyVariablesMeanWhatTheyDoInPython(t *testing.T) {
	tests := []struct {
		env   string
		url   string
		proxy string
	}{
		{env: "https_proxy=lower:1 HTTPS_PROXY=upper:1", url: "https://a.test", proxy: "lower:1"},
		{env: "HTTPS_PROXY=http://upper:1", url: "https://a.test", proxy: "upper:1"},
		{env: "http_proxy=p:1", url: "https://a.test"},
		{env: "http_proxy=p:1 all_proxy=all:1", url: "http://a.test", proxy: "p:1"},
		{env: "all_proxy=all:1", url: "https://127.0.0.1", proxy: "all:1"},
		{env: "all_proxy=p:1 no_proxy=.a.test", url: "https://a.test"},
		{env: "all_proxy=p:1 no_proxy=x,A.test", url: "https://b.a.test:8"},
		{env: "all_proxy=p:1 no_proxy=x,,", url: "https://a.test", proxy: "p:1"},
		{env: "all_proxy=p:1 no_proxy=a.test:9", url: "https://a.test:8", proxy: "p:1"},
		{env: "all_proxy=p:1 no_proxy=a.test:8", url: "https://b.a.test:8"},
		{env: "all_proxy=p:1 no_proxy=192.0.2.7:8", url: "https://192.0.2.7:8"},
		{env: "all_proxy=p:1 NO_PROXY=192.0.2.0/24", url: "https://192.0.2.7:8"},
		{env: "all_proxy=p:1 no_proxy=192.0.2.0/30", url: "https://192.0.2.7", proxy: "p:1"},
		{env: "all_proxy=p:1 no_proxy=2.7", url: "https://192.0.2.7", proxy: "p:1"},
		{env: "all_proxy=p:1 no_proxy=2001:db8::1", url: "https://[2001:db8::1]:8"},
		{env: "all_proxy=p:1 no_proxy=[2001:db8::1]", url: "https://[2001:db8::1]:8"},
		{env: "all_proxy=p:1 no_proxy=*", url: "https://a.test"},
	}
	for _, test := range tests {
		target, err := url.Parse(test.url)
		testkit.Check(t, err)
		proxy, err := proxyFor(target, environment(test.env))
		testkit.Check(t, err)

		host := ""
		if proxy != nil {
			host = proxy.Host
		}
		testkit.Equal(t, test.env+" "+test.url, host, test.proxy)
	}
}

func TestProxyFaults(t *testing.T) {
	var authorization atomic.Pointer[string]
	proxyGiving := func(status int) string {
		address := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			authorization.Store(new(r.Header.Get("Proxy-Authorization")))
			w.WriteHeader(status)
		}), nil)
		return "http://u:hunter2@" + strings.TrimPrefix(address, "http://")
	}
	closed := "http://u:hunter2@" + strings.TrimPrefix(testkit.ClosedURL(t), "https://")

	tests := map[string]struct {
		proxy     string
		code      problem.Code
		says      string
		retryable bool
	}{
		"refuses":      {proxy: proxyGiving(407), code: problem.ProxyRefused, says: "407 Proxy Authentication"},
		"cannot reach": {proxy: proxyGiving(500), code: problem.ProxyRefused, says: "could not reach", retryable: true},
		"is down":      {proxy: closed, code: problem.ProxyUnreachable, says: "connection refused", retryable: true},
		"is down, https": {
			proxy:     strings.Replace(closed, "http", "https", 1),
			code:      problem.ProxyUnreachable,
			says:      "connection refused",
			retryable: true,
		},
		"is mistyped": {proxy: "http://u:hunter2#@p:1", code: problem.SettingsInvalid, says: "percent-encoded"},
		"has no host": {proxy: "http://u:hunter2@:1", code: problem.SettingsInvalid, says: "not a URL"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			client := newClient(t, tlspolicy.Options{})
			client.opts.Getenv = environment("https_proxy=" + test.proxy)

			_, err := client.Get(t.Context(), "https://heat.test")
			testkit.Problem(t, err, test.code, "proxy", test.says)
			testkit.Lacks(t, problem.Describe(err), "hunter2")
			_, retryable := retry.IsRetryable(err)
			testkit.Equal(t, "retryable", retryable, test.retryable)
		})
	}
	testkit.Equal(t, "Proxy-Authorization", *authorization.Load(), "Basic dTpodW50ZXIy")
}

func TestAnHTTPSProxyKeepsItsPortAndPassword(t *testing.T) {
	dialed := map[string]string{
		"https://u:p@proxy.test":  "http://u:p@proxy.test:443",
		"https://[2001:db8::1]:8": "http://[2001:db8::1]:8",
	}
	for address, want := range dialed {
		proxy, err := url.Parse(address)
		testkit.Check(t, err)
		testkit.Equal(t, address, withoutTLS(proxy).String(), want)
	}
}
