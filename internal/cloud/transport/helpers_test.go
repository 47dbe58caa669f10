package transport

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// query is that of a signed URL. No error and no log may show it.
const query = "/?temp_url_sig=the-signature"

func newClient(t *testing.T, trust tlspolicy.Options) *Client {
	quiet := slog.New(slog.DiscardHandler)
	trust.Log = quiet

	client := New(Options{Trust: tlspolicy.New(trust), Timeout: time.Minute, MaxBody: 1000, Log: quiet})
	t.Cleanup(client.Close)
	return client
}

func file(t *testing.T, contents string) string {
	return testkit.Write(t, t.TempDir()+"/file", contents)
}

// newCA returns a CA, and the options that trust it alone.
func newCA(t *testing.T) (*pki.Identity, tlspolicy.Options) {
	ca := testkit.Issue(t, pki.CA("Root"), nil)
	return ca, tlspolicy.Options{CAFile: file(t, ca.PEM())}
}

func serverOf(t *testing.T, ca *pki.Identity) *tls.Config {
	return testkit.ServerTLS(testkit.Issue(t, pki.Leaf("server"), ca))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A pipeNetwork is a listener in memory. Unlike a socket, it lets virtual time pass while it waits.
type pipeNetwork struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// servePipes leads every connection of client to handler, through front unless that is nil.
func servePipes(t *testing.T, client *Client, handler http.HandlerFunc, front func(net.Conn) net.Conn) {
	network := &pipeNetwork{conns: make(chan net.Conn), closed: make(chan struct{})}
	client.connect = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		if front != nil {
			far = front(far)
		}
		network.conns <- far
		return near, nil
	}

	server := &http.Server{Handler: handler, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	go func() { _ = server.Serve(network) }()
	t.Cleanup(func() {
		client.Close()
		server.Close()
	})
}

func (n *pipeNetwork) Accept() (net.Conn, error) {
	select {
	case conn := <-n.conns:
		return conn, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

func (n *pipeNetwork) Close() error {
	n.once.Do(func() { close(n.closed) })
	return nil
}

func (n *pipeNetwork) Addr() net.Addr { return &net.TCPAddr{} }
