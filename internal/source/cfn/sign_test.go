package cfn

import (
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// The signatures are those that Keystone's Ec2Signer makes from WebOb's form of each path.
func TestResignAgreesWithKeystone(t *testing.T) {
	const (
		arn     = "arn%3Aopenstack%3Aheat%3A%3Atenant%3Astacks"
		expired = "?Timestamp=1999-12-31T00%3A00%3A00Z&SignatureMethod=HmacSHA256&other=a+b~%2A" +
			"&AWSAccessKeyId=old-key&SignatureVersion=2&Signature=old%3D"
	)
	tests := []struct {
		name, method, host, path, signature string
	}{
		{
			name: "a deployment", method: http.MethodPost, host: "heat.test:8000",
			path:      "/v1/signal/" + arn + "/demo/0001/resources/step",
			signature: "NNa2KpZP12DdeSkNMDi2TFcZ/mOHl6o17Pjwb6pzKNQ=",
		},
		{
			name: "a wait condition under a prefix", method: http.MethodPut, host: "heat.test",
			path:      "/heat-api-cfn/v1/waitcondition/" + arn + "/demo/0001/resources/handle",
			signature: "03wlU+PZk7/TJ6tAYNsT731hPC3kQVa/PAbfNi4az6Q=",
		},
		{
			name: "escaped slashes", method: http.MethodPost, host: "heat.test",
			path:      "/v1/signal/" + arn + "%2Fdemo%2F0001%2Fresources%2Fstep",
			signature: "cNfOk2/SSNJ+YnY4i4T3Ci/FkoQ8jiO803rgICwZIvE=",
		},
		{
			name: "an awkward resource name", method: http.MethodPost, host: "heat.test",
			path:      "/v1/signal/" + arn + "/demo/0001/resources/a%2520%C3%A9%20%2B%28%5B~",
			signature: "3EZeDcC0BXGS1avy7FpPYAtTjSnn7YDbEZgZToN8JGY=",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, err := http.NewRequest(test.method, "https://"+test.host+test.path+expired, nil)
				testkit.Check(t, err)

				testkit.Check(t, Resign("server-key", testkit.Secret, time.Hour)(r))

				want := "AWSAccessKeyId=server-key&Signature=" + url.QueryEscape(test.signature) +
					"&SignatureMethod=HmacSHA256&SignatureVersion=2&Timestamp=2000-01-01T01%3A00%3A00Z&other=a%20b~%2A"
				testkit.Equal(t, "query", r.URL.RawQuery, want)
				testkit.Equal(t, "path as sent", r.URL.EscapedPath(), test.path)
			})
		})
	}
}
