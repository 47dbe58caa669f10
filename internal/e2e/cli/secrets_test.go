package cli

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

// secretMarker is part of every secret in this file.
const secretMarker = "MARKED"

// credentialsIn returns every credential that r carries, as text that can go into XML or JSON.
func credentialsIn(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	auth, _ := jsondoc.Parse(body)
	credentials := []string{
		r.URL.RawQuery,
		r.Header.Get("Authorization"),
		r.Header.Get("X-Auth-Token"),
		auth.Get("auth", "identity", "password", "user", "password").Text(),
	}

	return strings.NewReplacer("&", " ", `"`, "").Replace(strings.Join(credentials, " "))
}

// echoInReply answers with the request's credentials between before and after.
func echoInReply(status int, before, after string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		testkit.Answer(status, before+credentialsIn(r)+after)(w, r)
	}
}

// echoOnTheWire writes prefix and the request's credentials straight to the connection.
func echoOnTheWire(prefix string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		text := prefix + credentialsIn(r) + secretMarker + "\r\n\r\n"

		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, text)
		conn.Close()
	}
}

// faultsWithSecrets returns bad replies, most of which have a secret where an error might quote it.
func faultsWithSecrets() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"hangs":       testkit.Hang,
		"not HTTP":    echoOnTheWire(""),
		"bad header":  echoOnTheWire("HTTP/1.1 200 OK\r\n"),
		"bad chunk":   echoOnTheWire("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
		"cut JSON":    testkit.Answer(200, `{"password": "`+secretMarker),
		"cut XML":     testkit.Answer(200, "<DescribeStackResourceResponse><"+secretMarker+">&"+secretMarker+";"),
		"not objects": testkit.Answer(200, `["`+secretMarker+`"]`),
		"too much":    testkit.Answer(200, strings.Repeat(secretMarker, 10_000)),
		"a page":      echoInReply(500, "<html>", ""),
		"JSON echo":   echoInReply(401, `{"error": {"message": "`, `"}}`),
		"XML echo": echoInReply(400,
			"<ErrorResponse><Error><Code>IncompleteSignature</Code><Message>", "</Message></Error></ErrorResponse>"),
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "https://u:"+secretMarker+"@127.0.0.1:1"+r.RequestURI, http.StatusFound)
		},
	}
}

// A faultyCloud answers with its fault, and remembers the last signature that it was sent.
type faultyCloud struct {
	fault http.HandlerFunc
	// afterLogin says that a login succeeds, so that there is a token to leak.
	afterLogin bool
	signature  atomic.Pointer[string]
}

func (c *faultyCloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, sent, ok := strings.Cut(r.Header.Get("Authorization"), "Signature="); ok {
		c.signature.Store(&sent)
	}

	if !c.afterLogin || !strings.HasSuffix(r.URL.Path, "/auth/tokens") {
		c.fault(w, r)
		return
	}

	endpoints := `"endpoints": [{"interface": "public", "url": "http://` + r.Host + `"}]`
	token := `{"token": {"expires_at": "2099-01-01T00:00:00Z", "catalog": [` +
		`{"type": "orchestration", ` + endpoints + `}, ` +
		`{"type": "messaging", ` + endpoints + `}, ` +
		`{"type": "messaging-websocket", ` + endpoints + `}]}}`
	w.Header().Set("X-Subject-Token", "token-"+secretMarker)
	testkit.Answer(201, token)(w, r)
}

// guestWithSecrets returns a guest that polls url by every transport, and has a secret wherever one can be.
func guestWithSecrets(t *testing.T, url string) *guest.Guest {
	login := "auth_url = " + url + "\nuser_id = u\nproject_id = p\n" +
		"password = pa$word" + secretMarker + "\ntimeout = 0.2\n"
	object := "http://u:" + secretMarker + "@" + strings.TrimPrefix(url, "http://") + "/o?temp_url_sig=" + secretMarker
	config := guest.Quick + "debug = true\ndeadline = 0.3\nmax_metadata_size = 16KiB\n" +
		"command = os-collect-config deploy\n" +
		"collectors = cfn, heat, request, zaqar, local, heat_local\n" +
		testkit.Section(url) + "secret_access_key = key-" + secretMarker + "\ntimeout = 0.2\n" +
		"[heat]\nstack_id = s\nresource_name = r\n" + login +
		"[zaqar]\nqueue_id = q\nuse_websockets = true\n" + login +
		"[request]\ntimeout = 0.2\nmetadata_url = " + object + "\n" +
		"[deploy]\ntimeout = 0.1\n"

	g := guest.New(t, program(t), config)
	g.Env = append(g.Env, "https_proxy=http://u:"+secretMarker+"@127.0.0.1:1", "OS_SIGNAL_TOKEN=wait-"+secretMarker)
	g.Write("user-data", heatsim.UserData("#cloud-config\npassword: *"+secretMarker, `{"password": "`+secretMarker))

	return g
}

