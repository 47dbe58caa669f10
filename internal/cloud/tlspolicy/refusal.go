package tlspolicy

import (
	"bytes"
	"cmp"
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

// maxNamesShown keeps a certificate for hundreds of names from filling the log.
const maxNamesShown = 10

// A Refusal is a server's certificate that was not accepted.
type Refusal struct {
	Offered  []*x509.Certificate
	Searched []trust.Origin
	Cause    string
}

func (r *Refusal) Error() string {
	leaf := r.Offered[0]
	return fmt.Sprintf("refused the certificate %q, issued by %q: %s", leaf.Subject, leaf.Issuer, r.Cause)
}

// A reason says why a certificate was refused, and what to do about it.
type reason struct {
	code  problem.Code
	cause string
	fix   string
	// brief stands for a cause that is long.
	brief string
}

func (p Peer) explainRefusal(failed *tls.CertificateVerificationError) error {
	offered := failed.UnverifiedCertificates
	why := p.whyRefused(offered, failed.Err)

	refusal := &Refusal{Offered: offered, Searched: p.policy.Trust.Searched, Cause: why.cause}
	return &problem.Error{Code: why.code, Err: refusal, Fix: why.fix, Brief: cmp.Or(why.brief, why.cause)}
}

func (p Peer) whyRefused(offered []*x509.Certificate, err error) reason {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return p.whyWrongName(offered[0])
	}

	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	if invalid.Cert != nil && invalid.Reason == x509.Expired {
		return whyOutOfDate(invalid.Cert)
	}

	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); !ok {
		return reason{
			code:  problem.HandshakeFailed,
			cause: err.Error(),
			fix:   "reissue the certificate that breaks this rule",
		}
	}

	// crypto/x509 reports a signature that it will not check as an unknown authority.
	if i := slices.IndexFunc(offered, isWeaklySigned); i >= 0 {
		return reason{
			code: problem.WeakSignature,
			cause: fmt.Sprintf("%q is signed with %s, and SHA-1 and MD5 signatures can be forged",
				offered[i].Subject, offered[i].SignatureAlgorithm),
			fix: "reissue that certificate with SHA-256",
		}
	}

	cause, fix := p.whyUnknown(offered)
	if skipped := p.policy.Trust.Warnings; len(skipped) > 0 {
		cause += fmt.Sprintf("; the CA may be in what was skipped (%v)", skipped[0])
	}
	return reason{
		code:  problem.UnknownCA,
		cause: "unknown authority: " + cause + "; " + p.policy.describeSearch(),
		fix:   fix,
		brief: fmt.Sprintf("the CA %q is not trusted", offered[len(offered)-1].Issuer),
	}
}

// isWeaklySigned passes over a root, whose own signature is never checked.
func isWeaklySigned(cert *x509.Certificate) bool {
	if bytes.Equal(cert.RawSubject, cert.RawIssuer) {
		return false
	}

	algorithm := cert.SignatureAlgorithm.String()
	return strings.Contains(algorithm, "SHA1") || strings.HasPrefix(algorithm, "MD")
}

func whyOutOfDate(cert *x509.Certificate) reason {
	now := time.Now()
	clock := "this guest's clock says " + moment(now)

	if now.Before(cert.NotBefore) {
		starts := moment(cert.NotBefore)
		return reason{
			code:  problem.NotYetValid,
			cause: fmt.Sprintf("%q is not yet valid: it starts at %s, and %s", cert.Subject, starts, clock),
			fix:   "set the guest's clock if it is wrong",
		}
	}

	return reason{
		code:  problem.Expired,
		cause: fmt.Sprintf("%q expired at %s, and %s", cert.Subject, moment(cert.NotAfter), clock),
		fix:   "renew that certificate, or set the guest's clock if it is wrong",
	}
}

func (p Peer) whyWrongName(leaf *x509.Certificate) reason {
	if commonNameMatches(leaf, p.name) {
		return reason{
			code:  problem.NoSAN,
			cause: fmt.Sprintf("it has %s only as its common name, and no subject alternative name (SAN)", p.name),
			fix:   "reissue it with a SAN, or set [tls] allow_common_name = true",
		}
	}

	if net.ParseIP(p.name) != nil && slices.Contains(leaf.DNSNames, p.name) {
		return reason{
			code:  problem.WrongName,
			cause: fmt.Sprintf("it lists the IP address %s as a DNS name", p.name),
			fix:   "reissue it with the subject alternative name IP:" + p.name,
		}
	}

	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	names = names[:min(len(names), maxNamesShown)]

	return reason{
		code:  problem.WrongName,
		cause: fmt.Sprintf("it is valid for the names %q, not for %s", names, p.name),
		fix:   p.advice().wrongName,
	}
}

// whyUnknown says how near the search came to a CA for offered.
func (p Peer) whyUnknown(offered []*x509.Certificate) (cause, fix string) {
	for _, ignored := range p.policy.Trust.Ignored {
		roots := trust.Result{Anchors: []trust.Anchor{ignored}}.Pool()
		if _, err := verify(offered[0], offered[1:], roots, ""); err != nil {
			continue
		}

		cause = fmt.Sprintf("%q in the user_data of %s would have verified it, but is not declared as trust, "+
			"so it belongs to the workload", ignored.Certificate.Subject, ignored.Origin.Path)
		fix = "declare it under ca_certs in cloud-config (see `os-collect-config trust embed`), " +
			"without its private key"
		return cause, fix
	}

	top := offered[len(offered)-1]
	for _, anchor := range p.policy.Trust.Anchors {
		ca := anchor.Certificate
		if !bytes.Equal(ca.RawSubject, top.RawIssuer) {
			continue
		}

		fault := "has that name but another key"
		if hasSigned(ca, top) {
			fault = "signed it but is not marked as a CA that may sign certificates"
		}
		return fmt.Sprintf("the trusted certificate from %s %s", anchor.Origin, fault), p.howToAddCA()
	}

	if certfile.SelfSigned(top) {
		return fmt.Sprintf("the self-signed %q is not trusted", top.Subject), p.howToAddCA()
	}

	cause = fmt.Sprintf("the issuer %q is missing, neither trusted here nor sent by the server", top.Issuer)
	fix = p.howToAddCA() + "; if that issuer is an intermediate CA, make the server send it"
	return cause, fix
}

// hasSigned reports whether ca's key signed cert, whether or not ca may sign certificates.
func hasSigned(ca, cert *x509.Certificate) bool {
	return ca.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

func (p Peer) howToAddCA() string {
	ca := p.advice().ca
	if p.policy.exclusive {
		return "add " + ca + " to the configured file, or unset that setting so that the CA is discovered"
	}
	return "put " + ca + " in /etc/os-collect-config/certs, " +
		"send it in user_data (see `os-collect-config trust embed`), or set [tls] ca_file"
}

// describeSearch lists the places that were searched for CAs, and names each loader once.
func (p *Policy) describeSearch() string {
	if len(p.Trust.Searched) == 0 {
		return "[tls] trust leaves nowhere to look"
	}

	text := "looked in"
	lastLoader := ""
	for _, place := range p.Trust.Searched {
		switch lastLoader {
		case place.Loader:
			text += ", " + place.Path
		case "":
			text += " " + place.String()
		default:
			text += "; " + place.String()
		}
		lastLoader = place.Loader
	}

	if p.exclusive {
		text += " (only, since a configured CA is exclusive)"
	}
	return text
}

func day(t time.Time) string    { return t.UTC().Format(time.DateOnly) }
func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }
