//go:build e2e

package e2e

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// makeUsrReadOnly mounts root's /usr read-only until the test ends.
func makeUsrReadOnly(t *testing.T, root string) {
	testkit.Tool(t, "mount", "--bind", "-o", "ro", root+"/usr", root+"/usr")
	t.Cleanup(func() { testkit.Check(t, syscall.Unmount(root+"/usr", syscall.MNT_DETACH)) })
}

func TestIgnitionInstallsTheAgentBesideAReadOnlyUsr(t *testing.T) {
	t.Parallel()

	const script = "#!/bin/sh -e\n! touch /usr/local/written\n" +
		"os-collect-config --version >&2; os-apply-config --help >&2; cfn-signal --help >&2\n" +
		"os-apply-config --key greeting >$heat_outputs_path.result\n"
	s := create(t, server("cfn", "hello"), deployment{name: "step", script: script}.String())

	scratch := t.TempDir()
	ours := bootstrapFor(t, hostBinary(t, httptest.NewUnstartedServer(nil)), "--format=ignition")
	unpacked := testkit.Repo(t, ".tools/ignition")
	testkit.Tool(t, unpacked+"/usr/bin/ignition-validate", testkit.Write(t, scratch+"/ours.ign", ours))
	userData := testkit.Write(t, scratch+"/heats.ign", heatUserData(t, "SOFTWARE_CONFIG", s.bootMetadata(), ours))

	root := debian(t)
	guardEC2(t, root)
	// Ignition enables a unit by a preset, which systemd applies at the first boot.
	testkit.Check(t, os.Remove(root+"/etc/machine-id"))
	chroot(t, root, "systemctl -q mask systemd-firstboot systemd-networkd systemd-networkd.socket")
	makeUsrReadOnly(t, root)

	// Ignition labels its files for SELinux, of which this root has no policy.
	testkit.Write(t, root+"/etc/selinux/config", "SELINUX=disabled\nSELINUXTYPE=none\n")
	testkit.Write(t, scratch+"/setfiles", "#!/bin/sh\n")

	// The platform "file" asks no metadata service.
	for _, stage := range []string{"fetch", "files"} {
		testkit.Tool(t, "env", "-i", "PATH="+scratch+":/usr/bin", "IGNITION_CONFIG_FILE="+userData,
			"IGNITION_SYSTEM_CONFIG_DIR="+scratch+"/none", unpacked+"/usr/lib/dracut/modules.d/30ignition/ignition",
			"-platform=file", "-stage="+stage, "-root="+root, "-log-to-stdout",
			"-config-cache="+scratch+"/cache.json", "-state-file="+scratch+"/state", "-neednet="+scratch+"/neednet")
	}

	machine := bootSystemd(t, root)
	s.await("CREATE_COMPLETE")
	testkit.Equal(t, "the result", s.output("step", "result"), "hello\n")

	m := enter(t, machine)
	testkit.Contains(t, m.run("grep ' /usr ' /proc/mounts"), " ro,")
	testkit.Contains(t, m.run("/opt/bin/os-collect-config check --strict"), "0 errors")
	testkit.Contains(t, m.run("/opt/bin/os-collect-config doctor cfn"), "0 errors")
	testkit.Lacks(t, m.run("/opt/bin/os-collect-config install --prefix /opt 2>&1"), "wrote /opt", "linked", "kept")
}

func TestInstallEnablesABinaryInAReadOnlyUsr(t *testing.T) {
	t.Parallel()

	root := t.TempDir()
	testkit.Tool(t, "install", "-D", binary(t), root+"/usr/bin/os-collect-config")
	testkit.Tool(t, "install", "-D", "/bin/busybox", root+"/bin/sh")
	makeUsrReadOnly(t, root)

	g := guest.New(t, binary(t), "")
	g.Run(0, "install", "--root", root)
	testkit.Contains(t, g.Run(0, "check", "--strict", "--root", root).Stdout, "0 errors")
}

func TestBootstrapBesideAReadOnlyUsr(t *testing.T) {
	t.Parallel()

	for prefix, flags := range map[string][]string{"/opt": nil, "/srv/agent": {"--prefix=/srv/agent/"}} {
		im := newStockImage(t, "curl=/usr/bin/curl")
		testkit.Check(t, os.MkdirAll(im.root+"/usr/local", 0o755))
		makeUsrReadOnly(t, im.root)

		url := hostBinary(t, httptest.NewUnstartedServer(nil))
		_, console := im.boot(bootstrapFor(t, url, append(flags, "--format=script")...))

		testkit.Equal(t, "the console", console, "")
		unit := testkit.Read(t, im.root+"/etc/systemd/system/os-collect-config.service")
		testkit.Contains(t, unit, "ExecStart="+prefix+"/bin/os-collect-config collect")
	}
}

func TestVendorDataBesideAReadOnlyUsr(t *testing.T) {
	t.Parallel()

	im := newVendorImage(t, heatsPart, 0)
	im.standIn("update-ca-trust")
	makeUsrReadOnly(t, im.root)

	im.run("/part-001")
	im.run("/opt/libexec/os-collect-config-vendor/bootstrap", "after-user-scripts")

	testkit.Equal(t, "the console", im.read("/dev/console"), "")
	testkit.Contains(t, im.read("/etc/systemd/system/os-collect-config.service"), "ExecStart=/opt/bin/")
	target, _ := os.Readlink(im.root + "/opt/aws/bin/cfn-init")
	testkit.Equal(t, "cfn-init", target, "/opt/libexec/os-collect-config-vendor/os-collect-config")
}

func TestTheCommandFindsABinaryThatIsOffPATH(t *testing.T) {
	t.Parallel()

	for name, other := range map[string]string{"alone": "bin/unrelated", "beside another": "bin/os-collect-config"} {
		t.Run(name, func(t *testing.T) {
			g := guest.New(t, binary(t), "[DEFAULT]\ncommand = os-collect-config --version >$HOME/version\n")
			g.Write(other, "#!/bin/sh\necho another agent\n")
			g.Write("local-data/some.json", `{"a": 1}`)
			g.Env = append(g.Env, "PATH="+g.Path("bin"))

			g.Run(0, "collect", "--once", "local")

			version, err := exec.Command(binary(t), "--version").Output()
			testkit.Check(t, err)
			testkit.Equal(t, "the version", g.Read("version"), string(version))
		})
	}
}
