package cfn

import (
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

// replyWith returns Heat's reply with text, as it is, in the Metadata field.
func replyWith(t testing.TB, text string) string {
	empty := testkit.Case(t, "replies/empty-metadata.xml")

	return strings.Replace(empty, "<Metadata/>", "<Metadata>"+text+"</Metadata>", 1)
}

func TestGoodReplies(t *testing.T) {
	wants := map[string]string{
		"ok.xml":             testkit.Case(t, "metadata/deployments-mixed.json"),
		"empty-metadata.xml": "{}",
	}
	for file, want := range wants {
		r := newRig(testkit.Answer(200, testkit.Case(t, "replies/"+file)))
		sourcetest.Gives(t, r, "cfn="+testkit.JSON(t, want).Compact())
	}
}

func TestBadReplies(t *testing.T) {
	reply := func(file string) string { return testkit.Case(t, "replies/"+file) }
	ok := reply("ok.xml")
	notJSON := strings.Replace(ok, "<Metadata>{", "<Metadata>", 1)
	tests := []struct {
		status int
		body   string
		code   problem.Code
		says   string
	}{
		{status: 403, body: reply("403.xml"), code: problem.CredentialsRefused, says: "403 AccessDenied: sample text"},
		{status: 403, body: reply("403.xml"), code: problem.CredentialsRefused, says: "[ec2authtoken]"},
		{
			status: 403, body: fault("Action DescribeStackResource not allowed for user"),
			code: problem.PolicyRefused, says: "POLL_SERVER_HEAT",
		},
		{status: 403, body: reply("portal.html"), code: problem.Forbidden, says: "403"},
		{status: 400, body: reply("throttle.xml"), code: problem.Unavailable, says: "400 Throttling: sample text"},
		{status: 400, body: fault("InvalidParameterValue"), code: problem.NotFound, says: "stack_name"},
		{status: 400, body: fault("ValidationError"), code: problem.NotFound, says: "stack_name"},
		{status: 200, body: reply("portal.html"), code: problem.Malformed, says: "HTML page"},
		{status: 200, body: "<!DOCTYPE html>", code: problem.Malformed, says: "HTML page"},
		{status: 503, body: reply("portal.html"), code: problem.Unavailable, says: "503"},
		{status: 200, body: reply("no-metadata.xml"), code: problem.NotFound, says: "no Metadata field"},
		{status: 200, body: ok[:len(ok)-20], code: problem.Malformed, says: "not a whole"},
		{status: 200, body: "<DescribeStackResourceResponse/>", code: problem.Malformed, says: "not a whole"},
		{status: 200, body: "", code: problem.Malformed, says: "empty"},
		{status: 200, body: notJSON, code: problem.Malformed, says: "not valid JSON"},
		{status: 404, body: "", code: problem.NotFound, says: "final slash"},
	}
	for _, test := range tests {
		r := newRig(testkit.Answer(test.status, test.body))
		for range 2 { // a bad reply must not be remembered as a good one
			sourcetest.Fails(t, r, test.code, test.says, "heat.test:8000")
		}
	}
}

// fault returns an error reply of Heat's.
func fault(code string) string {
	return "<ErrorResponse><Error><Code>" + code + "</Code></Error></ErrorResponse>"
}

func TestPlainTextTakesTheQuickPath(t *testing.T) {
	text, ok := liftField([]byte(replyWith(t, "&lt;&gt;&amp;&quot;&apos;;")), "Metadata")

	testkit.Equal(t, "lifted", ok, true)
	testkit.Equal(t, "text", string(text), `<>&"';`)
}

// The quick path must agree with the XML parser.
func FuzzFieldText(f *testing.F) {
	f.Add(`{"a": "&lt;&amp;&#233;"}`)
	f.Add(`<![CDATA[{}]]>`)
	f.Add(`{"a": <![CDATA[1]]>}`)
	f.Add(`{}</Metadata><!-- <Metadata>1</Metadata> --><Metadata>2`)
	f.Fuzz(func(t *testing.T, text string) {
		body := []byte(replyWith(t, text))
		want, err := parseField(body, "Metadata")
		got, _ := fieldText(body, "Metadata")

		gotValue, _ := jsondoc.Parse(got)
		wantValue, _ := jsondoc.Parse(want)
		if err == nil && gotValue != wantValue {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
