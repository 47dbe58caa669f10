package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// Every secret holds the marker, each command meets each fault with --debug, and nothing that is
// printed may hold the marker or a signature.
func TestNoSecretIsEverShown(t *testing.T) {
	const marker = "MARKED"
	echo := func(r *http.Request) string {
		body, _ := io.ReadAll(r.Body)
		auth, _ := jsondoc.Parse(body)
		return strings.NewReplacer("&", " ", `"`, "").Replace(fmt.Sprint(r.URL.RawQuery, " ", r.Header.Get("Authorization"), " ",
			r.Header.Get("X-Auth-Token"), " ", auth.Get("auth", "identity", "password", "user", "password").Text()))
	}
	raw := func(prefix string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			text := prefix + echo(r) + marker + "\r\n\r\n"
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, text)
			conn.Close()
		}
	}
	faults := map[string]http.HandlerFunc{
		"hangs":       testkit.Hang,
		"not HTTP":    raw(""),
		"bad header":  raw("HTTP/1.1 200 OK\r\n"),
		"bad chunk":   raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
		"cut JSON":    testkit.Answer(200, `{"password": "`+marker),
		"cut XML":     testkit.Answer(200, "<DescribeStackResourceResponse><"+marker+">&"+marker+";"),
		"not objects": testkit.Answer(200, `["`+marker+`"]`),
		"too much":    testkit.Answer(200, strings.Repeat(marker, 10_000)),
		"a page":      func(w http.ResponseWriter, r *http.Request) { testkit.Answer(500, "<html>"+echo(r))(w, r) },
		"XML echo": func(w http.ResponseWriter, r *http.Request) {
			testkit.Answer(400, "<ErrorResponse><Error><Code>IncompleteSignature</Code><Message>"+echo(r)+"</Message></Error></ErrorResponse>")(w, r)
		},
		"JSON echo": func(w http.ResponseWriter, r *http.Request) {
			testkit.Answer(401, `{"error": {"message": "`+echo(r)+`"}}`)(w, r)
		},
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "https://u:"+marker+"@127.0.0.1:1"+r.RequestURI, http.StatusFound)
		},
	}
	for name, fault := range faults {
		for _, afterLogin := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", afterLogin), func(t *testing.T) {
				t.Parallel()
				var signature atomic.Pointer[string]
				signature.Store(new(marker))
				url := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if _, sent, ok := strings.Cut(r.Header.Get("Authorization"), "Signature="); ok {
						signature.Store(&sent)
					}
					if !afterLogin || !strings.HasSuffix(r.URL.Path, "/auth/tokens") {
						fault(w, r)
						return
					}
					endpoints := `"endpoints": [{"interface": "public", "url": "http://` + r.Host + `"}]`
					w.Header().Set("X-Subject-Token", "token-"+marker)
					testkit.Answer(201, `{"token": {"expires_at": "2099-01-01T00:00:00Z", "catalog": [{"type": "orchestration", `+endpoints+
						`}, {"type": "messaging", `+endpoints+`}, {"type": "messaging-websocket", `+endpoints+`}]}}`)(w, r)
				}), nil)
				login := "auth_url = " + url + "\nuser_id = u\nproject_id = p\npassword = pa$word" + marker + "\ntimeout = 0.2\n"
				g := guest.New(t, program(t), guest.Quick+"debug = true\ndeadline = 0.3\nmax_metadata_size = 16KiB\ncommand = os-collect-config deploy\n"+
					"collectors = cfn, heat, request, zaqar, local, heat_local\n"+testkit.Section(url)+"secret_access_key = key-"+marker+"\ntimeout = 0.2\n"+
					"[heat]\nstack_id = s\nresource_name = r\n"+login+"[zaqar]\nqueue_id = q\nuse_websockets = true\n"+login+
					"[request]\ntimeout = 0.2\nmetadata_url = http://u:"+marker+"@"+url[7:]+"/o?temp_url_sig="+marker+"\n[deploy]\ntimeout = 0.1\n")
				g.Env = append(g.Env, "https_proxy=http://u:"+marker+"@127.0.0.1:1", "OS_SIGNAL_TOKEN=wait-"+marker)
				g.Write("user-data", heatsim.UserData("#cloud-config\npassword: *"+marker, `{"password": "`+marker))
				deployment := strings.NewReplacer("world", marker, "presigned", marker).Replace(heatsim.Deployment(url, "d", "echo $who; echo $who >&2; exit 1"))
				g.Write("local-data/d", `{"deployments": [`+deployment+`]}`)

				service := g.Start()
				for _, source := range []string{"cfn", "heat", "request", "zaqar"} {
					service.Await("ERROR " + source + ": ")
				}
				service.Await("deployment d failed")
				output := fmt.Sprint(g.Try("status"), g.Try("status", "--json"), service.Stop(syscall.SIGTERM))
				for _, args := range [][]string{
					{"collect", "--once", "--dry-run", "--cachedir=empty"}, {"doctor"}, {"config"}, {"check"}, {"trust", "list"},
					{"signal", url + "/?Signature=" + marker}, {"notify", g.Write("d.json", deployment)},
				} {
					output += fmt.Sprint(g.Try(args...))
				}
				testkit.Lacks(t, output, marker, *signature.Load(), "panic")
			})
		}
	}
}
