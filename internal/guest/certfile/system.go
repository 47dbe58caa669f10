package certfile

import (
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// DistributionBundles returns where distributions keep the bundle that their own tools generate.
func DistributionBundles() []string {
	return []string{
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	}
}

// SystemPaths returns where the system's CAs are, and the places that would come first if they existed.
func SystemPaths(getenv func(string) string) (found, absent []string) {
	choices := [][]string{
		{getenv("REQUESTS_CA_BUNDLE")},
		{getenv("CURL_CA_BUNDLE")},
		append([]string{getenv("SSL_CERT_FILE")}, filepath.SplitList(getenv("SSL_CERT_DIR"))...),
	}
	for _, bundle := range DistributionBundles() {
		choices = append(choices, []string{bundle})
	}
	for _, choice := range choices {
		for _, path := range choice {
			if _, err := os.Stat(path); !textfile.IsAbsent(err) {
				found = append(found, path)
			} else if path != "" {
				absent = append(absent, path)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found, absent
}
