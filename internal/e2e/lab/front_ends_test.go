//go:build lab

package lab

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func freePort(t *testing.T) string {
	url := testkit.ClosedURL(t)

	return url[strings.LastIndexByte(url, ':')+1:]
}

// daemon runs a server until the test ends, once it listens on port.
func daemon(t *testing.T, port string, cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Apache signals its whole group when it stops
	p := guest.Launch(t, cmd)
	t.Cleanup(func() { p.Stop(syscall.SIGTERM) })

	testkit.Eventually(t, cmd.Path+" to listen", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return false
		}

		return conn.Close() == nil
	})
}

// tunnel returns a proxy that sends each connection to the address that route gives, or refuses it.
func tunnel(t *testing.T, route func(address string) string) string {
	connect := func(w http.ResponseWriter, r *http.Request) {
		server, err := net.Dial("tcp", route(r.Host))
		if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		defer server.Close()

		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")

		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}

	return testkit.Serve(t, http.HandlerFunc(connect), nil)
}

// cuttableProxy refuses every connection while the file exists.
func cuttableProxy(t *testing.T, file string) string {
	return tunnel(t, func(address string) string {
		if _, err := os.Stat(file); err == nil {
			return ""
		}

		return address
	})
}

// A member is one back end of the balancer, in front of the real cfn API.
type member struct {
	url      string
	requests atomic.Int32
	stop     func()
}

func startMember(t *testing.T) *member {
	m := &member{}
	rewrite := func(r *httputil.ProxyRequest) {
		m.requests.Add(1)
		r.SetURL(&url.URL{Scheme: "http", Host: "127.0.0.1:28501"})
		r.Out.Host = r.In.Host
		r.Out.Header.Set("X-Forwarded-Proto", r.In.Header.Get("X-Forwarded-Proto"))
	}

	var err error
	m.url, m.stop, err = heatsim.Serve(&httputil.ReverseProxy{Transport: &http.Transport{}, Rewrite: rewrite}, nil)
	testkit.Check(t, err)
	t.Cleanup(m.stop)

	return m
}

// apacheCommand returns Apache, ready to run in dir with the settings that the manual shows.
func apacheCommand(t *testing.T, dir string) *exec.Cmd {
	const modules = "mpm_event authz_core env headers ssl " +
		"proxy proxy_http proxy_balancer slotmem_shm lbmethod_byrequests"

	config := "ServerName localhost\nServerRoot " + dir + "\n" +
		"PidFile pid\nDefaultRuntimeDir .\nErrorLog error.log\nUser nobody\nGroup nogroup\n"
	for module := range strings.FieldsSeq(modules) {
		config += fmt.Sprintf("LoadModule %s_module /usr/lib/apache2/modules/mod_%[1]s.so\n", module)
	}
	config += "Include " + testkit.Repo(t, "testdata/front-ends/apache.conf") + "\n"

	return exec.Command("/usr/sbin/apache2", "-DFOREGROUND", "-f", testkit.Write(t, dir+"/httpd.conf", config))
}

