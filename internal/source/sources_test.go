package source_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/ec2"
	"github.com/oscollectconfig/os-collect-config/internal/source/heat"
	"github.com/oscollectconfig/os-collect-config/internal/source/local"
	"github.com/oscollectconfig/os-collect-config/internal/source/request"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func client(t *testing.T) *transport.Client {
	c := transport.New(transport.Options{Timeout: time.Minute, MaxBody: 1 << 20, Log: quiet()})
	t.Cleanup(c.Close)
	return c
}

func session(t *testing.T, cloud *testkit.Cloud, change func(*openstack.Credentials)) *openstack.Session {
	creds := openstack.Credentials{AuthURL: cloud.URL, UserID: "user", Password: testkit.Secret, ProjectID: "project", Interface: "public"}
	if change != nil {
		change(&creds)
	}
	return openstack.New(creds, client(t))
}

// gives fetches, and checks the documents, written as name=value.
func gives(t *testing.T, s source.Source, want string) source.Result {
	t.Helper()
	result, err := s.Fetch(t.Context())
	testkit.Check(t, err)
	var got []string
	for _, doc := range result.Documents {
		got = append(got, doc.Name+"="+doc.Value.Compact())
	}
	testkit.Equal(t, "documents", strings.Join(got, " "), want)
	return result
}

func fails(t *testing.T, s source.Source, code problem.Code, says ...string) {
	t.Helper()
	_, err := s.Fetch(t.Context())
	testkit.Problem(t, err, code, says...)
	testkit.Lacks(t, problem.Describe(err), testkit.Secret, "secret-token", "the-signature")
}

func TestHeatKeepsItsTokenUntilItMustNot(t *testing.T) {
	cloud := testkit.NewCloud(t)
	s := heat.New(session(t, cloud, nil), openstack.Resource{Stack: "name/uuid", Name: "server"})
	logins := func(want int) {
		t.Helper()
		gives(t, s, "heat={}")
		state, _ := cloud.State()
		testkit.Equal(t, "logins", state.Logins, want)
	}
	logins(1)
	logins(1)
	cloud.With(func(s *testkit.CloudState) { s.Token, s.Lifetime = "revoked", 0 })
	logins(2)
	logins(3) // the last token expired at once
	cloud.With(func(s *testkit.CloudState) { s.Metadata = "null" })
	fails(t, s, problem.Malformed, "null, not a JSON object")
}

func TestKeystoneSettings(t *testing.T) {
	cloud := testkit.NewCloud(t)
	with := func(change func(*openstack.Credentials)) source.Source {
		return heat.New(session(t, cloud, change), openstack.Resource{Stack: "name/uuid", Name: "server"})
	}
	for _, suffix := range []string{"/", "/v2.0", "/v2.0/", "/v3", "/v3/", "/v3/v3"} {
		gives(t, with(func(c *openstack.Credentials) { c.AuthURL += suffix }), "heat={}")
	}
	for _, region := range []string{"One", "null", "None"} {
		gives(t, with(func(c *openstack.Credentials) { c.Region = region }), "heat={}")
	}
	fails(t, with(func(c *openstack.Credentials) { c.Region = "Two" }), problem.NotFound, "/two/stacks/", "stack_id")
	fails(t, with(func(c *openstack.Credentials) { c.Interface = "internal" }), problem.NotFound, "/internal/stacks/")
	fails(t, with(func(c *openstack.Credentials) { c.Region = "Three" }), problem.NoEndpoint, `"Three"`, "orchestration (public, Two)", "messaging (internal, One)")
	fails(t, with(func(c *openstack.Credentials) { c.Password += "!" }), problem.CredentialsRefused, "401", "wrong password ***")
	fails(t, with(func(c *openstack.Credentials) { c.AuthURL = testkit.Serve(t, testkit.Answer(201, "<html>"), nil) }), problem.Malformed, "auth_url")
}

func TestRequestIsOneConditionalGet(t *testing.T) {
	const query = "z=%7e+a&temp_url_sig=the-signature;x"
	var body atomic.Pointer[string]
	var seen testkit.Buffer
	s := request.New(testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		etag := fmt.Sprint(len(*body.Load()))
		fmt.Fprintf(&seen, "%s %v %s;", r.Method, r.URL.RawQuery == query, r.Header.Get("If-None-Match"))
		if w.Header().Set("ETag", etag); r.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
		}
		fmt.Fprint(w, *body.Load())
	}), nil)+"/object?"+query, client(t))
	body.Store(new("{}"))
	gives(t, s, "request={}")
	gives(t, s, "request={}")
	body.Store(new("null"))
	fails(t, s, problem.Malformed, "null")
	body.Store(new(`{"a":1}`))
	gives(t, s, `request={"a":1}`)
	testkit.Equal(t, "requests", seen.String(), "GET true ;GET true 2;GET true 2;GET true 2;")
}

