package tlspolicy

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// maxCRLSize is larger than the limit for certificates, since a busy CA's list can be.
const maxCRLSize = 4 * certfile.MaxSize

// A crl is one revocation list.
type crl struct {
	path   string
	der    []byte
	list   *pkix.CertificateList
	issuer string
	// wasOutdated says that it was so when it was loaded, and the policy warns of it.
	wasOutdated bool
}

// parseCRL uses the deprecated parser because its successor refuses version 1 lists, which
// `openssl ca -gencrl` writes unless it is given a crlnumber file.
func parseCRL(path string, der []byte) (crl, error) {
	list, err := x509.ParseDERCRL(der) //nolint:staticcheck // as above
	if err != nil {
		return crl{}, fmt.Errorf("%s holds a damaged revocation list", path)
	}

	c := crl{path: path, der: der, list: list, issuer: list.TBSCertList.Issuer.String()}
	c.wasOutdated = c.isOutdated()
	return c, nil
}

func (c crl) isOutdated() bool {
	next := c.list.TBSCertList.NextUpdate
	return !next.IsZero() && time.Now().After(next)
}

// hasNewlyOutdatedCRL reports whether a list has passed its date since it was loaded.
func (p *Policy) hasNewlyOutdatedCRL() bool {
	return slices.ContainsFunc(p.crls, func(c crl) bool { return !c.wasOutdated && c.isOutdated() })
}

func (p *Policy) loadCRLs() error {
	if p.opts.CRLFile == "" {
		return nil
	}

	lists, inputs, err := readCRLs("", p.opts.CRLFile)
	if err != nil {
		return err
	}
	p.crls = lists
	p.inputs = append(p.inputs, inputs...)

	for _, c := range lists {
		if c.wasOutdated {
			since := day(c.list.TBSCertList.NextUpdate)
			p.warn(problem.New(problem.CRLUnusable,
				"the revocation list %s is outdated since %s; it still applies", c.path, since).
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

// readCRLs returns the lists in the file or folder top, and the paths that it looked at.
func readCRLs(root textfile.Root, top string) (lists []crl, inputs []string, err error) {
	var firstErr error
	certfile.Walk(root, top, func(entry certfile.Entry) bool {
		found, err := readCRLEntry(root, entry)
		lists = append(lists, found...)
		inputs = append(inputs, entry.Path)
		firstErr = cmp.Or(firstErr, err)
		return true
	})

	if firstErr == nil && len(lists) == 0 {
		firstErr = fmt.Errorf("%s holds no revocation list", top)
	}
	if firstErr != nil {
		return nil, nil, problem.New(problem.CRLUnusable,
			"cannot read [tls] crl_file, so no server is trusted: %w", firstErr).
			WithFix("put the CA's revocation list at %s, as PEM or DER", top)
	}
	return lists, inputs, nil
}

func readCRLEntry(root textfile.Root, entry certfile.Entry) ([]crl, error) {
	if entry.Err != nil {
		return nil, entry.Err
	}
	if entry.Info.IsDir() {
		return nil, nil
	}

	data, err := textfile.Read(root.Resolve(entry.Path), maxCRLSize)
	if err != nil {
		return nil, err
	}
	if err := textfile.CheckMark(data); err != nil {
		return nil, fmt.Errorf("%s: %w", entry.Path, err)
	}

	var lists []crl
	for _, der := range findCRLs(entry.Path, data) {
		list, err := parseCRL(entry.Path, der)
		if err != nil {
			return nil, err
		}
		lists = append(lists, list)
	}
	return lists, nil
}

// findCRLs returns the parts of a file that are meant as revocation lists. It passes over a README
// or a certificate, but not over a list that is damaged.
func findCRLs(path string, data []byte) [][]byte {
	var ders [][]byte
	for _, block := range certfile.Blocks(data) {
		if block.Type == "X509 CRL" {
			ders = append(ders, block.Bytes)
		}
	}
	if len(ders) > 0 {
		return ders
	}

	if certs, _ := certfile.Parse(data); len(certs) > 0 {
		return nil
	}

	// DER begins with the tag of a sequence, which is also the digit 0, and a length that is no text.
	looksLikeDER := len(data) > 1 && data[0] == 0x30 && data[1] >= 0x80
	if looksLikeDER || strings.HasSuffix(path, ".crl") {
		return [][]byte{data}
	}
	return nil
}
