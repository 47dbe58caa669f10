package transport

import (
	"context"
	"net"
	"net/http/httptrace"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// useNameServer makes client ask only a name server on loopback, which replies with what answer
// makes of each query. If answer is nil, it never replies.
func useNameServer(t *testing.T, client *Client, answer func(query []byte) []byte) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	testkit.Check(t, err)
	t.Cleanup(func() { server.Close() })

	resolver := &net.Resolver{
		PreferGo: true,
		Dial: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("udp", server.LocalAddr().String())
		},
	}
	dialer := &net.Dialer{Resolver: resolver}
	client.connect = dialer.DialContext
	if answer == nil {
		return
	}

	go func() {
		for {
			query := make([]byte, 1500)
			n, from, err := server.ReadFrom(query)
			if err != nil {
				return
			}
			_, _ = server.WriteTo(answer(query[:n]), from)
		}
	}()
}

// noSuchName turns a DNS query into the reply NXDOMAIN.
func noSuchName(query []byte) []byte {
	query[2] |= 0x80 // a reply
	query[3] = 0x83  // from a recursive server, with code 3
	return query
}

func TestLookupFaults(t *testing.T) {
	tests := map[string]struct {
		answer func([]byte) []byte
		proxy  string
		code   problem.Code
		says   []string
	}{
		"silence": {
			code: problem.LookupFailed,
			says: []string{"cannot look up heat.test: no name server answered", "name servers in /etc/resolv.conf"},
		},
		"silence about the proxy": {
			proxy: "proxy.test:3128",
			code:  problem.LookupFailed,
			says:  []string{"cannot look up proxy.test: no name server answered", "name servers in /etc/resolv.conf"},
		},
		"no such name": {
			answer: noSuchName,
			code:   problem.LookupFailed,
			says:   []string{"cannot look up heat.test: no such host", "check the name,"},
		},
		"no such proxy": {
			answer: noSuchName,
			proxy:  "proxy.test:3128",
			code:   problem.ProxyUnreachable,
			says:   []string{"the proxy proxy.test:3128: no such host", "correct http_proxy, or add heat.test to"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := newClient(t, tlspolicy.Options{})
			useNameServer(t, client, test.answer)
			useProxy(client, test.proxy)
			if test.answer == nil {
				client.opts.Timeout = 500 * time.Millisecond
			}

			_, err := client.Get(t.Context(), "http://heat.test")
			testkit.Problem(t, err, test.code, test.says...)
			testkit.Lacks(t, problem.Describe(err), "security groups")
			_, retryable := retry.IsRetryable(err)
			testkit.Equal(t, "retryable", retryable, true)
		})
	}
}

func TestASilentHostIsNotBlamedOnItsLookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newClient(t, tlspolicy.Options{})
		client.connect = func(ctx context.Context, _, _ string) (net.Conn, error) {
			trace := httptrace.ContextClientTrace(ctx)
			trace.DNSStart(httptrace.DNSStartInfo{Host: "heat.test"})
			trace.DNSDone(httptrace.DNSDoneInfo{})

			<-ctx.Done()
			return nil, ctx.Err()
		}

		_, err := client.Get(t.Context(), "http://heat.test")
		testkit.Problem(t, err, problem.ConnectionTimeout, "timed out connecting", "security groups to heat.test")
	})
}