func TestEC2(t *testing.T) {
	var requests atomic.Int32
	serve := func(token string) string {
		return testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			body, ok := map[string]string{
				"/": "hostname\nplacement/\npublic-keys/\n", "/hostname": "web\n", "/placement/": "zone", "/placement/zone": "a",
				"/public-keys/": "0=me", "/public-keys/0/": "openssh-key", "/public-keys/0/openssh-key": "ssh",
			}[strings.TrimPrefix(r.URL.Path, "/latest/meta-data")]
			switch {
			case token != "" && r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
				fmt.Fprint(w, token)
			case !ok || r.Header.Get("X-Aws-Ec2-Metadata-Token") != token:
				w.WriteHeader(http.StatusUnauthorized)
			default:
				fmt.Fprint(w, body)
			}
		}), nil)
	}
	collector := func(url string, drives ...string) source.Source {
		return ec2.New(ec2.Options{URL: url + "/latest/meta-data", Drives: drives, MaxSize: 1 << 20, Cached: func() bool { return false }, Client: client(t), Log: quiet()})
	}
	const want = `ec2={"hostname":"web\n","placement":{"zone":"a"},"public-keys":{"0":{"openssh-key":"ssh"}}}`
	gives(t, collector(serve(""), testkit.Write(t, t.TempDir()+"/damaged", "x")), want)
	s := collector(serve("v2-token"))
	gives(t, s, want)

	requests.Store(0)
	gives(t, s, want)
	tree := t.TempDir()
	testkit.Write(t, tree+"/ec2/latest/meta-data.json", `{"from": "drive"}`)
	gives(t, collector(serve(""), testkit.FATDrive(t, tree, "12", "1024")), `ec2={"from":"drive"}`)
	testkit.Equal(t, "requests", requests.Load(), 0)
	fails(t, collector(testkit.Serve(t, testkit.Answer(200, "again/"), nil)), problem.TooLarge, "16 levels")
}

func TestLocal(t *testing.T) {
	dir := t.TempDir()
	log, logged := testkit.Log()
	s := local.Folders([]string{dir + "/absent", dir}, true, 100, log)
	gives(t, s, "")
	for name, text := range map[string]string{"b": "\ufeff[1]\r\n", "A.json": "\xff\xfe{\x00}\x00", ".hidden": "?", "sub/c": "?"} {
		testkit.Write(t, dir+"/"+name, text)
	}
	testkit.Check(t, os.Symlink("gone", dir+"/dangling"))
	gives(t, s, "A.json={} b=[1]")
	testkit.Equal(t, "warnings", strings.Count(logged.String(), "level=WARN"), 2)

	testkit.Write(t, dir+"/b", "{\n\"a\": 1,\n}")
	fails(t, s, problem.Malformed, dir+"/b", "line 3", "trailing comma")
	testkit.Write(t, dir+"/b", strings.Repeat(" ", 101))
	fails(t, s, problem.TooLarge, "max_metadata_size")
	testkit.Check(t, os.Chmod(testkit.Write(t, dir+"/b", "1"), 0o666))
	fails(t, s, problem.Unreadable, "world-writable")
}

func TestHeatLocal(t *testing.T) {
	dir := t.TempDir()
	s := local.Boot([]string{dir + "/1", dir + "/2", dir + "/3"}, userdata.Places{Files: []string{dir + "/user-data"}}, 1<<20, quiet())
	gives(t, s, "")
	boot := "heat_local=" + testkit.JSON(t, testkit.Case(t, "metadata/boot-cfn.json")).Compact()
	for _, raw := range []string{testkit.Case(t, "user-data/heat-nonascii.mime"), testkit.Case(t, "user-data/ignition-magnum.json"), heatsim.UserData("", boot[11:])} {
		testkit.Write(t, dir+"/user-data", raw)
		gives(t, s, boot)
	}
	testkit.Write(t, dir+"/2", "{")
	fails(t, s, problem.Malformed, "cut short")
	testkit.Write(t, dir+"/1", `{"a": {"x": 1}, "b": 1}`)
	testkit.Write(t, dir+"/3", `{"a": {"y": 2}}`)
	gives(t, s, `heat_local={"a":{"y":2},"b":1}`)
}
