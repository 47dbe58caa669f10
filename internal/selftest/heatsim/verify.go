package heatsim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// maxAge is how old a signature Keystone accepts. It accepts any in the future.
const maxAge = 15 * time.Minute

func (h *Heat) authentic(r *http.Request, now time.Time) bool {
	if r.Header.Get("Authorization") != "" {
		signed, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
		return err == nil && now.Sub(signed) < maxAge && h.matchesV4(r)
	}
	query := r.URL.Query()
	if signed, err := time.Parse(time.RFC3339, query.Get("Timestamp")); query.Has("Timestamp") && (err != nil || now.Sub(signed) > maxAge) {
		return false
	}
	signature := query.Get("Signature")
	query.Del("Signature")
	want := mac([]byte(h.SecretKey), r.Method+"\n"+r.Host+"\n"+r.URL.EscapedPath()+"\n"+canonical(query))
	return query.Get("AWSAccessKeyId") == AccessKey && signature == base64.StdEncoding.EncodeToString(want)
}

func (h *Heat) matchesV4(r *http.Request) bool {
	fields := map[string]string{}
	for field := range strings.SplitSeq(strings.TrimPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256"), ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		fields[name] = value
	}
	accessKey, scope, _ := strings.Cut(fields["Credential"], "/")
	request := r.Method + "\n" + r.URL.EscapedPath() + "\n" + canonical(r.URL.Query()) + "\n"
	for name := range strings.SplitSeq(fields["SignedHeaders"], ";") {
		value := r.Header.Get(name)
		if name == "host" {
			value = r.Host
		}
		request += name + ":" + value + "\n"
	}
	request += fmt.Sprintf("\n%s\n%x", fields["SignedHeaders"], sha256.Sum256(nil))
	key := []byte("AWS4" + h.SecretKey)
	for part := range strings.SplitSeq(scope, "/") {
		key = mac(key, part)
	}
	want := mac(key, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(request))))
	return accessKey == AccessKey && fields["Signature"] == fmt.Sprintf("%x", want)
}

func canonical(query url.Values) string { return strings.ReplaceAll(query.Encode(), "+", "%20") }

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}
