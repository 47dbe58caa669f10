package transport

import (
	"net/url"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// maxQuoted is how much of a URL or of a library's error is repeated in a message.
const maxQuoted = 200

// ParseURL parses an http or https URL. Its error shows no secret.
func ParseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || !hasHTTPScheme(u) {
		shown := redact.Shorten(redact.URL(raw), maxQuoted)
		return nil, problem.New(problem.SettingsInvalid, "%q is not an http:// or https:// URL", shown)
	}
	return u, nil
}

func hasHTTPScheme(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

// isHTTPS reports whether there is a URL, and TLS is spoken at it.
func isHTTPS(u *url.URL) bool { return u != nil && u.Scheme == "https" }

// HostHeader drops a default port, as proxies and signers do, so that what is signed is what arrives.
func HostHeader(u *url.URL) string {
	if isHTTPS(u) {
		return strings.TrimSuffix(u.Host, ":443")
	}
	return strings.TrimSuffix(u.Host, ":80")
}

// origin returns u's scheme and host, without a default port.
func origin(u *url.URL) string {
	return u.Scheme + "://" + strings.ToLower(HostHeader(u))
}

// queryValues returns what may be secret in u's query, both as sent and decoded.
func queryValues(u *url.URL) []string {
	var values []string
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, value, hasValue := strings.Cut(pair, "=")
		switch name {
		case "Action", "StackName", "LogicalResourceId", "SignatureMethod", "echo":
			continue // known to be no secret, and an error is clearer with it
		}
		if !hasValue {
			value = name
		}

		decoded, _ := url.QueryUnescape(value) // what cannot be decoded is still masked as sent
		values = append(values, value, decoded)
	}
	return values
}
