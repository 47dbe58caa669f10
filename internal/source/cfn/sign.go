package cfn

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

const (
	// Keystone takes the region from the request, so any will do.
	region  = "us-east-1"
	service = "cloudformation"
	// emptyHash is the SHA-256 of a poll's body, which is empty.
	emptyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	// plainInPath holds the characters that Heat leaves unescaped in the path that it gives Keystone.
	plainInPath = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~/!$&'()*+,;=:@"
)

// Resign returns a transport.Request's Sign for a signal URL that has expired. The request keeps its
// method, host, path and other parameters, and gets a version 2 signature made with the given key.
// skew is how far Heat's clock is ahead of ours.
func Resign(accessKey, secretKey string, skew time.Duration) func(*http.Request) error {
	return signer{accessKey: accessKey, secretKey: secretKey, version2: true, skew: skew}.sign
}

// A signer holds a key, and what we have learned about signing for one endpoint.
type signer struct {
	accessKey string
	secretKey string
	version2  bool
	skew      time.Duration
	// query is added to each request's own.
	query url.Values
	// library is needed only for version 4. It is kept, so that each poll need not derive the same key.
	library *v4.Signer
}

// sign signs r in place.
func (s signer) sign(r *http.Request) error {
	params := r.URL.Query()
	maps.Copy(params, s.query)
	if r.URL.Path == "" {
		r.URL.Path = "/"
	}

	now := time.Now().Add(s.skew).UTC()
	if s.version2 {
		s.signV2(r, params, now)
		return nil
	}

	return s.signV4(r, params, now)
}

// signV4 signs in the Authorization header.
func (s signer) signV4(r *http.Request, params url.Values, now time.Time) error {
	r.URL.RawQuery = encodeQuery(params)

	credentials := aws.Credentials{AccessKeyID: s.accessKey, SecretAccessKey: s.secretKey}

	return s.library.SignHTTP(r.Context(), credentials, r, emptyHash, service, region, now)
}

// newLibrarySigner returns one that must serve only one secret, since it keeps the key that it derives by
// the access key alone. Heat signs the path as it was sent, where the library would escape it again.
func newLibrarySigner() *v4.Signer {
	return v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
}

// signV2 signs in the query. Unlike the Python agent it adds a Timestamp, so that a URL that a
// front end logs stops working.
func (s signer) signV2(r *http.Request, params url.Values, now time.Time) {
	// A signal URL has a signature already, and a redirect may have repeated our last one.
	params.Del("Signature")
	params.Set("AWSAccessKeyId", s.accessKey)
	params.Set("SignatureMethod", "HmacSHA256")
	params.Set("SignatureVersion", "2")
	params.Set("Timestamp", now.Format(time.RFC3339))

	signed := strings.Join([]string{r.Method, r.Host, verifiedPath(r.URL), encodeQuery(params)}, "\n")
	mac := hmac.New(sha256.New, []byte(s.secretKey))
	mac.Write([]byte(signed))

	params.Set("Signature", base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	r.URL.RawQuery = encodeQuery(params)
}

// verifiedPath returns u's path as Keystone verifies it. Heat's web server decodes the path and Heat
// escapes it again by its own rule, so the "%3A" in a signal URL's ARN is signed as ":".
func verifiedPath(u *url.URL) string {
	var path strings.Builder
	for _, c := range []byte(u.Path) {
		if strings.IndexByte(plainInPath, c) >= 0 {
			path.WriteByte(c)
		} else {
			fmt.Fprintf(&path, "%%%02X", c)
		}
	}

	return path.String()
}

// encodeQuery sorts and escapes params as both versions of the signature require.
func encodeQuery(params url.Values) string {
	return strings.ReplaceAll(params.Encode(), "+", "%20")
}
