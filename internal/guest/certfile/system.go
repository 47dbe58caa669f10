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
	for _, choice := range systemChoices(getenv) {
		for _, path := range choice {
			if path == "" {
				continue
			}

			// One that exists but cannot be read is still the choice, so that the fault is reported.
			if _, err := os.Stat(path); textfile.IsAbsent(err) {
				absent = append(absent, path)
			} else {
				found = append(found, path)
			}
		}

		if len(found) > 0 {
			break
		}
	}

	return found, absent
}

// systemChoices returns the places in order of preference. The paths of one choice are used together.
func systemChoices(getenv func(string) string) [][]string {
	openSSL := append([]string{getenv("SSL_CERT_FILE")}, filepath.SplitList(getenv("SSL_CERT_DIR"))...)

	choices := [][]string{{getenv("REQUESTS_CA_BUNDLE")}, {getenv("CURL_CA_BUNDLE")}, openSSL}
	for _, bundle := range DistributionBundles() {
		choices = append(choices, []string{bundle})
	}

	return choices
}
