package tlspolicy

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

// ConventionalClientDir holds client.crt and client.key when no pair is configured.
const ConventionalClientDir = "/etc/os-collect-config"

// pairFiles are the files of a client certificate and its key, which may be one and the same.
type pairFiles struct {
	certPath string
	keyPath  string

	// cert and key are nil until they are found.
	cert []byte
	key  []byte
	// from says where cert was found.
	from string
}

// clientFiles returns where the client certificate should be, if one is wanted.
func (o Options) clientFiles() (files pairFiles, wanted bool) {
	switch {
	case o.CertFile != "":
		files.certPath = o.CertFile
		files.keyPath = cmp.Or(o.KeyFile, o.CertFile)
	case o.ClientDir != "":
		files.certPath = filepath.Join(o.ClientDir, "client.crt")
		files.keyPath = filepath.Join(o.ClientDir, "client.key")
	}
	return files, files.certPath != ""
}

// loadClient finds the client certificate. A configured one must work. A conventional one that
// does not is only a warning, since the server may not want it.
func (s *Store) loadClient(p *Policy) error {
	files, wanted := s.opts.clientFiles()
	if !wanted {
		p.clientFrom = "none is sent with this request"
		return nil
	}
	p.inputs = append(p.inputs, files.certPath, files.keyPath)
	p.inputs = append(p.inputs, s.opts.UserData.Watched()...)

	err := s.readPair(&files)
	if err == nil {
		p.client, err = ParsePair(files.cert, files.key)
	}

	switch {
	case err == nil:
		p.clientFrom = files.from
		p.warnAboutClient(files.keyPath)
	case s.opts.CertFile != "":
		return files.unusable(err)
	case textfile.IsAbsent(err):
		p.clientFrom = fmt.Sprintf("there is none at %s, on disk or in user_data", files.certPath)
	default:
		unusable := files.unusable(err)
		p.clientFrom = unusable.Error()
		p.warn(unusable)
	}
	return nil
}

// readPair reads both files from disk or, failing that, as user_data would write them. The key
// may be in the certificate's file.
func (s *Store) readPair(files *pairFiles) error {
	files.from = files.certPath

	err := files.readFromDisk()
	if !textfile.IsAbsent(err) {
		return err
	}

	for _, found := range s.userDataCopies() {
		files.takeMissing(found)
	}
	if files.cert == nil {
		return fs.ErrNotExist
	}
	if files.key != nil {
		return nil
	}

	// The key may be on disk although the certificate is not.
	files.key, err = textfile.Read(files.keyPath, certfile.MaxSize)
	if err != nil {
		files.key = files.cert
	}
	return nil
}

func (f *pairFiles) readFromDisk() error {
	var err error
	f.cert, err = textfile.Read(f.certPath, certfile.MaxSize)
	if err != nil {
		return err
	}

	f.key, err = textfile.Read(f.keyPath, certfile.MaxSize)
	return err
}

// takeMissing fills in what has not been found yet from one copy of user_data.
func (f *pairFiles) takeMissing(found userdata.Copy) {
	if cert := found.Files[f.certPath]; f.cert == nil && cert != nil {
		f.cert = cert
		f.from = f.certPath + " in the user_data of " + found.Place
	}
	if f.key == nil {
		f.key = found.Files[f.keyPath]
	}
}

func (f *pairFiles) unusable(cause error) error {
	err := problem.New(problem.ClientCertUnusable,
		"the client certificate %s with the key %s cannot be used: %w", f.from, f.keyPath, cause)
	if errors.Is(cause, certfile.ErrEncrypted) {
		return err.WithFix("nobody can type a passphrase here; remove it with `openssl pkey -in %s`", f.keyPath)
	}
	return err
}

// warnAboutClient notes what is wrong with a client certificate that is sent all the same.
func (p *Policy) warnAboutClient(keyPath string) {
	if expiry := p.client.Leaf.NotAfter; time.Now().After(expiry) {
		p.warn(problem.New(problem.ClientCertUnusable,
			"the client certificate %s expired on %s", p.clientFrom, day(expiry)))
	}

	const readableByOthers = 0o044
	info, err := os.Stat(keyPath)
	if err == nil && info.Mode().Perm()&readableByOthers != 0 {
		p.warn(problem.New(problem.UnsafeMode,
			"the client key %s is readable by others (mode %04o)", keyPath, info.Mode().Perm()).
			WithFix("chmod 600 %s", keyPath))
	}
}

// ParsePair returns a client certificate with its chain, which may be in any order.
func ParsePair(certData, keyData []byte) (tls.Certificate, error) {
	certs, _ := certfile.Parse(certData)
	if len(certs) == 0 {
		return tls.Certificate{}, cmp.Or(textfile.CheckMark(certData), errors.New("the file holds no certificate"))
	}
	keys, err := certfile.Keys(keyData)
	if len(keys) == 0 {
		return tls.Certificate{}, cmp.Or(err, textfile.CheckMark(keyData), errors.New("no private key was found"))
	}

	for _, key := range keys {
		i := slices.IndexFunc(certs, func(cert *x509.Certificate) bool { return certfile.Matches(key, cert) })
		if i < 0 {
			continue
		}

		// The leaf is the one that the key is for, and it must be sent first.
		leaf := certs[i]
		chain := [][]byte{leaf.Raw}
		for _, link := range slices.Delete(certs, i, i+1) {
			chain = append(chain, link.Raw)
		}
		return tls.Certificate{Certificate: chain, PrivateKey: key, Leaf: leaf}, nil
	}
	return tls.Certificate{}, errors.New("the private key does not match the certificate")
}
