package cfn

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// network answers in memory, so any host name will do and none is contacted.
type network struct {
	http.Handler
	requests []*http.Request
}

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	n.requests = append(n.requests, r)
	w := httptest.NewRecorder()
	n.ServeHTTP(w, r)
	return w.Result(), nil
}

func newHeat(metadata string) *heatsim.Heat {
	heat := &heatsim.Heat{SecretKey: testkit.Secret}
	heat.SetMetadata(metadata)
	return heat
}

func newSource(handler http.Handler, change func(*Options)) (*Source, *network, *testkit.Buffer) {
	log, logged := testkit.Log()
	n := &network{Handler: handler}
	opts := Options{
		URL: "https://heat.test:8000/v1/", Stack: heatsim.Stack, Paths: []string{"server.Metadata"}, AccessKey: heatsim.AccessKey,
		SecretKey: testkit.Secret, SignatureVersion: "auto", Log: log,
		Client: transport.New(transport.Options{
			Trust: tlspolicy.New(tlspolicy.Options{Log: slog.New(slog.DiscardHandler)}), Timeout: time.Minute, MaxBody: 1 << 20, Log: log, Network: n,
		}),
	}
	if change != nil {
		change(&opts)
	}
	return New(opts), n, logged
}

func fetch(t *testing.T, s *Source) string {
	t.Helper()
	result, err := s.Fetch(t.Context())
	testkit.Check(t, err)
	return result.Documents[0].Value.Compact()
}

func TestReplyCases(t *testing.T) {
	for file, want := range map[string]string{"ok.xml": testkit.Case(t, "metadata/deployments-mixed.json"), "empty-metadata.xml": "{}"} {
		s, _, _ := newSource(testkit.Answer(200, testkit.Case(t, "replies/"+file)), nil)
		testkit.Equal(t, file, fetch(t, s), testkit.JSON(t, want).Compact())
	}
	ok := testkit.Case(t, "replies/ok.xml")
	for _, c := range []struct {
		status int
		body   string
		code   problem.Code
		says   string
	}{
		{403, testkit.Case(t, "replies/403.xml"), problem.CredentialsRefused, "403 AccessDenied: sample text"},
		{400, testkit.Case(t, "replies/throttle.xml"), problem.Unavailable, "400 Throttling: sample text"},
		{200, testkit.Case(t, "replies/portal.html"), problem.Malformed, "HTML page"},
		{503, testkit.Case(t, "replies/portal.html"), problem.Unavailable, "503"},
		{200, testkit.Case(t, "replies/no-metadata.xml"), problem.NotFound, "no Metadata field"},
		{200, ok[:len(ok)-20], problem.Malformed, "not a whole"},
		{200, "", problem.Malformed, "empty"},
		{200, strings.Replace(ok, "<Metadata>{", "<Metadata>", 1), problem.Malformed, "not valid JSON"},
		{404, "", problem.NotFound, "final slash"},
	} {
		s, _, _ := newSource(testkit.Answer(c.status, c.body), nil)
		for range 2 { // a bad reply must not be remembered as a good one
			_, err := s.Fetch(t.Context())
			testkit.Problem(t, err, c.code, c.says, "heat.test:8000")
		}
	}
}

func TestWhatIsSignedIsWhatIsSent(t *testing.T) {
	urlIn := func(name string) string {
		_, rest, _ := strings.Cut(testkit.Case(t, "config/"+name+".conf"), "metadata_url = ")
		return strings.Fields(rest)[0]
	}
	for url, want := range map[string]string{
		urlIn("default-port"): "cloud.example.test/v1/", urlIn("ipv6"): "[2001:db8::10]:8000/v1/", urlIn("path-prefix"): "cloud.example.test/heat-api-cfn/v1/",
		"https://[2001:db8::10]:443/v1/": "[2001:db8::10]/v1/", "http://Heat.test:443/a%20b/v1/": "Heat.test:443/a%20b/v1/",
	} {
		for _, version := range []string{"4", "2"} {
			s, n, _ := newSource(newHeat("{}"), func(o *Options) { o.URL, o.SignatureVersion = url, version })
			fetch(t, s)
			testkit.Equal(t, url, n.requests[0].Host+n.requests[0].URL.EscapedPath(), want)
		}
	}
}

