package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// expiryNotice is how long before its end a CA is worth a warning: images are used for months.
const expiryNotice = 90 * 24 * time.Hour

func (im Image) checkTrust(fs *Findings, subject string) {
	for _, file := range im.CAFiles {
		if _, err := im.Root.Stat(file); err != nil {
			fs.Add(subject, Error, problem.New(problem.CAUnreadable, "the configured CA %s is not in the image", file).
				WithFix("put the CA there, or unset the setting so that the CA is discovered"))
		} else if im.checkCAs(fs, subject, file, true) == 0 {
			fs.Add(subject, Error, problem.New(problem.CAUnreadable, "the configured CA %s holds no usable certificate", file).
				WithFix("put the cloud's current CA there, as PEM, DER or PKCS#7"))
		}
	}
	for _, dir := range im.CADirs {
		// That one is the distribution's, and some of its CAs are always near their end.
		if dir != "/etc/ssl/certs" {
			im.checkCAs(fs, subject, dir, false)
		}
	}
	if im.CRLFile != "" {
		fs.Add(subject, Error, tlspolicy.CheckCRLs(im.Root, im.CRLFile))
	}
	im.checkClient(fs, subject)
}

// checkCAs warns of what is wrong at and below top, and counts the certificates that are in date.
func (im Image) checkCAs(fs *Findings, subject, top string, configured bool) (usable int) {
	skip := func(file string, why error) {
		fs.Add(subject, Warning, problem.New(problem.CASkipped, "%s: %w", file, why))
	}
	certfile.Walk(im.Root, top, func(e certfile.Entry) bool {
		var data []byte
		if e.Err == nil && !e.Info.IsDir() {
			data, e.Err = textfile.Read(im.Root.Resolve(e.Path), certfile.MaxSize)
		}
		switch {
		case e.Path == top && textfile.IsAbsent(e.Err):
			return false
		case e.Err != nil:
			skip(e.Path, e.Err)
			return false
		case !configured && textfile.WorldWritable(e.Info):
			fs.Add(subject, Warning, problem.New(problem.UnsafeMode, "%s is world-writable, so it is not trusted", e.Path).WithFix("chmod o-w %s", e.Path))
			return false
		}
		certs, skipped := certfile.Parse(data)
		looksLikeCA := slices.Contains([]string{".pem", ".crt", ".cer", ".der"}, path.Ext(e.Path)) && strings.TrimSpace(string(data)) != ""
		if len(certs)+len(skipped) == 0 && looksLikeCA && e.Path != top {
			skip(e.Path, fmt.Errorf("it holds no certificate"))
		}
		for _, err := range skipped {
			skip(e.Path, err)
		}
		for _, cert := range certs {
			left, verb := time.Until(cert.NotAfter), "expired"
			if left > 0 {
				usable, verb = usable+1, "expires"
			}
			if left < expiryNotice {
				fs.Add(subject, Warning, problem.New(problem.CAExpiring, "%q in %s %s on %s", cert.Subject, e.Path, verb, cert.NotAfter.UTC().Format(time.DateOnly)).
					WithFix("add its successor beside it"))
			}
		}
		return true
	})
	return usable
}

func (im Image) checkClient(fs *Findings, subject string) {
	certPath, keyPath, level := im.CertFile, cmp.Or(im.KeyFile, im.CertFile), Error
	if certPath == "" {
		certPath, keyPath, level = tlspolicy.ConventionalClientDir+"/client.crt", tlspolicy.ConventionalClientDir+"/client.key", Warning
	}
	cert, err := textfile.Read(im.Root.Resolve(certPath), certfile.MaxSize)
	if textfile.IsAbsent(err) {
		if im.CertFile != "" {
			fs.Add(subject, Warning, problem.New(problem.ClientCertUnusable, "the client certificate %s is not in the image, so user_data must write it", certPath))
		}
		return
	}
	if err == nil {
		key, missing := textfile.Read(im.Root.Resolve(keyPath), certfile.MaxSize)
		if missing != nil {
			key = cert
		}
		_, err = tlspolicy.ParsePair(cert, key)
	}
	if err != nil {
		fs.Add(subject, level, problem.New(problem.ClientCertUnusable, "the client certificate %s cannot be used: %w", certPath, err))
	}
}
