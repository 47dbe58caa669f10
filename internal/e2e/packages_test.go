//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func dist(t *testing.T, pattern string) string {
	t.Helper()
	found, _ := filepath.Glob(testkit.Repo(t, "dist/"+strings.ReplaceAll(pattern, "ARCH", runtime.GOARCH)))
	if len(found) != 1 {
		t.Fatalf("dist has %d files like %s; run `make package`", len(found), pattern)
	}

	return found[0]
}

// debian returns a copy of a minimal Debian root.
func debian(t *testing.T) string {
	root := t.TempDir() + "/root"
	testkit.Tool(t, "cp", "-a", testkit.Repo(t, ".tools/debian"), root)

	return root
}

func chroot(t *testing.T, root, script string) string {
	t.Helper()
	return testkit.Tool(t, "env", "-i", "PATH=/usr/sbin:/usr/bin", "/usr/sbin/chroot", root, "sh", "-ec", script)
}

// packagedRoot returns a Debian root that has our package, and the user_data of the stack's server.
func packagedRoot(t *testing.T, s *stack) string {
	root := debian(t)
	testkit.Tool(t, "cp", dist(t, "*ARCH.deb"), root+"/agent.deb")
	chroot(t, root, "dpkg -i agent.deb")
	testkit.Write(t, root+"/var/lib/cloud/instance/user-data.txt", userData(t, s))

	// The lab's boot metadata does not list ec2; this is a second guard, and no part of the product's setup.
	guard := "[Manager]\nDefaultEnvironment=OS_EC2__METADATA_URL=" + guest.New(t, "", "").EC2 + "\n"
	testkit.Write(t, root+"/etc/systemd/system.conf.d/guard.conf", guard)

	return root
}

// bootSystemd boots root. With no network option, the machine shares this test's namespace, and so
// reaches the lab. Each boot has a boot id of its own.
func bootSystemd(t *testing.T, root string) *guest.Process {
	machine := guest.Launch(t, exec.Command("unshare", "-m",
		"systemd-nspawn", "-q", "-D", root, "--register=no", "--keep-unit", "--console=pipe", "-b"))
	t.Cleanup(func() { machine.Stop(syscall.SIGTERM) })

	return machine
}

func TestTheBinaryStaysSmall(t *testing.T) {
	t.Parallel()

	const limit = 13_000_000

	info, err := os.Stat(binary(t))
	testkit.Check(t, err)

	if info.Size() >= limit {
		t.Errorf("it has %d bytes, and the limit is %d", info.Size(), limit)
	}
}

func TestAShutdownUnderSystemd(t *testing.T) {
	t.Parallel()

	const where = "#!/bin/sh\nprintf '%s' \"$HOME $USER $PWD\" > $heat_outputs_path.result\n"
	s := create(t, server("cfn", "hello"),
		deployment{name: "a_returns", script: where + "systemctl poweroff\n"}.String(),
		deployment{name: "b_is_ended", script: echo + "systemctl poweroff; sleep 600\n", text: "b"}.String(),
		deployment{name: "c_follows", text: "c"}.String())
	s.awaitListed(3)
	root := packagedRoot(t, s)

	bootSystemd(t, root).Wait()
	markers, _ := filepath.Glob(root + "/var/lib/heat-config/deployed/*.stdout.log")
	testkit.Equal(t, "deployments started in the first boot", len(markers), 1)

	bootSystemd(t, root).Wait()
	testkit.Equal(t, "runs", testkit.Read(t, root+"/root/ran"), "CREATE b\n")

	bootSystemd(t, root)
	s.awaitResource("a_returns", "CREATE_COMPLETE")
	s.awaitResource("c_follows", "CREATE_COMPLETE")
	s.awaitResource("b_is_ended", "CREATE_IN_PROGRESS")
	testkit.Equal(t, "where", s.output("a_returns", "result"), "/root root /var/lib/heat-config/heat-config-script")
	testkit.Contains(t, chroot(t, root, "cat /var/lib/heat-config/deployed/.state/*.json"), `"state":"abandoned"`)
}

