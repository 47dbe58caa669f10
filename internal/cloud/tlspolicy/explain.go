package tlspolicy

import (
	"crypto/tls"
	"errors"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// Explain returns the cause and the fix of a TLS failure with p, or nil if err is not one. asked
// says that p has asked for a client certificate, and has not been seen to accept our answer.
func (p Peer) Explain(err error, asked bool) error {
	if known, ok := errors.AsType[*problem.Error](err); ok && known.Code.Step() == "tls" {
		return known // from a revocation list
	}
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return p.explainRefusal(failed)
	}

	// crypto/tls has no exported type for most of its errors.
	text := err.Error()
	_, alert, isAlert := strings.Cut(text, "remote error: tls: ")
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)

	switch {
	case notTLS:
		return problem.New(problem.PlainPort, "the server does not speak TLS on this port: it looks like plain HTTP").
			WithFix("%s", p.advice().plainPort)
	case strings.Contains(text, "protocol version"):
		return problem.New(problem.OldProtocol,
			"the server offers only a protocol version older than TLS 1.2, such as TLS 1.0").
			WithFix("%s", p.advice().oldProtocol)
	case isAlert && asked && alert != "internal error": // which by definition is not about us
		return p.policy.ClientRefused(alert)
	case isAlert:
		return problem.New(problem.HandshakeFailed, "the server ended the TLS handshake: %s", alert).
			WithFix("%s", p.advice().alert)
	case strings.Contains(text, "tls: "):
		return problem.New(problem.HandshakeFailed, "the TLS handshake failed: %w", err)
	}
	return nil
}

// ClientRefused explains a server that asked for a client certificate and did not accept our
// answer. how is what it did instead.
func (p *Policy) ClientRefused(how string) error {
	if p.client.Leaf == nil {
		return problem.New(problem.ClientCertWanted,
			"the server wants a client certificate (%s), and %s", how, p.clientFrom).
			WithFix("set [tls] cert_file and key_file, or put client.crt and client.key in %s", ConventionalClientDir)
	}

	return problem.New(problem.ClientCertRefused,
		"the server refused our client certificate %q from %s: %s", p.client.Leaf.Subject, p.clientFrom, how).
		WithFix("get a current certificate from a CA that the front end trusts")
}

// advice holds the fixes that are not the same for a server and for a proxy.
type advice struct {
	plainPort   string
	oldProtocol string
	alert       string
	wrongName   string
	// ca is what to call the CA that is missing.
	ca string
}

func (p Peer) advice() advice {
	if p.isProxy {
		return advice{
			plainPort:   "write http:// in the proxy variable, or use the proxy's TLS port",
			oldProtocol: "enable TLS 1.2 on the proxy",
			alert: "see the proxy's log; it may share no cipher or protocol version (TLS 1.2 or later) with us, " +
				"or want a client certificate; [tls] cert_file is sent if the proxy lists its issuer or no CA at all",
			wrongName: "use one of its names in the proxy variable",
			ca:        "the proxy's CA",
		}
	}

	return advice{
		plainPort:   "use the endpoint's TLS port, or http:// if it has none",
		oldProtocol: "enable TLS 1.2 on the front end",
		alert: "see the front end's log; it may share no cipher or protocol version (TLS 1.2 or later) with us, " +
			"or need [tls] server_name",
		wrongName: "use one of its names in the URL, or set [tls] server_name to one",
		ca:        "the cloud's CA",
	}
}