func TestBehindApache(t *testing.T) {
	t.Parallel()

	ca := testkit.Issue(t, pki.CA("Company CA"), nil)
	front := testkit.Issue(t, pki.Leaf("front"), ca)
	client := testkit.Issue(t, pki.Leaf("guest"), ca)
	revoked := testkit.Issue(t, pki.Leaf("gone"), ca)
	nextWeek := time.Now().AddDate(0, 0, 7)

	dir := t.TempDir()
	testkit.Write(t, dir+"/server.pem", front.PEM()+front.KeyPEM())
	testkit.Write(t, dir+"/ca.pem", ca.PEM())
	testkit.Write(t, dir+"/crl.pem", testkit.CRL(t, ca, nextWeek, revoked))

	member1 := startMember(t)
	member2 := startMember(t)
	caHost, stopCAHost, err := heatsim.Serve(testkit.Answer(200, harness.LabCA(t)+ca.PEM()), nil)
	testkit.Check(t, err)
	defer stopCAHost()

	port := freePort(t)
	caPort := freePort(t)
	apache := apacheCommand(t, dir)
	apache.Env = []string{
		"DIR=" + dir,
		"PORT=" + port,
		"CA_PORT=" + caPort,
		"MEMBER1=" + member1.url,
		"MEMBER2=" + member2.url,
		"CA_HOST=" + caHost,
	}
	daemon(t, port, apache)

	s := harness.Create(t, harness.Server("cfn", "hello"), harness.Chain(3))
	config := harness.LabPace + "command = " + guest.Deploy + "\n" +
		"[tls]\ncert_file = @/client.pem\ncrl_file = @/crl.pem\n" +
		"ca_url = http://127.0.0.1:" + caPort + "/ca.pem\n" +
		"ca_fingerprint = " + certfile.Fingerprint(ca.Cert) + "\n"
	g := guest.New(t, harness.Binary(t), config)
	g.Write("cfn-init-data", s.BootMetadata().Compact())
	g.Write("client.pem", client.PEM()+client.KeyPEM())
	g.Write("crl.pem", testkit.CRL(t, ca, nextWeek, revoked))
	// Heat signs its signal URLs for port 28000, so that address is routed to Apache, for polls too.
	g.Env = append(g.Env, "https_proxy="+tunnel(t, func(string) string { return "127.0.0.1:" + port }))

	agent := g.Start()
	g.AwaitFile("ran", "CREATE x+\n")
	if member1.requests.Load() == 0 || member2.requests.Load() == 0 {
		t.Errorf("the members got %d and %d requests", member1.requests.Load(), member2.requests.Load())
	}

	member1.stop()
	stopCAHost()
	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "runs", g.Read("ran"), "CREATE x\nCREATE x+\nCREATE x++\n")

	g.Write("client.pem", revoked.PEM()+revoked.KeyPEM())
	agent.Await(`the server refused our client certificate "CN=gone"`)
	testkit.Contains(t, agent.Log(), "revoked certificate")

	g.Write("client.pem", client.PEM()+client.KeyPEM())
	g.Write("crl.pem", testkit.CRL(t, ca, nextWeek, front))
	agent.Await(`was revoked by "CN=Company CA"`)
}

func TestLabFrontEnds(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "hello"))
	g := guest.New(t, harness.Binary(t), s.Section("cfn"))
	g.Boot(harness.LabCA(t), "{}")
	poll := func(code int, url string, flags ...string) guest.Result {
		args := append([]string{"collect", "--once", "--print", "cfn", "--cfn-metadata-url", url}, flags...)

		return g.Run(code, args...)
	}

	clientCert := []string{
		"--tls-cert-file",
		harness.LabFile("client.crt"),
		"--tls-key-file",
		harness.LabFile("client.key"),
	}
	testkit.Contains(t, poll(0, "https://127.0.0.1:28001/v1/", clientCert...).Stdout, "hello")

	const underAPath = "https://127.0.0.1:28003/heat-api-cfn/v1/"
	testkit.Contains(t, poll(0, underAPath).Stdout, "hello")
	testkit.Contains(t, poll(0, underAPath, "--cfn-signature-version=2").Stdout, "hello")

	fallenBack := poll(0, testkit.ClosedURL(t)+"/v1/", "--cfn-fallback-url=https://localhost:28000/v1/")
	testkit.Contains(t, fallenBack.Stdout, "hello")

	testkit.Contains(t, poll(3, "https://127.0.0.1:28002/v1/").Stderr, "rewrites the Host header")
}

func TestThroughTinyproxy(t *testing.T) {
	t.Parallel()

	port := freePort(t)
	dir := t.TempDir()
	config := "Listen 127.0.0.1\nPort " + port + "\nBasicAuth guest proxy-password\n" +
		"LogLevel Connect\nLogFile \"" + dir + "/log\"\n"
	daemon(t, port, exec.Command("tinyproxy", "-d", "-c", testkit.Write(t, dir+"/conf", config)))

	s := harness.Create(t, harness.Server("heat", "hello"), harness.Chain(1))
	g := s.Boot(guest.Deploy)

	g.Env = append(g.Env, "https_proxy=http://guest:wrong-password@127.0.0.1:"+port)
	r := g.Run(3, "collect", "--once", "--print")
	testkit.Contains(t, r.Stderr, "the proxy 127.0.0.1:"+port+" answered 40")
	testkit.Lacks(t, r.Stderr, "wrong-password")

	g.Env = append(g.Env, "https_proxy=http://guest:proxy-password@127.0.0.1:"+port)
	g.Start()
	s.Await("CREATE_COMPLETE")
	testkit.Contains(t, testkit.Read(t, dir+"/log"),
		"CONNECT 127.0.0.1:28005", "CONNECT 127.0.0.1:28004", "CONNECT 127.0.0.1:28000")
}