// A booted is a running machine that a test can enter.
type booted struct {
	t *testing.T
	// initPID is the number of its first process, as seen from outside.
	initPID string
}

func enter(t *testing.T, machine *guest.Process) booted {
	children := testkit.Read(t, fmt.Sprintf("/proc/%d/task/%[1]d/children", machine.PID()))

	return booted{t: t, initPID: strings.TrimSpace(children)}
}

// run runs script in the machine, and returns its output.
func (m booted) run(script string) string {
	m.t.Helper()
	out := testkit.Tool(m.t, "env", "-i", "PATH=/usr/sbin:/usr/bin",
		"nsenter", "-a", "-t", m.initPID, "sh", "-ec", script)

	return strings.TrimSpace(out)
}

// show returns a property of the agent's unit.
func (m booted) show(property string) string {
	return m.run("systemctl show --value -p " + property + " os-collect-config")
}

func (m booted) journal() string { return m.run("journalctl -o cat -u os-collect-config") }

func TestUnderSystemd(t *testing.T) {
	t.Parallel()

	const restart = "#!/bin/sh\nset -e\nsystemctl restart os-collect-config\n" +
		"until journalctl -u os-collect-config | grep -q 'waiting for the command'; do sleep 0.2; done\n"
	first := deployment{name: "step1", script: restart + echo}.String()
	s := create(t, server("cfn", "hello"), first)
	root := packagedRoot(t, s)
	machine := bootSystemd(t, root)
	s.await("CREATE_COMPLETE")

	m := enter(t, machine)
	status := m.run("os-collect-config status --wait --timeout 60")
	testkit.Contains(t, status, "service: running", "step1 (script): signalled, status 0")
	testkit.Equal(t, "runs", testkit.Read(t, root+"/root/ran"), "CREATE x\n")
	testkit.Contains(t, m.journal(),
		"waiting for the command that an earlier agent left running", "signalled deployment step1")
	testkit.Eventually(t, "the status line", func() bool { return m.show("StatusText") == "the metadata is applied" })

	for _, flag := range []string{"--use-journal", "--use-syslog"} {
		stderr := m.run("os-collect-config --print --heat-user-id=u heat " + flag + " >/dev/null")
		testkit.Equal(t, "standard error with "+flag, stderr, "")
	}
	testkit.Eventually(t, "both log lines", func() bool {
		logged := m.run("journalctl -t os-collect-config -p warning -o json --grep 'has no auth_url' || true")

		return strings.Contains(logged, `"_TRANSPORT":"journal"`) && strings.Contains(logged, `"_TRANSPORT":"syslog"`)
	})

	pid := m.show("MainPID")
	testkit.Write(t, root+"/etc/os-collect-config.conf.d/pace.conf", labPace+"debug = true\n")
	m.run("systemctl reload os-collect-config")
	testkit.Eventually(t, "the reload", func() bool { return strings.Contains(m.journal(), "cfn: polled") })
	testkit.Equal(t, "pid after a reload", m.show("MainPID"), pid)

	// A command that outlasts the watchdog does not fire it; a frozen agent does.
	const quickWatchdog = "[Service]\nWatchdogSec=3\nRestartSec=0\n"
	testkit.Write(t, root+"/etc/systemd/system/os-collect-config.service.d/quick.conf", quickWatchdog)
	m.run("systemctl daemon-reload; systemctl restart os-collect-config")
	pid = m.show("MainPID")

	slow := deployment{name: "step2", script: "#!/bin/sh\nsleep 7\nheat-config-notify --help\n"}.String()
	s.update(server("cfn", "hello"), first, slow)
	s.await("UPDATE_COMPLETE")
	testkit.Equal(t, "pid after a long command", m.show("MainPID"), pid)

	m.run("kill -STOP " + pid)
	testkit.Eventually(t, "a new agent", func() bool {
		return m.show("MainPID") != pid && m.show("ActiveState") == "active"
	})
	testkit.Contains(t, m.journal(), "Watchdog timeout")

	testkit.Equal(t, "systemd-analyze verify", m.run("systemd-analyze verify --man=no os-collect-config.service"), "")
}

