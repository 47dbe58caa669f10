package tlspolicy

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

type crl struct {
	path   string
	der    []byte
	list   *pkix.CertificateList
	issuer string
	warned bool // that it is outdated
}

// parseCRL uses the deprecated parser because its successor refuses version 1 lists, which
// `openssl ca -gencrl` writes unless it is given a crlnumber file.
func parseCRL(path string, der []byte) (crl, error) {
	list, err := x509.ParseDERCRL(der) //nolint:staticcheck // as above
	if err != nil {
		return crl{}, fmt.Errorf("%s holds a damaged revocation list", path)
	}
	return crl{path: path, der: der, list: list, issuer: list.TBSCertList.Issuer.String()}, nil
}

func (c crl) isOutdated() bool {
	next := c.list.TBSCertList.NextUpdate
	return !next.IsZero() && time.Now().After(next)
}

// outdated reports whether a list has passed its date since it was loaded.
func (p *Policy) outdated() bool {
	return slices.ContainsFunc(p.crls, func(c crl) bool { return !c.warned && c.isOutdated() })
}

func (p *Policy) loadCRLs() (err error) {
	if p.opts.CRLFile == "" {
		return nil
	}
	var inputs []string
	if p.crls, inputs, err = readCRLs("", p.opts.CRLFile); err != nil {
		return err
	}
	p.inputs = append(p.inputs, inputs...)
	for i, c := range p.crls {
		if p.crls[i].warned = c.isOutdated(); p.crls[i].warned {
			p.warn(problem.New(problem.CRLUnusable, "the revocation list %s is outdated since %s; it still applies", c.path, day(c.list.TBSCertList.NextUpdate)).
				WithFix("install the CA's current list"))
		}
	}
	return nil
}

// CheckCRLs returns what would stop the revocation lists at path from loading.
func CheckCRLs(root textfile.Root, path string) error {
	_, _, err := readCRLs(root, path)
	return err
}

func readCRLs(root textfile.Root, top string) (lists []crl, inputs []string, err error) {
	certfile.Walk(root, top, func(e certfile.Entry) bool {
		inputs = append(inputs, e.Path)
		if e.Err == nil && !e.Info.IsDir() {
			var found []crl
			found, e.Err = readCRLFile(root, e.Path)
			lists = append(lists, found...)
		}
		if err == nil {
			err = e.Err
		}
		return true
	})
	if err == nil && len(lists) == 0 {
		err = fmt.Errorf("%s holds no revocation list", top)
	}
	if err != nil {
		return nil, nil, problem.New(problem.CRLUnusable, "cannot read [tls] crl_file, so no server is trusted: %w", err).
			WithFix("put the CA's revocation list at %s, as PEM or DER", top)
	}
	return lists, inputs, nil
}

// readCRLFile passes over a README or a certificate, but not over a list that is damaged.
func readCRLFile(root textfile.Root, path string) (lists []crl, err error) {
	data, err := textfile.Read(root.Resolve(path), 4*certfile.MaxSize)
	if err != nil {
		return nil, err
	}
	if err := textfile.CheckMark(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var ders [][]byte
	for _, block := range certfile.Blocks(data) {
		if block.Type == "X509 CRL" {
			ders = append(ders, block.Bytes)
		}
	}
	certs, _ := certfile.Parse(data)
	looksBinary := len(data) > 1 && data[0] == 0x30 && data[1] >= 0x80
	if len(ders)+len(certs) == 0 && (looksBinary || strings.HasSuffix(path, ".crl")) {
		ders = append(ders, data)
	}
	for _, der := range ders {
		list, err := parseCRL(path, der)
		if err != nil {
			return nil, err
		}
		lists = append(lists, list)
	}
	return lists, nil
}

// checkRevocation applies the lists to every certificate of every chain. An issuer with no list
// revokes nothing.
func (p *Policy) checkRevocation(chains [][]*x509.Certificate) error {
	if len(p.crls) == 0 {
		return nil
	}
	offered := slices.Concat(chains...)
	known := slices.Clone(offered)
	for _, anchor := range p.Trust.Anchors {
		known = append(known, anchor.Certificate)
	}
	for _, cert := range offered {
		issuer := distinguishedName(cert.RawIssuer)
		for _, c := range p.crls {
			if c.issuer != issuer {
				continue
			}
			if err := c.check(cert, known); err != nil {
				return err
			}
		}
	}
	return nil
}

// check applies c, which bears the name of cert's issuer. During a rotation two CAs can share it.
func (c crl) check(cert *x509.Certificate, known []*x509.Certificate) error {
	var named, genuine, applies bool
	for _, ca := range known {
		if !bytes.Equal(ca.RawSubject, cert.RawIssuer) {
			continue
		}
		named = true
		if ca.CheckCRLSignature(c.list) == nil { //nolint:staticcheck // see parseCRL
			genuine = true
			applies = applies || ca.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
		}
	}
	if named && !genuine {
		return problem.New(problem.CRLUnusable, "the revocation list %s is forged or damaged: %q did not sign it", c.path, c.issuer).
			WithFix("install that CA's own list")
	}
	// Where the issuer is above our anchor its signature cannot be checked; obeying the list is safe.
	if named && !applies {
		return nil
	}
	for _, entry := range c.list.TBSCertList.RevokedCertificates {
		if entry.SerialNumber.Cmp(cert.SerialNumber) == 0 {
			return problem.New(problem.Revoked, "the certificate %q (serial %x) was revoked by %q on %s, according to %s",
				cert.Subject, cert.SerialNumber, c.issuer, day(entry.RevocationTime), c.path).
				WithFix("the server needs a new certificate")
		}
	}
	return nil
}

func distinguishedName(der []byte) string {
	var name pkix.RDNSequence
	_, _ = asn1.Unmarshal(der, &name) // crypto/x509 has already parsed it
	return name.String()
}
