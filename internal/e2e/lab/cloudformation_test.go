//go:build lab

package lab

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func page() string {
	reply, err := (&http.Client{Transport: &http.Transport{}}).Get("http://127.0.0.1/")
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()

	body, _ := io.ReadAll(reply.Body)

	return string(body)
}

func TestACloudFormationTemplateCompletes(t *testing.T) {
	t.Parallel()

	w := harness.CreateWebStack(t, "hello")
	m, root := w.Boot(t)

	w.Await("CREATE_COMPLETE")
	testkit.Equal(t, "the page", page(), "hello")
	testkit.Contains(t, w.Attribute("Ready", "Data"), "Application has completed configuration.")
	testkit.Contains(t, m.Run("os-collect-config doctor"), "its last run went to the end")
	testkit.Contains(t, testkit.Read(t, root+"/var/log/cfn-init.log"), `start the service "nginx"`)

	m.Run("systemctl stop nginx")
	m.HupUntil("the restart", func() bool { return page() == "hello" })
	testkit.Equal(t, "who ran the hook", testkit.Read(t, root+"/var/tmp/restarts"), "www-data\n")

	w.Greet("again", "UPDATE_COMPLETE")
	m.HupUntil("the update", func() bool { return page() == "again" })
	m.HupUntil("a pass at rest", func() bool { return true })

	logs := m.Run("cat /var/log/cfn-*.log; journalctl -o cat")
	testkit.Equal(t, "installs", strings.Count(testkit.Read(t, root+"/var/log/cfn-init.log"), "install with"), 1)
	testkit.Equal(t, "updates", strings.Count(testkit.Read(t, root+"/var/log/cfn-hup.log"), "for post.update"), 1)
	testkit.Lacks(t, logs, w.Attribute("Keys", "SecretAccessKey"), "Signature=")
}

// This test runs alone, since its nginx needs the same port as the other's.
func TestAFailingCommandFailsTheStack(t *testing.T) {
	const reason = `the command "check" failed with status 1: the page is empty`
	w := harness.CreateWebStack(t, "")
	m, _ := w.Boot(t)

	testkit.Contains(t, w.Await("CREATE_FAILED"), "cfn-init: "+reason)
	testkit.Contains(t, m.Run("os-collect-config doctor || echo status $?"), reason, "status 3")

	// The handle keeps the failure, so the update fails too. It reaches the server all the same.
	w.Greet("mended", "UPDATE_FAILED")
	m.HupUntil("the update", func() bool { return page() == "mended" })
	m.Run("os-collect-config doctor")

	// A new signal with the same id takes the failure's place.
	m.Run("bash /var/lib/heat-cfntools/cfn-userdata")
	w.Greet("complete", "UPDATE_COMPLETE")
}

// slowFrontEnd leads to the cfn API's TLS port, and holds each connection until open is closed.
func slowFrontEnd(t *testing.T, arrived chan<- struct{}, open <-chan struct{}) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	t.Cleanup(func() { listener.Close() })

	relay := func(near net.Conn) {
		defer near.Close()
		arrived <- struct{}{}
		<-open

		if far, err := net.Dial("tcp", "127.0.0.1:28000"); err == nil {
			defer far.Close()
			go func() { _, _ = io.Copy(near, far) }()
			_, _ = io.Copy(far, near)
		}
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go relay(near)
		}
	}()

	return "https://" + listener.Addr().String()
}

