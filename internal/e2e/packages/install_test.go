//go:build packages

package packages

import (
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestAsAContainersFirstProcess(t *testing.T) {
	t.Parallel()

	const awaitReaping = `(sh -c 'echo $$$$ > orphan' &); ` +
		`until [ -s orphan ] && [ ! -e /proc/$$(cat orphan) ]; do sleep 0.05; done; exit 9`
	g := guest.Of(t, harness.Binary(t), testkit.NewHeat(t, "{}"), awaitReaping)
	g.Prefix = []string{"unshare", "--pid", "--fork", "--mount-proc"}

	g.Run(9, "--one-time", "--command-timeout=60")
}

func TestDebReplacesThePythonPackage(t *testing.T) {
	t.Parallel()

	const edited = "[DEFAULT]\ncommand = os-refresh-config\n"
	root := harness.Debian(t)
	testkit.Tool(t, "cp", testkit.Repo(t, ".tools/python-agent.deb"), root+"/python.deb")
	testkit.Tool(t, "cp", harness.Dist(t, "*ARCH.deb"), root+"/agent.deb")
	testkit.Write(t, root+"/etc/os-collect-config.conf", edited)

	// Its hundreds of dependencies play no part; two stand-ins let its own scripts run.
	for _, helper := range []string{"py3compile", "py3clean"} {
		testkit.Write(t, root+"/usr/bin/"+helper, "#!/bin/sh\n")
	}

	harness.Chroot(t, root, "dpkg -i --force-depends python.deb; dpkg -i agent.deb; dpkg -i agent.deb")
	testkit.Equal(t, "config", testkit.Read(t, root+"/etc/os-collect-config.conf"), edited)

	installed := harness.Chroot(t, root, "dpkg -S /usr/bin/os-collect-config; os-collect-config selftest")
	testkit.Contains(t, installed, "os-collect-config: /usr/bin", "selftest passed")

	left := harness.Chroot(t, root, "dpkg -l; dpkg -P os-collect-config; ls /etc /etc/systemd/system/*.wants")
	testkit.Lacks(t, left, "ii  python3-os-collect-config", "os-collect-config.service")
}

func TestPackageContents(t *testing.T) {
	t.Parallel()

	remarks := testkit.Tool(t, "lintian", "--allow-root", "--fail-on=error",
		harness.Dist(t, "*amd64.deb"), harness.Dist(t, "*arm64.deb"))
	testkit.Lacks(t, "\n"+remarks, "\nE: ")

	provides := testkit.Tool(t, "dpkg-deb", "-f", harness.Dist(t, "*ARCH.deb"), "Provides")
	testkit.Equal(t, "the deb provides", provides, "python3-os-collect-config\n")

	for _, pattern := range []string{"*x86_64.rpm", "*aarch64.rpm"} {
		rpm := harness.Dist(t, pattern)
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

	checksums := testkit.Read(t, makePackages(t)+"/SHA256SUMS")
	testkit.Equal(t, "checksums of a second build", checksums, testkit.Read(t, harness.Dist(t, "SHA256SUMS")))
}

func TestInstallsOutsideTheCheckout(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	testkit.Tool(t, "tar", "-xzf", harness.Dist(t, "*ARCH.tar.gz"), "-C", dir, "--strip-components=1")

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
	testkit.Tool(t, "install", "-D", harness.Binary(t), root+"/agent")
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
