//go:build e2e

package e2e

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
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// deliver saves the parts of the server's user_data as cloud-init would.
func (w webStack) deliver(root string) {
	const save = `
import email, pathlib, sys
folder = pathlib.Path(sys.argv[1], "var/lib/heat-cfntools")
folder.mkdir(mode=0o700, parents=True)
for part in email.message_from_string(sys.argv[2]).get_payload():
    if part.get_content_subtype() in ("x-cfninitdata", "cloud-boothook"):
        (folder / part.get_filename()).write_bytes(part.get_payload(decode=True))`

	testkit.Tool(w.t, "/usr/bin/python3", "-c", save, root, w.userData())
}

// provision stands for cloud-init, which runs Heat's boothook and then the user script.
const provision = `[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=bash /var/lib/heat-cfntools/boothook.sh
ExecStart=bash /var/lib/heat-cfntools/cfn-userdata
[Install]
WantedBy=multi-user.target
`

// boot starts the server from an image with our two packages, no Python, and an apt whose lists are empty.
func (w webStack) boot(t *testing.T) (booted, string) {
	return w.bootWithRepository(t, testkit.Repo(t, ".tools/repository"))
}

func (w webStack) bootWithRepository(t *testing.T, packages string) (booted, string) {
	root := debian(t)
	testkit.Tool(t, "cp", dist(t, "*ARCH.deb"), dist(t, "*all.deb"), root+"/tmp")
	testkit.Write(t, root+"/etc/systemd/system/provision.service", provision)
	chroot(t, root, "dpkg -i /tmp/*.deb; systemctl enable provision; rm -r /var/lib/apt/lists/*; ! command -v python3")

	repository := testkit.Serve(t, http.FileServer(http.Dir(packages)), nil)
	testkit.Write(t, root+"/etc/apt/sources.list", "deb [trusted=yes] "+repository+" ./\n")
	// Otherwise the packages would start their services themselves.
	testkit.Write(t, root+"/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
	guard := "[ec2]\nmetadata_url = " + guest.New(t, "", "").EC2 + "\n"
	testkit.Write(t, root+"/etc/os-collect-config.conf.d/guard.conf", guard)

	w.deliver(root)
	machine := bootSystemd(t, root)
	t.Cleanup(func() {
		for _, name := range []string{"cfn-init", "cfn-signal", "cfn-hup"} {
			if log, _ := os.ReadFile(root + "/var/log/" + name + ".log"); t.Failed() {
				t.Logf("%s.log:\n%s", name, log)
			}
		}
	})
	testkit.Eventually(t, "the user script", func() bool {
		_, err := os.Stat(root + "/var/log/cfn-signal.log")

		return err == nil
	})

	return enter(t, machine), root
}

func page() string {
	reply, err := (&http.Client{Transport: &http.Transport{}}).Get("http://127.0.0.1/")
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()

	body, _ := io.ReadAll(reply.Body)

	return string(body)
}

// hupUntil makes passes until done, since one gives way to a pass that cron has started.
func (m booted) hupUntil(what string, done func() bool) {
	m.t.Helper()
	testkit.Eventually(m.t, what, func() bool {
		return !strings.Contains(m.run("env -i /opt/aws/bin/cfn-hup -f"), "left to the next") && done()
	})
}

func TestACloudFormationTemplateCompletes(t *testing.T) {
	t.Parallel()

	w := createWebStack(t, "hello")
	m, root := w.boot(t)

	w.await("CREATE_COMPLETE")
	testkit.Equal(t, "the page", page(), "hello")
	testkit.Contains(t, w.attribute("Ready", "Data"), "Application has completed configuration.")
	testkit.Contains(t, m.run("os-collect-config doctor"), "its last run went to the end")
	testkit.Contains(t, testkit.Read(t, root+"/var/log/cfn-init.log"), `start the service "nginx"`)

	m.run("systemctl stop nginx")
	m.hupUntil("the restart", func() bool { return page() == "hello" })
	testkit.Equal(t, "who ran the hook", testkit.Read(t, root+"/var/tmp/restarts"), "www-data\n")

	w.greet("again", "UPDATE_COMPLETE")
	m.hupUntil("the update", func() bool { return page() == "again" })
	m.hupUntil("a pass at rest", func() bool { return true })

	logs := m.run("cat /var/log/cfn-*.log; journalctl -o cat")
	testkit.Equal(t, "installs", strings.Count(testkit.Read(t, root+"/var/log/cfn-init.log"), "install with"), 1)
	testkit.Equal(t, "updates", strings.Count(testkit.Read(t, root+"/var/log/cfn-hup.log"), "for post.update"), 1)
	testkit.Lacks(t, logs, w.attribute("Keys", "SecretAccessKey"), "Signature=")
}

func TestAFailingCommandFailsTheStack(t *testing.T) {
	t.Parallel()

	const reason = `the command "check" failed with status 1: the page is empty`
	w := createWebStack(t, "")
	m, _ := w.boot(t)

	testkit.Contains(t, w.await("CREATE_FAILED"), "cfn-init: "+reason)
	testkit.Contains(t, m.run("os-collect-config doctor || echo status $?"), reason, "status 3")

	// The handle keeps the failure, so the update fails too. It reaches the server all the same.
	w.greet("mended", "UPDATE_FAILED")
	m.hupUntil("the update", func() bool { return page() == "mended" })
	m.run("os-collect-config doctor")

	// A new signal with the same id takes the failure's place.
	m.run("bash /var/lib/heat-cfntools/cfn-userdata")
	w.greet("complete", "UPDATE_COMPLETE")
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

	w := createWebStack(t, "hello")
	files := w.block().Get("config", "files")
	arrived := make(chan struct{}, 100)
	open := make(chan struct{})

	// The guest is this machine, so stand-ins say that every service is running, and the metadata is never applied.
	g := guest.New(t, binary(t), "")
	g.Env = append(g.Env, "PATH="+g.Path("bin"))
	g.Write("bin/systemctl", "#!/bin/sh\n")
	g.Write("bin/service", "#!/bin/sh\n")
	g.Write("certs/ca.pem", labCA(t))
	g.Write("hint", slowFrontEnd(t, arrived, open))
	g.Write("keys", files.Get("/etc/cfn/cfn-credentials", "content").Text())
	g.Write("cfn/cfn-hup.conf", "[main]\ncredential-file=keys\nstack="+w.name+`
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
	refused := g.Run(1, "cfn", "get-metadata", "-s", w.name, "-r", "Keys", "--credential-file", "keys")
	testkit.Contains(t, refused.Stderr, "AllowedResources")
	forged := strings.Replace(w.handleURL(), "Signature=", "Signature=x", 1)
	testkit.Contains(t, g.Run(3, "cfn", "signal", "--id", "me", forged).Stderr, "403")

	arn := "arn:openstack:heat::" + w.orchestrator[strings.LastIndex(w.orchestrator, "/")+1:] +
		":stacks/" + w.name + "/" + w.id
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
	s := create(t, server("cfn", "hello"),
		structured("good", "server", "{files: {./made: {content: {get_input: text}}}}"),
		structured("bad", "good", "{commands: {a: {command: 'echo the cause; exit 3'}}}"))

	g := s.boot("os-collect-config deploy")
	g.Start("collect")

	testkit.Contains(t, s.await("CREATE_FAILED"), "resources.bad")
	testkit.Equal(t, "the file", g.Read("made"), "hi")
	testkit.Contains(t, s.output("bad", "deploy_stderr"), `the command "a" failed with status 3: the cause`)
}