// outputOfEveryCommand returns all that the service and the other commands print in a guestWithSecrets.
func outputOfEveryCommand(t *testing.T, url string) string {
	g := guestWithSecrets(t, url)
	deployment := heatsim.Deployment(url, "d", "echo $who; echo $who >&2; exit 1")
	deployment = strings.NewReplacer("world", secretMarker, "presigned", secretMarker).Replace(deployment)
	g.Write("local-data/d", `{"deployments": [`+deployment+`]}`)

	service := g.Start()
	for _, source := range []string{"cfn", "heat", "request", "zaqar"} {
		service.Await("ERROR " + source + ": ")
	}
	service.Await("deployment d failed")

	output := fmt.Sprint(g.Try("status"))
	output += fmt.Sprint(g.Try("status", "--json"))
	output += fmt.Sprint(service.Stop(syscall.SIGTERM))

	commands := [][]string{
		{"collect", "--once", "--dry-run", "--cachedir=empty"},
		{"doctor"},
		{"config"},
		{"check"},
		{"trust", "list"},
		{"signal", url + "/?Signature=" + secretMarker},
		{"notify", g.Write("d.json", deployment)},
	}
	for _, args := range commands {
		output += fmt.Sprint(g.Try(args...))
	}

	return output
}

// Every secret holds the marker, each command meets each fault with --debug, and nothing that is
// printed may hold the marker or a signature.
func TestNoSecretIsEverShown(t *testing.T) {
	for name, fault := range faultsWithSecrets() {
		for _, afterLogin := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", afterLogin), func(t *testing.T) {
				t.Parallel()
				cloud := &faultyCloud{fault: fault, afterLogin: afterLogin}
				cloud.signature.Store(new(secretMarker))

				output := outputOfEveryCommand(t, testkit.Serve(t, cloud, nil))

				testkit.Lacks(t, output, secretMarker, *cloud.signature.Load(), "panic")
			})
		}
	}
}

func TestADryRunShowsStringsOnlyOnRequest(t *testing.T) {
	metadata := `{"pw": "hunter2", "wifi": {"psk": "open sesame"}, "l": [{"name": "swordfish"}], "port": 3306,
		"echo": "` + testkit.Secret + `"}`
	g := guest.Of(t, program(t), testkit.NewHeat(t, metadata), "true")
	secrets := []string{"hunter2", "open sesame", "swordfish", testkit.Secret}

	masked := g.Run(0, "collect", "--dry-run")
	testkit.Contains(t, masked.Stdout, "+ wifi.psk: ***", "+ port: 3306")
	testkit.Lacks(t, masked.Stdout+masked.Stderr, secrets...)

	testkit.Contains(t, g.Run(0, "collect", "--dry-run", "--show-secrets").Stdout, secrets...)
	testkit.Contains(t, g.Run(2, "collect", "--once", "--show-secrets").Stderr, "needs --dry-run")
}

func TestAPhaseScriptsTraceHasNoCredential(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, "true"))
	s.Write("phases/pre-configure.d/10-trace",
		"#!/bin/bash -x\n: \"$(cat ${OS_CONFIG_FILES//:/ })\" '"+testkit.Secret+"'\n")

	log := s.Run(0, "collect", "--once", "-c", "os-collect-config refresh").Stderr

	testkit.Contains(t, log, "deploy_signal_id", "***")
	testkit.Lacks(t, log, "Signature=", testkit.Secret)
}

func TestSecretsReachNeitherTheLogsNorHeat(t *testing.T) {
	const script = `set -x; env; echo "$token" >&2; printf %s "$token" >$heat_outputs_path.result`

	s := newRefreshSite(t)
	config := strings.Replace(s.config("a", "web", 1, script), `web"}]`, `web?Signature=c2lnbmVk%3D"}]`, 1)
	config = withInput(withInput(config, "token", `"it's-s3cr3t"`), "deploy_password", `"hunter2&"`)
	config = withOptions(config, `"secret_inputs": ["token"], "timeuot": 5`)
	s.list(strings.Replace(config, "{", `{"outputs": [{"name": "result"}], `, 1))
	log := s.Run(0, "collect", "--once", "--debug").Stderr

	printed := s.told("web", "deploy_stdout") + s.told("web", "deploy_stderr")
	testkit.Contains(t, printed, "token=***\n", "deploy_password=***\n", "deploy_signal_id=***\n")
	testkit.Lacks(t, log+printed+s.Read("deployed/a.stdout.log")+s.Read("deployed/a.stderr.log"),
		"s3cr3t", "hunter2", "c2lnbmVk")
	testkit.Equal(t, "an output that the template asks for", s.told("web", "result"), "it's-s3cr3t")

	testkit.Contains(t, log, `has no option "timeuot"`, "did you mean timeout?")
	testkit.Contains(t, s.Try("doctor").Stdout, "[deployment.option]", "did you mean timeout?")
}

func TestAFailedPhaseTellsHeatNoSecret(t *testing.T) {
	s := newRefreshSite(t)
	s.step("pre-configure.d/10-dump", "cat $OS_CONFIG_FILES; exit 1")
	s.list(s.config("a", "web", 1, ""), withInput(s.config("b", "db", 1, ""), "deploy_password", `"hunter2"`))

	s.Run(4, "collect", "--once")

	printed := s.told("web", "deploy_stdout")
	testkit.Contains(t, printed, "deploy_password")
	testkit.Lacks(t, printed, "hunter2")
}
