package tlspolicy

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// A Refusal is a server's certificate that was not accepted.
type Refusal struct {
	Offered  []*x509.Certificate
	Searched []trust.Origin
	Cause    string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("refused the certificate %q, issued by %q: %s", r.Offered[0].Subject, r.Offered[0].Issuer, r.Cause)
}

// Explain returns the cause and the fix of a TLS failure with host, or nil if err is not one.
// asked says whether the server asked for a client certificate.
func (p *Policy) Explain(host string, asked bool, err error) error {
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		code, cause, fix := p.whyRefused(p.name(host), failed.UnverifiedCertificates, failed.Err)
		return &problem.Error{Code: code, Err: &Refusal{failed.UnverifiedCertificates, p.Trust.Searched, cause}, Fix: fix}
	}
	text := err.Error()
	_, alert, isAlert := strings.Cut(text, "remote error: tls: ")
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case notTLS:
		return problem.New(problem.PlainPort, "the server does not speak TLS on this port: it looks like plain HTTP").
			WithFix("use the endpoint's TLS port, or http:// if it has none")
	case strings.Contains(text, "protocol version"):
		return problem.New(problem.OldProtocol, "the server offers only a protocol version older than TLS 1.2, such as TLS 1.0").
			WithFix("enable TLS 1.2 on the front end")
	case asked && isAlert:
		return p.ClientRefused(alert)
	case isAlert:
		return problem.New(problem.HandshakeFailed, "the server ended the TLS handshake: %s", alert).
			WithFix("see the front end's log; it may share no cipher or protocol version (TLS 1.2 or later) with us, or need [tls] server_name")
	case strings.Contains(text, "tls: "):
		return problem.New(problem.HandshakeFailed, "the TLS handshake failed: %w", err)
	}
	return nil
}

// ClientRefused explains a server that asked for a client certificate and then hung up.
func (p *Policy) ClientRefused(how string) error {
	if p.client.Leaf == nil {
		return problem.New(problem.ClientCertWanted, "the server wants a client certificate (%s), and %s", how, p.clientFrom).
			WithFix("set [tls] cert_file and key_file, or put client.crt and client.key in %s", ConventionalClientDir)
	}
	return problem.New(problem.ClientCertRefused, "the server refused our client certificate %q from %s: %s", p.client.Leaf.Subject, p.clientFrom, how).
		WithFix("get a current certificate from a CA that the front end trusts")
}

func (p *Policy) whyRefused(name string, offered []*x509.Certificate, err error) (code problem.Code, cause, fix string) {
	now := time.Now()
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName {
		return whyWrongName(name, offered[0])
	}
	if cert := invalid.Cert; cert != nil && invalid.Reason == x509.Expired {
		clock := fmt.Sprintf("this guest's clock says %s", moment(now))
		if now.Before(cert.NotBefore) {
			return problem.NotYetValid, fmt.Sprintf("%q is not yet valid: it starts at %s, and %s", cert.Subject, moment(cert.NotBefore), clock),
				"set the guest's clock if it is wrong"
		}
		return problem.Expired, fmt.Sprintf("%q expired at %s, and %s", cert.Subject, moment(cert.NotAfter), clock),
			"renew that certificate, or set the guest's clock if it is wrong"
	}
	if !unknown {
		return problem.HandshakeFailed, err.Error(), "reissue the certificate that breaks this rule"
	}
	for _, cert := range offered {
		if algorithm := cert.SignatureAlgorithm.String(); !bytes.Equal(cert.RawSubject, cert.RawIssuer) && (strings.Contains(algorithm, "SHA1") || strings.HasPrefix(algorithm, "MD")) {
			return problem.WeakSignature, fmt.Sprintf("%q is signed with %s, and SHA-1 and MD5 signatures can be forged", cert.Subject, algorithm),
				"reissue that certificate with SHA-256"
		}
	}
	cause, fix = p.whyUnknown(offered)
	if skipped := p.Trust.Warnings; len(skipped) > 0 {
		cause += fmt.Sprintf("; the CA may be in what was skipped (%v)", skipped[0])
	}
	return problem.UnknownCA, cause + "; " + p.searched(), fix
}

func whyWrongName(name string, leaf *x509.Certificate) (code problem.Code, cause, fix string) {
	switch {
	case commonNameMatches(leaf, name):
		return problem.NoSAN, fmt.Sprintf("it has %s only as its common name, and no subject alternative name (SAN)", name),
			"reissue it with a SAN, or set [tls] allow_common_name = true"
	case net.ParseIP(name) != nil && slices.Contains(leaf.DNSNames, name):
		return problem.WrongName, fmt.Sprintf("it lists the IP address %s as a DNS name", name),
			"reissue it with the subject alternative name IP:" + name
	}
	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	return problem.WrongName, fmt.Sprintf("it is valid for the names %q, not for %s", names[:min(len(names), 10)], name),
		"use one of its names in the URL, or set [tls] server_name to one"
}

func (p *Policy) whyUnknown(offered []*x509.Certificate) (cause, fix string) {
	top := offered[len(offered)-1]
	fix = "put the cloud's CA in /etc/os-collect-config/certs, send it in user_data (see `os-collect-config trust embed`), or set [tls] ca_file"
	if p.exclusive {
		fix = "add the cloud's CA to the configured file, or unset that setting so that the CA is discovered"
	}
	for _, ignored := range p.Trust.Ignored {
		if _, err := verify(offered, trust.Result{Anchors: []trust.Anchor{ignored}}.Pool(), ""); err == nil {
			return fmt.Sprintf("unknown authority: %q in the user_data of %s would have verified it, but is not declared as trust, so it belongs to the workload",
					ignored.Certificate.Subject, ignored.Origin.Path),
				"declare it under ca_certs in cloud-config (see `os-collect-config trust embed`), without its private key"
		}
	}
	for _, anchor := range p.Trust.Anchors {
		if ca := anchor.Certificate; bytes.Equal(ca.RawSubject, top.RawIssuer) {
			how := "has that name but another key"
			if ca.CheckSignature(top.SignatureAlgorithm, top.RawTBSCertificate, top.Signature) == nil {
				how = "signed it but is not marked as a CA that may sign certificates"
			}
			return fmt.Sprintf("unknown authority: the trusted certificate from %s %s", anchor.Origin, how), fix
		}
	}
	if certfile.SelfSigned(top) {
		return fmt.Sprintf("unknown authority: the self-signed %q is not trusted", top.Subject), fix
	}
	return fmt.Sprintf("unknown authority: the issuer %q is missing, neither trusted here nor sent by the server", top.Issuer),
		fix + "; if that issuer is an intermediate CA, make the server send it"
}

func (p *Policy) searched() string {
	if len(p.Trust.Searched) == 0 {
		return "[tls] trust leaves nowhere to look"
	}
	text, loader := "looked in", ""
	for _, place := range p.Trust.Searched {
		switch {
		case place.Loader == loader:
			text += ", " + place.Path
		case loader == "":
			text += " " + place.String()
		default:
			text += "; " + place.String()
		}
		loader = place.Loader
	}
	if p.exclusive {
		text += " (only, since a configured CA is exclusive)"
	}
	return text
}

func day(t time.Time) string    { return t.UTC().Format(time.DateOnly) }
func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }
