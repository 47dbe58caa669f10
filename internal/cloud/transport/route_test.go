package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// countConnections returns a counter of the connections that client opens.
func countConnections(client *Client) *atomic.Int32 {
	count := &atomic.Int32{}
	connect := client.connect
	client.connect = func(ctx context.Context, network, address string) (net.Conn, error) {
		count.Add(1)
		return connect(ctx, network, address)
	}
	return count
}

func TestConnectionsAreKeptUntilClosedOrIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newClient(t, tlspolicy.Options{})
		servePipes(t, client, testkit.Answer(404, "an error's body"), nil)
		connections := countConnections(client)
		ask := func(address string, want int32) {
			t.Helper()
			_, err := client.Get(t.Context(), address)
			testkit.Problem(t, err, problem.NotFound)
			testkit.Equal(t, "connections", connections.Load(), want)
		}

		ask("http://heat.test/a", 1)
		time.Sleep(119 * time.Second)
		ask("http://heat.test/b", 1)
		time.Sleep(121 * time.Second)
		ask("http://heat.test/c", 2)
		client.Close()
		ask("http://heat.test/d", 3)
	})
}

func TestRoutesAreBounded(t *testing.T) {
	server := &script{statuses: []int{200}}
	client := server.client(t)
	for i := 1; i <= 2*maxRoutes; i++ {
		_, err := client.Get(t.Context(), fmt.Sprintf("http://heat%d.test", i))
		testkit.Check(t, err)
		testkit.Equal(t, "routes", len(client.routes), min(i, maxRoutes))
	}
}

func TestAKeptConnectionThatDiedSilently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int32
		client := newClient(t, tlspolicy.Options{})
		servePipes(t, client, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 2 {
				testkit.Hang(w, r)
			}
			time.Sleep(59 * time.Second) // the new connection needs a whole timeout of its own
		}, nil)
		connections := countConnections(client)

		signatures := 0
		sign := func(*http.Request) error {
			signatures++
			return nil
		}
		for range 2 {
			_, err := client.Do(t.Context(), Request{URL: "http://heat.test", Sign: sign})
			testkit.Check(t, err)
		}
		testkit.Equal(t, "connections", connections.Load(), 2)
		testkit.Equal(t, "signatures", signatures, 3)
	})
}

// A middlebox stands before a TLS server, and stops each ClientHello that it dislikes.
type middlebox struct {
	server   *tls.Config
	dislikes func(*tls.ClientHelloInfo) bool
	hangsUp  bool
	stopped  atomic.Int32
}

func isLarge(hello *tls.ClientHelloInfo) bool {
	return slices.Contains(hello.SupportedCurves, tls.X25519MLKEM768)
}

func (m *middlebox) front(conn net.Conn) net.Conn {
	return tls.Server(conn, &tls.Config{GetConfigForClient: m.inspect})
}

func (m *middlebox) inspect(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if !m.dislikes(hello) {
		return m.server, nil
	}

	m.stopped.Add(1)
	if !m.hangsUp {
		_, _ = io.Copy(io.Discard, hello.Conn)
	}
	hello.Conn.Close()
	return nil, errors.New("stopped")
}

func TestAMiddleboxThatStopsLargeHellos(t *testing.T) {
	tests := map[string]struct {
		timeout time.Duration
		hangsUp bool
		proxy   string
		takes   time.Duration
	}{
		"swallows them":        {timeout: time.Minute, takes: 5 * time.Second},
		"with a short timeout": {timeout: 6 * time.Second, takes: 3 * time.Second},
		"hangs up":             {timeout: time.Minute, hangsUp: true},
		"before a proxy":       {timeout: time.Minute, proxy: "https://localhost", takes: 5 * time.Second},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ca, trust := newCA(t)
				client := newClient(t, trust)
				client.opts.Timeout = test.timeout
				box := &middlebox{server: serverOf(t, ca), dislikes: isLarge, hangsUp: test.hangsUp}
				servePipes(t, client, testkit.Answer(200, "ok"), box.front)

				address := "https://localhost"
				if test.proxy != "" {
					address = "http://heat.test"
					useProxy(client, test.proxy)
				}

				began := time.Now()
				_, err := client.Get(t.Context(), address)
				testkit.Check(t, err)
				testkit.Equal(t, "time taken", time.Since(began), test.takes)

				// The lesson outlasts a change of trust.
				testkit.Write(t, trust.CAFile, ca.PEM()+testkit.Case(t, "other.pem"))
				_, err = client.Get(t.Context(), address)
				testkit.Check(t, err)
				testkit.Equal(t, "large hellos", box.stopped.Load(), 1)
			})
		})
	}
}

func TestAHandshakeThatNeverEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newClient(t, tlspolicy.Options{})
		box := &middlebox{dislikes: func(*tls.ClientHelloInfo) bool { return true }}
		servePipes(t, client, testkit.Answer(200, "ok"), box.front)

		began := time.Now()
		_, err := client.Get(t.Context(), "https://localhost")
		testkit.Problem(t, err, problem.ConnectionTimeout, "timed out in the TLS handshake")
		testkit.Equal(t, "time taken", time.Since(began), time.Minute)
		testkit.Equal(t, "hellos", box.stopped.Load(), 2)
	})
}

