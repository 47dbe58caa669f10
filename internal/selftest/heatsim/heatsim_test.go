package heatsim_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const (
	origin = "http://heat.test:8000"
	poll   = "/v1/?StackName=demo&LogicalResourceId=server"
)

func ask(heat *heatsim.Heat, r *http.Request) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	heat.ServeHTTP(reply, r)

	return reply
}

// signedV4 returns a GET that the AWS library has signed just now.
func signedV4(t *testing.T, target, access, secret string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, origin+target, nil)
	key := aws.Credentials{AccessKeyID: access, SecretAccessKey: secret}
	emptyBody := fmt.Sprintf("%x", sha256.Sum256(nil))
	testkit.Check(t, v4.NewSigner().SignHTTP(t.Context(), key, r, emptyBody, "cloudformation", "any", time.Now()))

	return r
}

func TestHowPollsAreAnswered(t *testing.T) {
	tests := map[string]struct {
		target string
		access string
		secret string
		skew   time.Duration
		status int
		says   string
	}{
		"a poll":           {status: 200, says: `<Metadata>{"a": "&lt;&amp;&gt;"}</Metadata>`},
		"under a prefix":   {target: "/cfn" + poll, status: 200},
		"signed ahead":     {skew: -2 * time.Hour, status: 200},
		"nearly too old":   {skew: 15*time.Minute - time.Second, status: 200},
		"too old":          {skew: 15 * time.Minute, status: 403, says: "Access is denied"},
		"a wrong secret":   {secret: "wrong", status: 403, says: "Access is denied"},
		"an unknown key":   {access: "other", status: 403, says: "Access is denied"},
		"another stack":    {target: "/v1/?StackName=other", status: 400, says: "<Code>InvalidParameterValue<"},
		"another resource": {target: "/v1/?StackName=demo", status: 403, says: "not authorized"},
		"no final slash":   {target: "/v1", status: 404},
		"the root":         {target: "/", status: 300, says: "heat.test:8000/v1/"},
	}
	for name, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			heat := &heatsim.Heat{SecretKey: "secret", Skew: test.skew}
			heat.SetMetadata(`{"a": "<&>"}`)
			access := cmp.Or(test.access, heatsim.AccessKey)

			reply := ask(heat, signedV4(t, cmp.Or(test.target, poll), access, cmp.Or(test.secret, "secret")))

			testkit.Equal(t, name, reply.Code, test.status)
			testkit.Contains(t, reply.Body.String(), test.says)
			testkit.Equal(t, name+": counted", heat.Polls() == 1, test.status == 200)

			date := time.Now().Add(test.skew).UTC().Format(http.TimeFormat)
			testkit.Equal(t, "date", reply.Header().Get("Date"), date)
		})
	}
}

func TestAPollMustArriveAsItWasSigned(t *testing.T) {
	heat := &heatsim.Heat{SecretKey: "secret"}

	rewritten := signedV4(t, poll, heatsim.AccessKey, "secret")
	rewritten.Host = "backend.test"
	testkit.Contains(t, ask(heat, rewritten).Body.String(), "AccessDenied")

	stripped := signedV4(t, poll, heatsim.AccessKey, "secret")
	stripped.Header.Del("Authorization")
	testkit.Contains(t, ask(heat, stripped).Body.String(), "IncompleteSignature")
}

// The signatures are those that Keystone's Ec2Signer makes from WebOb's form of each path.
func TestVersion2AgreesWithKeystone(t *testing.T) {
	const query = "?AWSAccessKeyId=demo-access-key&SignatureMethod=HmacSHA256&SignatureVersion=2" +
		"&Timestamp=2000-01-01T00%3A00%3A00Z&other=a+b&Signature="

	tests := []struct {
		name      string
		signature string
	}{{
		name:      "step",
		signature: "Xz8p9fRTR3i4zWfTZejGOI9kTKCkg6CJUR78P+KbRhA=",
	}, {
		name:      "arn%3Aopenstack%3Aheat%3A%3Atenant%3Astacks%2Fdemo/resources/step",
		signature: "eXiwQbD86rq/cLUhihq/xtyh7amqroc6Q11gM9d9cXg=",
	}, {
		name:      "a%20b%25%3F%23%5B%C3%A9%7E%21%24%26%27%28%29%2A%2B%2C%3B%3D%40-_.",
		signature: "t6X2Ul428qjgxDteDxsU2HSypQwkVusPjlNWnFQ0gNU=",
	}}
	for _, test := range tests {
		// Virtual time begins at the Timestamp.
		synctest.Test(t, func(t *testing.T) {
			heat := &heatsim.Heat{SecretKey: "secret"}
			heat.CheckSignals.Store(true)
			signed := origin + heatsim.SignalPath + test.name + query + url.QueryEscape(test.signature)
			status := func(method string) int { return ask(heat, httptest.NewRequest(method, signed, nil)).Code }

			testkit.Equal(t, test.name, status(http.MethodPost), 200)
			testkit.Equal(t, "with another method", status(http.MethodPut), 403)

			time.Sleep(15 * time.Minute)
			testkit.Equal(t, "after 15 minutes", status(http.MethodPost), 200)

			time.Sleep(time.Second)
			testkit.Equal(t, "after more", status(http.MethodPost), 403)
			testkit.Equal(t, "signals", len(heat.Signals()), 2)
		})
	}
}

func TestADeploymentsSignalIsRecordedUpToHeatsLimit(t *testing.T) {
	heat := &heatsim.Heat{}
	d := deployment.New(testkit.JSON(t, heatsim.Deployment(origin, "step", "echo \"%s\"\n")))
	testkit.Equal(t, "script", d.Value.Get("config").Text(), "echo \"%s\"\n")

	signal := func(body string) int {
		r := httptest.NewRequest(http.MethodPost, d.HeatInputs()["deploy_signal_id"], strings.NewReader(body))

		return ask(heat, r).Code
	}

	testkit.Equal(t, "a signal", signal("{}"), 200)
	testkit.Equal(t, "over the limit", signal(strings.Repeat("x", 1<<20+1)), 400)
	testkit.Equal(t, "signals", fmt.Sprint(heat.Signals()), "[{step {}}]")
	testkit.Equal(t, "at the limit", signal(strings.Repeat("x", 1<<20)), 200)
}

func TestUserDataHoldsThePartAndTheBootMetadata(t *testing.T) {
	boot := (&heatsim.Heat{SecretKey: `a"%s`}).BootMetadata(origin)
	section := testkit.JSON(t, boot).Get("os-collect-config", "cfn").Compact()
	testkit.Equal(t, "section", section, `{"metadata_url":"http://heat.test:8000/v1/","stack_name":"demo",`+
		`"path":"server.Metadata","access_key_id":"demo-access-key","secret_access_key":"a\"%s"}`)

	message, err := mail.ReadMessage(strings.NewReader(heatsim.UserData("#cloud-config", boot)))
	testkit.Check(t, err)
	_, params, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	testkit.Check(t, err)

	parts := multipart.NewReader(message.Body, params["boundary"])
	for _, want := range []string{"cfn-userdata #cloud-config", "cfn-init-data " + boot} {
		part, err := parts.NextPart()
		testkit.Check(t, err)
		body, err := io.ReadAll(part)
		testkit.Check(t, err)

		testkit.Equal(t, "part", part.FileName()+" "+string(body), want)
	}
}