func wantValidCloudConfig(t *testing.T, text string) {
	// Debian's cloud-init is unpacked, not installed: installed, it would reconfigure the machine.
	unpacked := testkit.Repo(t, ".tools/cloud-init")
	cloudConfig := testkit.Write(t, t.TempDir()+"/cloud-config", text)
	verdict := testkit.Tool(t, "env", "PYTHONPATH="+unpacked+"/usr/lib/python3/dist-packages",
		"/usr/bin/python3", "-B", unpacked+"/usr/bin/cloud-init", "schema", "--config-file", cloudConfig)
	testkit.Contains(t, verdict, "Valid cloud-config")
}

func TestEmbeddedCAIsValidForItsReaders(t *testing.T) {
	t.Parallel()

	g := guest.New(t, harness.Binary(t), "")
	embed := func(format string) string {
		return g.Run(0, "trust", "embed", "--format", format, harness.LabFile("ca.pem")).Stdout
	}

	wantValidCloudConfig(t, embed("cloud-config"))

	_, resources, _ := strings.Cut(embed("heat"), "resources:\n")
	s := harness.Create(t, resources)
	g.Write("user-data", s.Attribute("cloud_ca", "config"))
	testkit.Contains(t, g.Run(0, "trust", "list", "--tls-trust=user_data").Stdout, "CN=Lab Root CA")
}

func TestDoctor(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "hello"),
		harness.Deployment{Name: "a"}.String(),
		harness.Deployment{Name: "b", Signal: "heat"}.String(),
		harness.Deployment{Name: "c", Signal: "request"}.String(),
		harness.Deployment{Name: "d", Signal: "zaqar"}.String())
	g := guest.New(t, harness.Binary(t), s.Section("cfn"))
	g.Boot(harness.LabCA(t), "{}")
	secret := s.BootMetadata().Get("os-collect-config", "cfn", "secret_access_key").Text()

	closed := testkit.ClosedURL(t)
	mistakes := map[string][]string{
		"--tls-trust=system": {"tls.unknown-ca", "CN=Lab Root CA", "sha256 ", "looked in system: "},

		"--cfn-ca_certificate=/nonexistent/ca.pem":       {"tls.ca-unreadable", "/nonexistent/ca.pem"},
		"--cfn-metadata-url=" + closed + "/v1/":          {"connection.refused", "nothing is listening"},
		"--cfn-metadata-url=https://127.0.0.1:28501/v1/": {"tls.plain-port"},
		"--cfn-metadata-url=https://127.0.0.1:28001/v1/": {"tls.client-cert-wanted"},
		"--cfn-metadata-url=https://127.0.0.1:28002/v1/": {"credentials.host-rewritten", "heat-backend.test"},
		"--cfn-stack-name=elsewhere":                     {"resource.", "stack_name"},
		"--cfn-secret-access-key=mistaken-key": {
			"credentials.refused", "wrong secret", "ruled out: a rewritten Host", "ruled out: an old date",
		},
	}
	for flag, want := range mistakes {
		r := g.Run(3, "doctor", "--debug", flag, "cfn")
		testkit.Contains(t, r.Stdout, append(want, "fix: ")...)
		testkit.Lacks(t, r.Stdout+r.Stderr, secret, "mistaken-key", "Signature=")
	}

	var healthy guest.Result
	s.Poll("all four deployments", func() bool {
		healthy = g.Try("doctor", "cfn")

		return strings.Contains(healthy.Stdout, "4 deployments")
	})
	testkit.Contains(t, healthy.Stdout,
		"signal to https://127.0.0.1:28000",
		"signal to https://127.0.0.1:28080",
		"signal by Heat's API",
		"signal by Zaqar",
		// Every endpoint is in order, so the one error is that no agent is there to use them.
		"error    service     [service.stopped]",
		"\n1 error,")
	testkit.Equal(t, "exit code", healthy.Code, 3)
	testkit.Lacks(t, healthy.Stdout, "temp_url_sig", "Signature=")

	testkit.Equal(t, "made a cache", g.Has("cache"), false)
	s.AwaitResource("a", "CREATE_IN_PROGRESS")
}