func TestSessionsAreResumedUntilTrustChanges(t *testing.T) {
	ca, trust := newCA(t)
	address := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		fmt.Fprint(w, r.TLS.DidResume)
	}), serverOf(t, ca))

	client := newClient(t, trust)
	for _, want := range []string{"false", "true", "true"} {
		body, err := client.Get(t.Context(), address)
		testkit.Check(t, err)
		testkit.Equal(t, "resumed", string(body), want)
	}

	testkit.Write(t, trust.CAFile, testkit.Case(t, "other.pem"))
	_, err := client.Get(t.Context(), address)
	testkit.Problem(t, err, problem.UnknownCA)
}

func TestARevocationEndsKeptConnectionsAndSessions(t *testing.T) {
	root, trust := newCA(t)
	middle := testkit.Issue(t, pki.CA("Middle"), root)
	leaf := testkit.Issue(t, pki.Leaf("server"), middle)
	address := testkit.Serve(t, testkit.Answer(200, ""), testkit.ServerTLS(leaf, middle))
	future := time.Now().Add(time.Hour)

	for _, connection := range []string{"keep-alive", "close"} {
		trust.CRLFile = file(t, testkit.CRL(t, middle, future))
		client := newClient(t, trust)
		req := Request{URL: address, Header: http.Header{"Connection": {connection}}}
		_, err := client.Do(t.Context(), req)
		testkit.Check(t, err)

		testkit.Write(t, trust.CRLFile, testkit.CRL(t, middle, future, leaf))
		_, err = client.Do(t.Context(), req)
		testkit.Problem(t, err, problem.Revoked)
	}
}

func TestOnlyTLSNeedsTrust(t *testing.T) {
	client := newClient(t, tlspolicy.Options{CAFile: "/nonexistent/ca.pem"})
	client.opts.Network = &script{statuses: []int{200}}

	_, err := client.Get(t.Context(), "http://heat.test")
	testkit.Check(t, err)
	_, err = client.Get(t.Context(), "https://heat.test")
	testkit.Problem(t, err, problem.CAUnreadable)
}

func TestAnObserverSeesTheExchange(t *testing.T) {
	ca, trust := newCA(t)
	address := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(3*time.Hour).UTC().Format(http.TimeFormat))
	}), serverOf(t, ca))

	var seen Exchange
	ctx := WithObserver(t.Context(), func(e Exchange) { seen = e })
	reply, err := newClient(t, trust).Do(ctx, Request{URL: address + query})
	testkit.Check(t, err)

	testkit.Equal(t, "origin", seen.Origin, address)
	testkit.Equal(t, "address", "https://"+seen.Address, address)
	testkit.Equal(t, "proxy", seen.Proxy, "")
	testkit.Equal(t, "verified by", seen.TLS.VerifiedChains[0][1].Equal(seen.Policy.Trust.Anchors[0].Certificate), true)
	testkit.Equal(t, "has a date", seen.HasDate, true)
	testkit.Equal(t, "skew", seen.Skew.Round(time.Hour), 3*time.Hour)

	skew, _ := reply.Skew()
	testkit.Equal(t, "the reply's skew", skew.Round(time.Hour), 3*time.Hour)
}

func TestAnUpgraderKnowsWhenItsTrustIsGone(t *testing.T) {
	ca, trust := newCA(t)
	address := testkit.Serve(t, http.HandlerFunc(redirectToItself), serverOf(t, ca))
	socket, err := url.Parse(strings.Replace(address, "https", "wss", 1))
	testkit.Check(t, err)

	client := newClient(t, trust)
	upgrader, trusted, err := client.Upgrader(t.Context(), socket)
	testkit.Check(t, err)
	response, err := upgrader.Get(address)
	testkit.Check(t, err)
	response.Body.Close()
	testkit.Equal(t, "status, with the redirect not followed", response.StatusCode, http.StatusFound)
	testkit.Equal(t, "trusted", trusted(t.Context()), true)

	testkit.Write(t, trust.CAFile, testkit.Case(t, "other.pem"))
	testkit.Equal(t, "trusted under another CA", trusted(t.Context()), false)
	upgrader, trusted, err = client.Upgrader(t.Context(), socket)
	testkit.Check(t, err)
	_, err = upgrader.Get(address) //nolint:bodyclose // it fails
	testkit.Problem(t, err, problem.UnknownCA)

	testkit.Write(t, trust.CAFile, "")
	testkit.Equal(t, "trusted under no CA", trusted(t.Context()), false)
	_, _, err = client.Upgrader(t.Context(), socket)
	testkit.Problem(t, err, problem.CAUnreadable)
}

func TestAnUpgraderHasTheSystemsCAsFromTheStart(t *testing.T) {
	public, system := newCA(t)
	_, own := newCA(t)
	server := testkit.Serve(t, testkit.Answer(http.StatusOK, ""), serverOf(t, public))

	for socket, variables := range map[string]string{
		strings.Replace(server, "https", "wss", 1): "",
		"ws://zaqar.test":                          " http_proxy=" + server,
	} {
		getenv := environment("SSL_CERT_FILE=" + system.CAFile + variables)
		client := newClient(t, tlspolicy.Options{
			Loaders:      []string{"system"},
			ExtraCAFiles: []string{own.CAFile},
			Getenv:       getenv,
			DeferSystem:  true,
		})
		client.opts.Getenv = getenv

		target, err := url.Parse(socket)
		testkit.Check(t, err)
		upgrader, _, err := client.Upgrader(t.Context(), target)
		testkit.Check(t, err)

		response, err := upgrader.Get(strings.Replace(socket, "ws", "http", 1))
		testkit.Check(t, err)
		response.Body.Close()
	}
}
