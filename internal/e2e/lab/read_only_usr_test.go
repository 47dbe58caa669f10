//go:build lab

package lab

import (
	"net/http/httptest"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestIgnitionInstallsTheAgentBesideAReadOnlyUsr(t *testing.T) {
	t.Parallel()

	const script = "#!/bin/sh -e\n! touch /usr/local/written\n" +
		"os-collect-config --version >&2; os-apply-config --help >&2; cfn-signal --help >&2\n" +
		"os-apply-config --key greeting >$heat_outputs_path.result\n"
	s := harness.Create(t, harness.Server("cfn", "hello"), harness.Deployment{Name: "step", Script: script}.String())

	scratch := t.TempDir()
	ours := harness.BootstrapFor(t, harness.HostBinary(t, httptest.NewUnstartedServer(nil)), "--format=ignition")
	unpacked := testkit.Repo(t, ".tools/ignition")
	testkit.Tool(t, unpacked+"/usr/bin/ignition-validate", testkit.Write(t, scratch+"/ours.ign", ours))
	userData := testkit.Write(
		t,
		scratch+"/heats.ign",
		harness.HeatUserData(t, "SOFTWARE_CONFIG", s.BootMetadata(), ours),
	)

	root := harness.Debian(t)
	guardEC2(t, root)
	// Ignition enables a unit by a preset, which systemd applies at the first boot.
	testkit.Check(t, os.Remove(root+"/etc/machine-id"))
	harness.Chroot(t, root, "systemctl -q mask systemd-firstboot systemd-networkd systemd-networkd.socket")
	harness.MakeUsrReadOnly(t, root)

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

	machine := harness.BootSystemd(t, root)
	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "the result", s.Output("step", "result"), "hello\n")

	m := harness.Enter(t, machine)
	testkit.Contains(t, m.Run("grep ' /usr ' /proc/mounts"), " ro,")
	testkit.Contains(t, m.Run("/opt/bin/os-collect-config check --strict"), "0 errors")
	testkit.Contains(t, m.Run("/opt/bin/os-collect-config doctor cfn"), "0 errors")
	testkit.Lacks(t, m.Run("/opt/bin/os-collect-config install --prefix /opt 2>&1"), "wrote /opt", "linked", "kept")
}

func TestBootstrapBesideAReadOnlyUsr(t *testing.T) {
	t.Parallel()

	for prefix, flags := range map[string][]string{"/opt": nil, "/srv/agent": {"--prefix=/srv/agent/"}} {
		im := newStockImage(t, "curl=/usr/bin/curl")
		testkit.Check(t, os.MkdirAll(im.root+"/usr/local", 0o755))
		harness.MakeUsrReadOnly(t, im.root)

		url := harness.HostBinary(t, httptest.NewUnstartedServer(nil))
		_, console := im.boot(harness.BootstrapFor(t, url, append(flags, "--format=script")...))

		testkit.Equal(t, "the console", console, "")
		unit := testkit.Read(t, im.root+"/etc/systemd/system/os-collect-config.service")
		testkit.Contains(t, unit, "ExecStart="+prefix+"/bin/os-collect-config collect")
	}
}

func TestVendorDataBesideAReadOnlyUsr(t *testing.T) {
	t.Parallel()

	im := newVendorImage(t, heatsPart, 0)
	im.standIn("update-ca-trust")
	harness.MakeUsrReadOnly(t, im.root)

	im.run("/part-001")
	im.run("/opt/libexec/os-collect-config-vendor/bootstrap", "after-user-scripts")

	testkit.Equal(t, "the console", im.read("/dev/console"), "")
	testkit.Contains(t, im.read("/etc/systemd/system/os-collect-config.service"), "ExecStart=/opt/bin/")
	target, _ := os.Readlink(im.root + "/opt/aws/bin/cfn-init")
	testkit.Equal(t, "cfn-init", target, "/opt/libexec/os-collect-config-vendor/os-collect-config")
}
