package diagnose

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

const (
	// expiryNotice is how long before its end a CA is worth a warning: images are used for months.
	expiryNotice = 90 * 24 * time.Hour

	conventionalCert = tlspolicy.ConventionalClientDir + "/client.crt"
	conventionalKey  = tlspolicy.ConventionalClientDir + "/client.key"
)

func (im Image) checkTrust(p *part) {
	for _, file := range im.CAFiles {
		im.checkConfiguredCA(p, file)
	}

	for _, dir := range im.CADirs {
		// /etc/ssl/certs belongs to the distribution, and some of its CAs are always about to expire.
		if dir != "/etc/ssl/certs" {
			search := &caSearch{part: p, image: im, top: dir}
			certfile.Walk(im.Root, dir, search.visit)
		}
	}

	if im.CRLFile != "" {
		p.fail(tlspolicy.CheckCRLs(im.Root, im.CRLFile))
	}

	if im.CertFile != "" {
		im.checkConfiguredClient(p)
	} else {
		im.checkConventionalClient(p)
	}
}

func (im Image) checkConfiguredCA(p *part, file string) {
	if !im.has(file) {
		p.fail(problem.New(problem.CAUnreadable, "the configured CA %s is not in the image", file).
			WithFix("put the CA there, or unset the setting so that the CA is discovered"))

		return
	}

	search := &caSearch{part: p, image: im, top: file, configured: true}
	certfile.Walk(im.Root, file, search.visit)

	if search.usable == 0 {
		p.fail(problem.New(problem.CAUnreadable, "the configured CA %s holds no usable certificate", file).
			WithFix("put the cloud's current CA there, as PEM, DER or PKCS#7"))
	}
}

// A caSearch warns of what is wrong at and below top.
type caSearch struct {
	*part
	image      Image
	top        string
	configured bool
	// usable counts the certificates that are in date.
	usable int
}

// visit reports whether to look below entry.
func (s *caSearch) visit(entry certfile.Entry) bool {
	var data []byte
	err := entry.Err
	if err == nil && !entry.Info.IsDir() {
		data, err = s.image.readCertFile(entry.Path)
	}

	switch {
	case entry.Path == s.top && textfile.IsAbsent(err):
		return false

	case err != nil:
		s.skip(entry.Path, err)

		return false

	case !s.configured && textfile.WorldWritable(entry.Info):
		s.warn(problem.New(problem.UnsafeMode, "%s is world-writable, so it is not trusted", entry.Path).
			WithFix("chmod o-w %s", entry.Path))

		return false
	}

	s.checkFile(entry.Path, data)

	return true
}

func (s *caSearch) checkFile(file string, data []byte) {
	certs, skipped := certfile.Parse(data)
	if len(certs)+len(skipped) == 0 && file != s.top && looksLikeCA(file, data) {
		s.skip(file, errors.New("it holds no certificate"))
	}

	for _, err := range skipped {
		s.skip(file, err)
	}
	for _, cert := range certs {
		s.checkExpiry(file, cert)
	}
}

func looksLikeCA(file string, data []byte) bool {
	extensions := []string{".pem", ".crt", ".cer", ".der"}

	return slices.Contains(extensions, path.Ext(file)) && len(bytes.TrimSpace(data)) > 0
}

func (s *caSearch) skip(file string, why error) {
	s.warn(problem.New(problem.CASkipped, "%s: %w", file, why))
}

func (s *caSearch) checkExpiry(file string, cert *x509.Certificate) {
	left := time.Until(cert.NotAfter)
	verb := "expired"
	if left > 0 {
		verb = "expires"
		s.usable++
	}

	if left < expiryNotice {
		s.warn(problem.New(problem.CAExpiring, "%q in %s %s on %s", cert.Subject, file, verb, lastDayOf(cert)).
			WithFix("add its successor beside it"))
	}
}

func lastDayOf(cert *x509.Certificate) string { return cert.NotAfter.UTC().Format(time.DateOnly) }

func (im Image) checkConfiguredClient(p *part) {
	found, err := im.loadClient(im.CertFile, cmp.Or(im.KeyFile, im.CertFile))
	if !found {
		p.warn(problem.New(problem.ClientCertUnusable,
			"the client certificate %s is not in the image, so user_data must write it", im.CertFile))
	}

	p.fail(err)
}

func (im Image) checkConventionalClient(p *part) {
	_, err := im.loadClient(conventionalCert, conventionalKey) // most images have none

	p.warn(err)
}

// loadClient reports whether there is a client certificate, and why it cannot be used if there is.
func (im Image) loadClient(certPath, keyPath string) (found bool, err error) {
	cert, err := im.readCertFile(certPath)
	if textfile.IsAbsent(err) {
		return false, nil
	}
	if err != nil {
		return true, unusableClient(certPath, err)
	}

	key, err := im.readCertFile(keyPath)
	if err != nil {
		key = cert // one file may hold both
	}

	if _, err := tlspolicy.ParsePair(cert, key); err != nil {
		return true, unusableClient(certPath, err)
	}

	return true, nil
}

func unusableClient(certPath string, why error) error {
	return problem.New(problem.ClientCertUnusable, "the client certificate %s cannot be used: %w", certPath, why)
}

func (im Image) readCertFile(file string) ([]byte, error) {
	return textfile.Read(im.Root.Resolve(file), certfile.MaxSize)
}
