package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// unacknowledgedLimit ends a connection that a firewall has forgotten, however long the timeout.
const unacknowledgedLimit = 20 * time.Second

func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	// net/http goes on connecting after its request has ended, so this needs its own limit.
	ctx, cancel := context.WithTimeout(ctx, c.timeout.forAttempt(ctx))
	defer cancel()

	conn, err := c.connect(ctx, network, address)
	if err != nil {
		return nil, err
	}

	// This comes after connecting, or it would also cut short a slow connect.
	limitUnacknowledged(conn)
	return conn, nil
}

// limitUnacknowledged ignores its failures: without the option, the timeout still ends the attempt.
func limitUnacknowledged(conn net.Conn) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}

	limit := int(unacknowledgedLimit.Milliseconds())
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, limit)
	})
}

// A proxyDialer connects to an https proxy, handshake included.
type proxyDialer struct {
	client           *Client
	config           *tls.Config
	handshakeTimeout time.Duration
}

func (d proxyDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := d.client.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, d.handshakeTimeout)
	defer cancel()

	config := d.config.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address) // it has just been dialed

	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, proxyHandshakeError{error: err}
	}
	return secure, nil
}

type proxyHandshakeError struct{ error }

func (e proxyHandshakeError) Unwrap() error { return e.error }

// withoutTLS returns the http URL of the same port as an https proxy.
func withoutTLS(proxy *url.URL) *url.URL {
	port := cmp.Or(proxy.Port(), "443")
	return &url.URL{Scheme: "http", User: proxy.User, Host: net.JoinHostPort(proxy.Hostname(), port)}
}
