package heatsim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// maxAge is how old a signature Keystone accepts. It accepts any in the future.
	maxAge = 15 * time.Minute

	algorithmV4 = "AWS4-HMAC-SHA256"
	// keptByWebOb are the characters that it leaves as they are in a path, and url.QueryEscape does not.
	keptByWebOb = "/!$&'()*+,;=:@"
)

// isAuthentic reports whether r is signed with the one key, and not too long before now.
func (h *Heat) isAuthentic(r *http.Request, now time.Time) bool {
	if r.Header.Get("Authorization") != "" {
		return isFreshV4(r, now) && h.matchesV4(r)
	}

	return isFreshV2(r, now) && h.matchesV2(r)
}

// isFreshV2 lets a signature with no Timestamp, such as the Python agent's, last for ever.
func isFreshV2(r *http.Request, now time.Time) bool {
	query := r.URL.Query()
	if !query.Has("Timestamp") {
		return true
	}

	signed, err := time.Parse(time.RFC3339, query.Get("Timestamp"))

	return err == nil && now.Sub(signed) <= maxAge
}

func (h *Heat) matchesV2(r *http.Request) bool {
	query := r.URL.Query()
	signature := query.Get("Signature")
	query.Del("Signature")

	want := mac([]byte(h.SecretKey), lines(r.Method, r.Host, webObPath(r.URL), canonicalQuery(query)))

	return query.Get("AWSAccessKeyId") == AccessKey && signature == base64.StdEncoding.EncodeToString(want)
}

// webObPath returns the path that Heat gives Keystone. The web server decodes it and WebOb escapes it
// again, so a "%3A" that was sent is signed as ":".
func webObPath(u *url.URL) string {
	path := withoutPlus(url.QueryEscape(u.Path))
	for _, kept := range keptByWebOb {
		path = strings.ReplaceAll(path, url.QueryEscape(string(kept)), string(kept))
	}

	return path
}

func isFreshV4(r *http.Request, now time.Time) bool {
	signed, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))

	return err == nil && now.Sub(signed) < maxAge
}

func (h *Heat) matchesV4(r *http.Request) bool {
	fields := authorizationFields(r)
	accessKey, scope, _ := strings.Cut(fields["Credential"], "/")

	key := []byte("AWS4" + h.SecretKey)
	for part := range strings.SplitSeq(scope, "/") {
		key = mac(key, part)
	}

	request := canonicalRequest(r, fields["SignedHeaders"])
	want := mac(key, lines(algorithmV4, r.Header.Get("X-Amz-Date"), scope, digest(request)))

	return accessKey == AccessKey && fields["Signature"] == hex.EncodeToString(want)
}

func authorizationFields(r *http.Request) map[string]string {
	list := strings.TrimPrefix(r.Header.Get("Authorization"), algorithmV4)

	fields := map[string]string{}
	for field := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		fields[name] = value
	}

	return fields
}

// canonicalRequest returns what version 4 signs of a poll, whose body is empty.
func canonicalRequest(r *http.Request, signedHeaders string) string {
	var headers strings.Builder
	for name := range strings.SplitSeq(signedHeaders, ";") {
		value := r.Header.Get(name)
		if name == "host" {
			value = r.Host
		}
		headers.WriteString(name + ":" + value + "\n")
	}

	query := canonicalQuery(r.URL.Query())

	return lines(r.Method, r.URL.EscapedPath(), query, headers.String(), signedHeaders, digest(""))
}

func canonicalQuery(query url.Values) string { return withoutPlus(query.Encode()) }

// withoutPlus writes the spaces of an escaped query as "%20".
func withoutPlus(escaped string) string { return strings.ReplaceAll(escaped, "+", "%20") }

func lines(each ...string) string { return strings.Join(each, "\n") }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))

	return hex.EncodeToString(sum[:])
}

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))

	return h.Sum(nil)
}