func TestAsAContainersFirstProcess(t *testing.T) {
	t.Parallel()

	const awaitReaping = `(sh -c 'echo $$$$ > orphan' &); ` +
		`until [ -s orphan ] && [ ! -e /proc/$$(cat orphan) ]; do sleep 0.05; done; exit 9`
	g := guest.Of(t, binary(t), testkit.NewHeat(t, "{}"), awaitReaping)
	g.Prefix = []string{"unshare", "--pid", "--fork", "--mount-proc"}

	g.Run(9, "--one-time", "--command-timeout=60")
}

func TestDebReplacesThePythonPackage(t *testing.T) {
	t.Parallel()

	const edited = "[DEFAULT]\ncommand = os-refresh-config\n"
	root := debian(t)
	testkit.Tool(t, "cp", testkit.Repo(t, ".tools/python-agent.deb"), root+"/python.deb")
	testkit.Tool(t, "cp", dist(t, "*ARCH.deb"), root+"/agent.deb")
	testkit.Write(t, root+"/etc/os-collect-config.conf", edited)

	// Its hundreds of dependencies play no part; two stand-ins let its own scripts run.
	for _, helper := range []string{"py3compile", "py3clean"} {
		testkit.Write(t, root+"/usr/bin/"+helper, "#!/bin/sh\n")
	}

	chroot(t, root, "dpkg -i --force-depends python.deb; dpkg -i agent.deb; dpkg -i agent.deb")
	testkit.Equal(t, "config", testkit.Read(t, root+"/etc/os-collect-config.conf"), edited)

	installed := chroot(t, root, "dpkg -S /usr/bin/os-collect-config; os-collect-config selftest")
	testkit.Contains(t, installed, "os-collect-config: /usr/bin", "selftest passed")

	left := chroot(t, root, "dpkg -l; dpkg -P os-collect-config; ls /etc /etc/systemd/system/*.wants")
	testkit.Lacks(t, left, "ii  python3-os-collect-config", "os-collect-config.service")
}

func TestPackageContents(t *testing.T) {
	t.Parallel()

	remarks := testkit.Tool(t, "lintian", "--allow-root", "--fail-on=error",
		dist(t, "*amd64.deb"), dist(t, "*arm64.deb"))
	testkit.Lacks(t, "\n"+remarks, "\nE: ")

	provides := testkit.Tool(t, "dpkg-deb", "-f", dist(t, "*ARCH.deb"), "Provides")
	testkit.Equal(t, "the deb provides", provides, "python3-os-collect-config\n")

	for _, pattern := range []string{"*x86_64.rpm", "*aarch64.rpm"} {
		rpm := dist(t, pattern)
		testkit.Contains(t, testkit.Tool(t, "rpm", "-qlp", rpm),
			"/usr/bin/os-collect-config\n",
			"/etc/os-collect-config.conf\n",
			"/usr/lib/systemd/system/os-collect-config.service\n",
			"/usr/libexec/os-collect-config/heat-config-notify\n",
			"/usr/libexec/os-collect-config/os-apply-config\n",
			"/usr/libexec/os-collect-config/os-refresh-config\n",
			"/usr/share/man/man8/os-collect-config-doctor.8.gz\n",
			"/usr/share/bash-completion/completions/os-collect-config\n")
	}

	again := t.TempDir()
	testkit.Tool(t, "make", "-C", testkit.Repo(t, ""), "package", "DIST="+again)
	checksums := testkit.Read(t, again+"/SHA256SUMS")
	testkit.Equal(t, "checksums of a second build", checksums, testkit.Read(t, dist(t, "SHA256SUMS")))
}

