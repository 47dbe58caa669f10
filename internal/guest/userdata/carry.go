package userdata

import (
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// roomyText is the most embedded text that surely fits. Nova takes 65,535 bytes of base64, of which
// Heat's own parts use some.
const roomyText = 32 << 10

// CertificatesToEmbed returns the certificates in the file called name, unless it is unfit for user_data.
func CertificatesToEmbed(name string, data []byte) ([]*x509.Certificate, error) {
	keys, err := certfile.Keys(data)
	if len(keys) > 0 || err != nil || strings.Contains(string(textfile.Decode(data)), "PRIVATE KEY") {
		return nil, problem.New(problem.SettingsInvalid,
			"%s holds a private key, and any process in a guest can read user_data", name).
			WithFix("give the certificate alone: openssl x509 -in %s", name)
	}

	certs, skipped := certfile.Parse(data)
	if len(skipped) > 0 {
		return nil, fmt.Errorf("%s: %w", name, skipped[0])
	}
	if len(certs) == 0 {
		return nil, errors.New(name + " holds no certificate")
	}

	return certs, nil
}

// EmbedWarnings says why text, which Embed made of certs, may not do its job.
func EmbedWarnings(certs []*x509.Certificate, text string) []string {
	var warnings []string
	for _, cert := range certs {
		switch {
		case !cert.IsCA && !certfile.SelfSigned(cert):
			warnings = append(warnings, fmt.Sprintf("%q is not a CA; its issuer is %q", cert.Subject, cert.Issuer))
		case time.Now().After(cert.NotAfter):
			warnings = append(warnings, fmt.Sprintf("%q has expired", cert.Subject))
		}
	}

	if len(text) > roomyText {
		warnings = append(warnings, "this may be too large for user_data; embed only the cloud's own CA")
	}

	return warnings
}
