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

// loadClient finds the client certificate. A configured one must work. A conventional one that
// does not is only a warning, since the server may not want it.
func (s *Store) loadClient(p *Policy) error {
	certPath, keyPath := s.opts.CertFile, cmp.Or(s.opts.KeyFile, s.opts.CertFile)
	configured := certPath != ""
	if !configured && s.opts.ClientDir == "" {
		p.clientFrom = "none is sent with this request"
		return nil
	} else if !configured {
		certPath, keyPath = filepath.Join(s.opts.ClientDir, "client.crt"), filepath.Join(s.opts.ClientDir, "client.key")
	}
	p.inputs = append(append(p.inputs, certPath, keyPath), s.opts.UserData.Paths()...)

	certData, keyData, from, err := s.readPair(certPath, keyPath)
	if !configured && textfile.IsAbsent(err) {
		p.clientFrom = fmt.Sprintf("there is none at %s, on disk or in user_data", certPath)
		return nil
	}
	if err == nil {
		p.client, err = ParsePair(certData, keyData)
	}
	if err != nil {
		unusable := problem.New(problem.ClientCertUnusable, "the client certificate %s with the key %s cannot be used: %w", from, keyPath, err)
		if errors.Is(err, certfile.ErrEncrypted) {
			unusable.Fix = "nobody can type a passphrase here; remove it with `openssl pkey -in " + keyPath + "`"
		}
		if configured {
			return unusable
		}
		p.warn(unusable)
		p.clientFrom = unusable.Error()
		return nil
	}
	p.clientFrom = from
	if expiry := p.client.Leaf.NotAfter; time.Now().After(expiry) {
		p.warn(problem.New(problem.ClientCertUnusable, "the client certificate %s expired on %s", from, day(expiry)))
	}
	if info, err := os.Stat(keyPath); err == nil && info.Mode().Perm()&0o044 != 0 {
		p.warn(problem.New(problem.UnsafeMode, "the client key %s is readable by others (mode %04o)", keyPath, info.Mode().Perm()).
			WithFix("chmod 600 %s", keyPath))
	}
	return nil
}

// readPair reads both files from disk or, failing that, as user_data would write them. The key
// may be in the certificate's file.
func (s *Store) readPair(certPath, keyPath string) (cert, key []byte, from string, err error) {
	if cert, err = textfile.Read(certPath, certfile.MaxSize); err == nil {
		if key, err = textfile.Read(keyPath, certfile.MaxSize); !textfile.IsAbsent(err) {
			return cert, key, certPath, err
		}
	} else if !textfile.IsAbsent(err) {
		return nil, nil, certPath, err
	}
	copies, _ := s.opts.UserData.Read() // the user_data loader reports what is wrong with them
	if content, err := userdata.Parse(s.userData); err == nil {
		copies = append(copies, userdata.Copy{Place: "[tls] user_data_url", Content: content})
	}
	from = certPath
	for _, c := range copies {
		if data := c.File(certPath); cert == nil && data != nil {
			cert, from = data, certPath+" in the user_data of "+c.Place
		}
		if key == nil {
			key = c.File(keyPath)
		}
	}
	if cert == nil {
		return nil, nil, from, fs.ErrNotExist
	}
	if key == nil {
		if key, err = textfile.Read(keyPath, certfile.MaxSize); err != nil {
			key = cert
		}
	}
	return cert, key, from, nil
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
		if i := slices.IndexFunc(certs, func(cert *x509.Certificate) bool { return certfile.Matches(key, cert) }); i >= 0 {
			pair := tls.Certificate{Certificate: [][]byte{certs[i].Raw}, PrivateKey: key, Leaf: certs[i]}
			for _, link := range slices.Delete(certs, i, i+1) {
				pair.Certificate = append(pair.Certificate, link.Raw)
			}
			return pair, nil
		}
	}
	return tls.Certificate{}, errors.New("the private key does not match the certificate")
}