func TestInstallsOutsideTheCheckout(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	testkit.Tool(t, "tar", "-xzf", dist(t, "*ARCH.tar.gz"), "-C", dir, "--strip-components=1")

	testkit.Tool(t, "git", "clone", "-q", "file://"+testkit.Repo(t, ""), dir+"/clone")
	testkit.Tool(t, "make", "-C", dir+"/clone", "install", "DESTDIR="+dir+"/stage", "PREFIX=/opt/agent")
	commit := strings.TrimSpace(testkit.Tool(t, "git", "-C", dir+"/clone", "rev-parse", "--short=12", "HEAD"))
	testkit.Check(t, os.RemoveAll(dir+"/clone"))

	for _, prefix := range []string{dir + "/usr", dir + "/stage/opt/agent"} {
		g := guest.New(t, prefix+"/bin/os-collect-config", "")
		shown := g.Run(0, "selftest").Stdout
		shown += g.Run(0, "--version").Stdout
		testkit.Contains(t, shown, "selftest passed", commit)

		for _, name := range plan.OldNames() {
			testkit.Contains(t, testkit.Tool(t, prefix+"/libexec/os-collect-config/"+name, "--help"), "Usage")
		}
	}

	unit := testkit.Read(t, dir+"/stage/opt/agent/lib/systemd/system/os-collect-config.service")
	testkit.Contains(t, unit, "ExecStart=/opt/agent/bin/")
}

func TestSelftestNeedsNoRootAndAlmostNoSystem(t *testing.T) {
	t.Parallel()

	root := t.TempDir()
	testkit.Tool(t, "install", "-D", binary(t), root+"/agent")
	testkit.Tool(t, "install", "-D", "/bin/busybox", root+"/bin/sh")
	testkit.Tool(t, "install", "-d", "-m1777", root+"/tmp")
	testkit.Check(t, os.Chmod(root, 0o755))

	shown := testkit.Tool(t, "env", "-i", "/usr/sbin/chroot", "--userspec=65534:65534", root, "/agent", "selftest")

	testkit.Contains(t, shown, "selftest passed")
}

func TestTheElementPassesDibLint(t *testing.T) {
	t.Parallel()

	// It calls Python by a name that Debian does not give it.
	tools := t.TempDir()
	testkit.Check(t, os.Symlink("/usr/bin/python3", tools+"/python"))

	said := testkit.Tool(t, "env", "-C", testkit.Repo(t, ""), "PATH="+tools+":/usr/bin:/bin",
		"ELEMENTS_DIR=packaging/elements", "LIB_DIR="+t.TempDir(), "bash", testkit.Repo(t, ".tools/dib-lint"))

	testkit.Contains(t, said, "Checking packaging/elements/os-collect-config-go/install.d/", "\nPASS\n")
}

func TestElement(t *testing.T) {
	t.Parallel()

	root := debian(t)
	element := testkit.Repo(t, "packaging/elements/os-collect-config-go")
	hooks := root + "/tmp/in_target.d"
	testkit.Tool(t, "cp", "-a", element, hooks)
	testkit.Tool(t, "env",
		"TMP_HOOKS_PATH="+hooks,
		"DIB_OS_COLLECT_CONFIG_TARBALL="+dist(t, "*ARCH.tar.gz"),
		"DIB_OS_COLLECT_CONFIG_CA="+labFile("ca.pem"),
		element+"/extra-data.d/50-os-collect-config")

	const install = "/tmp/in_target.d/install.d/*; /tmp/in_target.d/post-install.d/*; os-collect-config trust list"
	testkit.Contains(t, chroot(t, root, install), "selftest passed", "CN=Lab Root CA")
	testkit.Contains(t, chroot(t, root, "cfn-create-aws-symlinks"), "cfn-init -> /usr/bin/os-collect-config")

	g := guest.New(t, binary(t), "")
	testkit.Contains(t, g.Run(0, "check", "--strict", "--root", root).Stdout, "0 errors, 0 warnings")
}