func TestCFNHupOnABadDay(t *testing.T) {
	t.Parallel()

	w := harness.CreateWebStack(t, "hello")
	files := w.Block().Get("config", "files")
	arrived := make(chan struct{}, 100)
	open := make(chan struct{})

	// The guest is this machine, so stand-ins say that every service is running, and the metadata is never applied.
	g := guest.New(t, harness.Binary(t), "")
	g.Env = append(g.Env, "PATH="+g.Path("bin"))
	g.Write("bin/systemctl", "#!/bin/sh\n")
	g.Write("bin/service", "#!/bin/sh\n")
	g.Write("certs/ca.pem", harness.LabCA(t))
	g.Write("hint", slowFrontEnd(t, arrived, open))
	g.Write("keys", files.Get("/etc/cfn/cfn-credentials", "content").Text())
	g.Write("cfn/cfn-hup.conf", "[main]\ncredential-file=keys\nstack="+w.Name+`
[page]
triggers=post.update
path=Resources.Server.Metadata.AWS::CloudFormation::Init.config.files./var/www/html/index.html.content
action=echo "$CFN_NEW_METADATA" >> began; while [ -e hold ]; do sleep 0.1; done; echo >> ended
`)

	// A server that does not answer: a pass gives up, and a second one beside it gives way.
	testkit.Contains(t, g.Run(1, "cfn", "hup", "--deploy-timeout=0.5").Stderr, "timed out")
	for len(arrived) > 0 {
		<-arrived
	}
	g.Write("hold", "")
	slow := g.Start("cfn", "hup")
	<-arrived
	testkit.Eventually(t, "the second pass to give way", func() bool {
		return strings.Contains(g.Try("cfn", "hup", "--deploy-timeout=0.5").Stderr, "another cfn-hup is still at work")
	})
	close(open)

	// A kill during the action: it is not run beside itself, and is run again afterwards.
	g.AwaitFile("began", "hello")
	g.AwaitFile("cfn-cache/cfn-hup.json", `"action"`)
	slow.Stop(syscall.SIGKILL)
	testkit.Contains(t, g.Run(0, "cfn", "hup").Stderr, "action is still running")
	testkit.Check(t, os.Remove(g.Path("hold")))
	testkit.Eventually(t, "the action to run again", func() bool {
		return strings.Contains(g.Run(0, "cfn", "hup").Stderr, "run the hook")
	})
	testkit.Equal(t, "at rest", g.Run(0, "cfn", "hup").Stderr, "")
	testkit.Equal(t, "runs", g.Read("began"), "\"hello\"\n\"hello\"\n")

	// Heat's refusals: a resource that the policy does not list, and a signal whose signature is wrong.
	refused := g.Run(1, "cfn", "get-metadata", "-s", w.Name, "-r", "Keys", "--credential-file", "keys")
	testkit.Contains(t, refused.Stderr, "AllowedResources")
	forged := strings.Replace(w.HandleURL(), "Signature=", "Signature=x", 1)
	testkit.Contains(t, g.Run(3, "cfn", "signal", "--id", "me", forged).Stderr, "403")

	arn := "arn:openstack:heat::" + w.Orchestrator[strings.LastIndex(w.Orchestrator, "/")+1:] +
		":stacks/" + w.Name + "/" + w.ID
	byARN := g.Run(0, "cfn", "get-metadata", "-s", arn, "-r", "Server", "--credential-file", "keys")
	testkit.Contains(t, byARN.Stdout, cfninit.Key)
}

func TestTheCFNInitGroupOnHeat(t *testing.T) {
	t.Parallel()

	structured := func(name, after, block string) string {
		return fmt.Sprintf(`  %[1]s_config:
    type: OS::Heat::StructuredConfig
    properties: {group: cfn-init, config: {config: %[3]s}}
  %[1]s:
    type: OS::Heat::StructuredDeployment
    depends_on: %[2]s
    properties: {config: {get_resource: %[1]s_config}, server: {get_resource: server}, input_values: {text: hi}}
`, name, after, block)
	}
	s := harness.Create(t, harness.Server("cfn", "hello"),
		structured("good", "server", "{files: {./made: {content: {get_input: text}}}}"),
		structured("bad", "good", "{commands: {a: {command: 'echo the cause; exit 3'}}}"))

	g := s.Boot("os-collect-config deploy")
	g.Start("collect")

	testkit.Contains(t, s.Await("CREATE_FAILED"), "resources.bad")
	testkit.Equal(t, "the file", g.Read("made"), "hi")
	testkit.Contains(t, s.Output("bad", "deploy_stderr"), `the command "a" failed with status 3: the cause`)
}
