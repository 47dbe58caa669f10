package cfn

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

const (
	// clockTolerance is how far our time may be from a refusing server's before it is suspected.
	// Keystone allows 15 minutes by default, and operators lower that.
	clockTolerance = time.Minute
	// Keystone takes the region from the request, so any will do.
	region    = "us-east-1"
	service   = "cloudformation"
	emptyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// An endpoint is what we have learned about signing for one URL.
type endpoint struct {
	version2 bool
	skew     time.Duration
}

// signer returns a function that gives a request the query and signs it.
func (e endpoint) signer(query url.Values, accessKey, secretKey string) func(*http.Request) error {
	return func(r *http.Request) error {
		now := time.Now().Add(e.skew).UTC()
		params := r.URL.Query()
		maps.Copy(params, query)
		if r.URL.Path == "" {
			r.URL.Path = "/"
		}
		if e.version2 {
			signV2(r, params, accessKey, secretKey, now)
			return nil
		}
		r.URL.RawQuery = encode(params)
		// A Signer caches its derived key by access key alone, so one is never kept. Heat signs the
		// path as it was sent, where the library would escape it again.
		signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
		credentials := aws.Credentials{AccessKeyID: accessKey, SecretAccessKey: secretKey}
		return signer.SignHTTP(r.Context(), credentials, r, emptyHash, service, region, now)
	}
}

// signV2 signs in the query. Unlike the Python agent it adds a Timestamp, so that a URL that a
// front end logs stops working.
func signV2(r *http.Request, params url.Values, accessKey, secretKey string, now time.Time) {
	params.Del("Signature") // a redirect may have repeated the last one
	params.Set("AWSAccessKeyId", accessKey)
	params.Set("SignatureMethod", "HmacSHA256")
	params.Set("SignatureVersion", "2")
	params.Set("Timestamp", now.Format(time.RFC3339))
	mac := hmac.New(sha256.New, []byte(secretKey))
	mac.Write([]byte(strings.Join([]string{r.Method, r.Host, r.URL.EscapedPath(), encode(params)}, "\n")))
	params.Set("Signature", base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	r.URL.RawQuery = encode(params)
}

func encode(params url.Values) string { return strings.ReplaceAll(params.Encode(), "+", "%20") }
