package ec2

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

// A service is a metadata service in memory, so no address is contacted.
type service struct {
	prefix string
	tree   map[string]string
	// token is required of every request, and offer is the answer to a request for one.
	token string
	offer string
	// dropsPut makes a request for a token go unanswered.
	dropsPut bool
	requests int
}

func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	s.requests++
	if r.Method == http.MethodPut && s.dropsPut {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}

	w := httptest.NewRecorder()
	token := r.Header.Get("X-Aws-Ec2-Metadata-Token")
	body, exists := s.tree[strings.TrimPrefix(r.URL.Path, s.prefix+"/latest/meta-data")]
	switch {
	case s.offer != "" && r.Method == http.MethodPut && r.URL.Path == s.prefix+"/latest/api/token":
		fmt.Fprint(w, s.offer)
	case !exists || token != s.token:
		testkit.Answer(http.StatusUnauthorized, `{"description": "refused `+token+`"}`)(w, r)
	default:
		fmt.Fprint(w, body)
	}

	return w.Result(), nil
}

func newSource(from *service, drives ...string) (*Source, *testkit.Buffer) {
	log, logged := sourcetest.Log()
	client := transport.New(transport.Options{
		Timeout: time.Minute,
		MaxBody: 1 << 20,
		Log:     sourcetest.Quiet(),
		Network: from,
	})

	return New(Options{
		URL:     "http://metadata.test" + from.prefix + "/latest/meta-data",
		Drives:  drives,
		MaxSize: 1 << 20,
		Cached:  func() bool { return false },
		Client:  client,
		Log:     log,
	}), logged
}

const wholeTree = `ec2={"hostname":"web\n","placement":{"zone":"a"},"public-keys":{"0":{"openssh-key":"ssh"}}}`

func tree() map[string]string {
	return map[string]string{
		"/":                          "hostname\r\nplacement/\n\n./\n../\npublic-keys/\n",
		"/hostname":                  "web\n",
		"/placement/":                "zone",
		"/placement/zone":            "a",
		"/public-keys/":              "0=me",
		"/public-keys/0/":            "openssh-key",
		"/public-keys/0/openssh-key": "ssh",
	}
}

func TestTheTreeIsReadOnce(t *testing.T) {
	longest := strings.Repeat("t", maxTokenSize)
	services := map[string]*service{
		"with no token":            {},
		"with a token":             {token: "v2-token", offer: "v2-token\n"},
		"under a prefix":           {token: "v2-token", offer: "v2-token", prefix: "/front"},
		"with the longest token":   {token: longest, offer: longest},
		"with one that is longer":  {offer: longest + "t"},
		"with a page as the token": {offer: "<html>\n</html>"},
	}
	for name, from := range services {
		t.Run(name, func(t *testing.T) {
			from.tree = tree()
			s, logged := newSource(from, t.TempDir()+"/absent")
			sourcetest.Gives(t, s, wholeTree)

			from.requests = 0
			sourcetest.Gives(t, s, wholeTree)
			testkit.Equal(t, "requests", from.requests, 0)
			testkit.Equal(t, "log", logged.String(), "")
		})
	}
}

func TestATokenRequestThatIsDroppedCostsTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSource(&service{tree: tree(), dropsPut: true})
		began := time.Now()

		sourcetest.Gives(t, s, wholeTree)

		testkit.Equal(t, "wait", time.Since(began), 2*time.Second)
	})
}

func TestTheConfigDriveComesFirst(t *testing.T) {
	folder := t.TempDir()
	testkit.Write(t, folder+"/ec2/latest/meta-data.json", `{"from": "drive"}`)
	from := &service{tree: tree()}
	s, _ := newSource(from, testkit.FATDrive(t, folder, "12", "1024"))
	s.opts.Cached = func() bool { return true }

	sourcetest.Gives(t, s, `ec2={"from":"drive"}`)

	testkit.Equal(t, "requests", from.requests, 0)
}

func TestADamagedDriveIsReportedOnce(t *testing.T) {
	from := &service{}
	s, logged := newSource(from, testkit.Write(t, t.TempDir()+"/damaged", "x"))
	sourcetest.Fails(t, s, problem.CredentialsRefused, "401")

	from.tree = tree()
	sourcetest.Gives(t, s, wholeTree)

	testkit.Equal(t, "warnings", strings.Count(logged.String(), "asking the metadata service instead"), 1)
}

func TestTheServiceIsNotAskedTwiceInOneBoot(t *testing.T) {
	from := &service{tree: tree()}
	s, _ := newSource(from)
	s.opts.Cached = func() bool { return true }

	testkit.Equal(t, "NoNews", sourcetest.Gives(t, s, "").NoNews, true)
	testkit.Equal(t, "requests", from.requests, 0)
}

func TestFaultsOfTheService(t *testing.T) {
	s, _ := newSource(&service{tree: map[string]string{"/": "\n<html>"}})
	sourcetest.Fails(t, s, problem.Malformed, "metadata.test", "HTML page")

	s, _ = newSource(&service{tree: map[string]string{"/": "missing"}, token: "secret-token", offer: "secret-token"})
	sourcetest.Fails(t, s, problem.CredentialsRefused, "/missing", "refused ***")
}

func TestLimits(t *testing.T) {
	wide := func(entries int) *Source {
		s, _ := newSource(&service{tree: map[string]string{"/": strings.Repeat("a\n", entries), "/a": "1"}})
		return s
	}
	sourcetest.Gives(t, wide(2000), `ec2={"a":"1"}`)
	sourcetest.Fails(t, wide(2001), problem.TooLarge, "2000 entries")

	sized := func(maxSize int64) *Source {
		s := wide(1)
		s.opts.MaxSize = maxSize
		return s
	}
	sourcetest.Gives(t, sized(3), `ec2={"a":"1"}`)
	sourcetest.Fails(t, sized(2), problem.TooLarge, "the metadata service's tree is")

	// Each of the folders holds the next, and the last holds a file.
	deep := func(folders int) *Source {
		tree := map[string]string{}
		path := "/"
		for range folders {
			tree[path] = "a/"
			path += "a/"
		}
		tree[path] = "a"
		tree[path+"a"] = "1"

		s, _ := newSource(&service{tree: tree})
		return s
	}
	sourcetest.Gives(t, deep(16), "ec2="+strings.Repeat(`{"a":`, 17)+`"1"`+strings.Repeat("}", 17))
	sourcetest.Fails(t, deep(17), problem.TooLarge, "16 levels")
}
