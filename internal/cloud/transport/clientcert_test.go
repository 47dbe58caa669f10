package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

var tlsVersions = []uint16{tls.VersionTLS12, tls.VersionTLS13}

// drop ends a connection with no word from TLS.
func drop(conn net.Conn, reset bool) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok && reset {
		_ = tcp.SetLinger(0)
	}
	conn.Close()
}

// dropAfter answers some requests, each on a connection of its own, and drops all that follow.
func dropAfter(answers int32, reset bool) http.HandlerFunc {
	var requests atomic.Int32
	return func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) <= answers {
			w.Header().Set("Connection", "close")
			return
		}
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			drop(conn, reset)
		}
	}
}

func TestAnOptionalClientCertificateIsNotBlamedForADroppedConnection(t *testing.T) {
	ca, trust := newCA(t)
	tests := map[string]struct {
		answers   int32
		reset     bool
		noTickets bool
	}{
		"closed at once":           {},
		"reset at once":            {reset: true},
		"closed later":             {answers: 1},
		"reset later":              {answers: 1, reset: true},
		"closed, with no tickets":  {noTickets: true},
		"reset later, no tickets":  {answers: 1, reset: true, noTickets: true},
		"closed later, no tickets": {answers: 1, noTickets: true},
	}
	for name, test := range tests {
		for _, version := range tlsVersions {
			t.Run(name+", "+tls.VersionName(version), func(t *testing.T) {
				server := serverOf(t, ca)
				server.MaxVersion = version
				server.ClientAuth = tls.RequestClientCert
				server.SessionTicketsDisabled = test.noTickets
				address := testkit.Serve(t, dropAfter(test.answers, test.reset), server)

				client := newClient(t, trust)
				for range test.answers {
					_, err := client.Get(t.Context(), address)
					testkit.Check(t, err)
				}
				_, err := client.Get(t.Context(), address)
				testkit.Problem(t, err, problem.ConnectionFailed, "failed waiting for the reply")

				// Only here has the server given no sign of its verdict.
				if test.noTickets && version == tls.VersionTLS13 {
					testkit.Contains(t, problem.FixOf(err), "it had asked for a client certificate")
				} else {
					testkit.Lacks(t, problem.Describe(err), "certificate")
				}
			})
		}
	}
}

func TestAnEarlierRequestForACertificateIsNotBlamedForALaterAlert(t *testing.T) {
	ca, trust := newCA(t)
	asking := serverOf(t, ca)
	asking.ClientAuth = tls.RequireAnyClientCert

	// With no cipher in common, a server sends the alert that it also sends for a missing certificate.
	mismatched := serverOf(t, ca)
	mismatched.MaxVersion = tls.VersionTLS12
	mismatched.CipherSuites = []uint16{tls.TLS_ECDHE_ECDSA_WITH_RC4_128_SHA}

	var current atomic.Pointer[tls.Config]
	address := testkit.Serve(t, testkit.Answer(200, ""), &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.Load(), nil },
	})
	client := newClient(t, trust)

	current.Store(asking)
	_, err := client.Get(t.Context(), address)
	testkit.Problem(t, err, problem.ClientCertWanted)

	current.Store(mismatched)
	_, err = client.Get(t.Context(), address)
	testkit.Problem(t, err, problem.HandshakeFailed, "handshake failure")
}

func TestARefusalIsNamedThoughItsAlertIsLost(t *testing.T) {
	ca, trust := newCA(t)
	guest := testkit.Issue(t, pki.Leaf("guest"), ca)
	withGuest := trust
	withGuest.CertFile = file(t, guest.PEM()+guest.KeyPEM())

	for _, version := range tlsVersions {
		t.Run(tls.VersionName(version), func(t *testing.T) {
			server := serverOf(t, ca)
			server.MaxVersion = version
			server.ClientAuth = tls.RequestClientCert
			address := testkit.Serve(t, testkit.Answer(200, ""), &tls.Config{
				GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
					refusing := server.Clone()
					refusing.VerifyPeerCertificate = func([][]byte, [][]*x509.Certificate) error {
						drop(hello.Conn, true)
						return errors.New("refused")
					}
					return refusing, nil
				},
			})

			_, err := newClient(t, trust).Get(t.Context(), address)
			testkit.Problem(t, err, problem.ClientCertWanted, "closed the connection after asking")
			_, retryable := retry.IsRetryable(err)
			testkit.Equal(t, "retryable", retryable, true)

			_, err = newClient(t, withGuest).Get(t.Context(), address)
			testkit.Problem(t, err, problem.ClientCertRefused, `"CN=guest"`)
		})
	}
}

func TestARequiredClientCertificateIsNamed(t *testing.T) {
	ca, trust := newCA(t)
	for _, version := range tlsVersions {
		server := serverOf(t, ca)
		server.MaxVersion = version
		server.ClientAuth = tls.RequireAnyClientCert
		address := testkit.Serve(t, testkit.Answer(200, ""), server)

		// A large body is still being written when the server hangs up.
		for _, size := range []int{0, 1 << 20} {
			req := Request{Method: http.MethodPost, URL: address, Body: make([]byte, size)}
			_, err := newClient(t, trust).Do(t.Context(), req)
			testkit.Problem(t, err, problem.ClientCertWanted, "wants a client certificate")
		}
	}
}