func TestPaths(t *testing.T) {
	heat := newHeat(`{"a": {"x": 1, "y": {"z": "<&>"}}, "b": {"x": 2}, "n": 3}`)
	s, n, _ := newSource(heat, func(o *Options) { o.Paths = []string{"server.Metadata.a", "server.Metadata.b", "server.Metadata.a.y"} })
	testkit.Equal(t, "merged", fetch(t, s), `{"x":2,"y":{"z":"<&>"},"z":"<&>"}`)
	testkit.Equal(t, "requests", len(n.requests), 1)
	for path, want := range map[string]string{"server.Metadata.c": `no key "c"`, "server.Metadata.n": "a number, not a JSON object", "other.Metadata": "not for this resource"} {
		s, _, _ := newSource(heat, func(o *Options) { o.Paths = []string{path} })
		_, err := s.Fetch(t.Context())
		testkit.Contains(t, problem.Describe(err), want)
	}
}

func TestHintFile(t *testing.T) {
	hint := t.TempDir() + "/hint"
	s, n, _ := newSource(newHeat("{}"), func(o *Options) { o.URL, o.HintFile = "", hint })
	_, err := s.Fetch(t.Context())
	testkit.Problem(t, err, problem.SettingsIncomplete, hint)
	for _, text := range []string{"https://h.test:1\n", "https://h.test:1/", "https://h.test:1/v1", "\ufeffhttps://h.test:1/v1/\r\n"} {
		testkit.Write(t, hint, text)
		fetch(t, s)
		testkit.Contains(t, n.requests[len(n.requests)-1].URL.String(), "https://h.test:1/v1/?")
	}
}

func TestAWrongClockAndADroppedHeaderAreLearnedOnce(t *testing.T) {
	heat := newHeat("{}")
	heat.Skew = 3 * time.Hour
	s, n, logged := newSource(heat, nil)
	fetch(t, s)
	fetch(t, s)
	testkit.Equal(t, "requests with a wrong clock", len(n.requests), 3)
	testkit.Contains(t, logged.String(), "clock")

	dropping := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Authorization")
		heat.ServeHTTP(w, r)
	})
	s, n, logged = newSource(dropping, nil)
	fetch(t, s)
	fetch(t, s)
	testkit.Equal(t, "requests with both faults", len(n.requests), 4)
	testkit.Equal(t, "warnings", strings.Count(logged.String(), "signature version 2"), 1)
	testkit.Equal(t, "has a Timestamp", n.requests[3].URL.Query().Has("Timestamp"), true)
	testkit.Lacks(t, logged.String(), "Signature=")

	s, _, _ = newSource(dropping, func(o *Options) { o.SignatureVersion = "4" })
	_, err := s.Fetch(t.Context())
	testkit.Problem(t, err, problem.HeaderDropped, "WSGIPassAuthorization")
}

func TestFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heat, down := newHeat("{}"), map[string]int{"a.test": 503, "b.test": 200}
		s, n, _ := newSource(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if status := down[r.Host]; status != 0 {
				testkit.Answer(status, "<html>")(w, r)
			} else {
				heat.ServeHTTP(w, r)
			}
		}), func(o *Options) {
			o.URL, o.Fallbacks = "https://a.test/v1/", []string{"https://b.test/v1/", "https://c.test/v1/"}
		})
		asks := func(want string) {
			t.Helper()
			n.requests = nil
			fetch(t, s)
			got := ""
			for _, r := range n.requests {
				got += r.Host[:1]
			}
			testkit.Equal(t, "endpoints asked", got, want)
		}
		asks("abc")
		asks("c")
		time.Sleep(fallbackTerm)
		asks("abc")
		asks("c")
		delete(down, "a.test")
		time.Sleep(fallbackTerm)
		asks("a")
		down["a.test"], down["c.test"] = 502, 504
		_, err := s.Fetch(t.Context())
		testkit.Contains(t, fmt.Sprint(err), "a.test", "HTML", "504")
	})
}

// The quick path must agree with the XML parser.
func FuzzFieldText(f *testing.F) {
	f.Add(`{"a": "&lt;&amp;&#233;"}`)
	f.Add(`<![CDATA[{}]]>`)
	f.Add(`{}</Metadata><!-- <Metadata>1</Metadata> --><Metadata>2`)
	f.Fuzz(func(t *testing.T, text string) {
		body := []byte(strings.Replace(testkit.Case(t, "replies/empty-metadata.xml"), "<Metadata/>", "<Metadata>"+text+"</Metadata>", 1))
		want, err := parseField(body, "Metadata")
		got, _ := fieldText(body, "Metadata")
		a, _ := jsondoc.Parse(got)
		if b, _ := jsondoc.Parse(want); err == nil && a != b {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
