//go:build lab

package lab

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// packagedRoot returns a Debian root that has our package, and the user_data of the stack's server.
func packagedRoot(t *testing.T, s *harness.Stack) string {
	root := harness.Debian(t)
	testkit.Tool(t, "cp", harness.Dist(t, "*ARCH.deb"), root+"/agent.deb")
	harness.Chroot(t, root, "dpkg -i agent.deb")
	testkit.Write(t, root+"/var/lib/cloud/instance/user-data.txt", userData(t, s))

	// The lab's boot metadata does not list ec2; this is a second guard, and no part of the product's setup.
	guard := "[Manager]\nDefaultEnvironment=OS_EC2__METADATA_URL=" + guest.New(t, "", "").EC2 + "\n"
	testkit.Write(t, root+"/etc/systemd/system.conf.d/guard.conf", guard)

	return root
}

func TestAShutdownUnderSystemd(t *testing.T) {
	t.Parallel()

	const where = "#!/bin/sh\nprintf '%s' \"$HOME $USER $PWD\" > $heat_outputs_path.result\n"
	s := harness.Create(
		t,
		harness.Server("cfn", "hello"),
		harness.Deployment{Name: "a_returns", Script: where + "systemctl poweroff\n"}.String(),
		harness.Deployment{
			Name:   "b_is_ended",
			Script: harness.Echo + "systemctl poweroff; sleep 600\n",
			Text:   "b",
		}.String(),
		harness.Deployment{Name: "c_follows", Text: "c"}.String(),
	)
	s.AwaitListed(3)
	root := packagedRoot(t, s)

	harness.BootSystemd(t, root).Wait()
	markers, _ := filepath.Glob(root + "/var/lib/heat-config/deployed/*.stdout.log")
	testkit.Equal(t, "deployments started in the first boot", len(markers), 1)

	harness.BootSystemd(t, root).Wait()
	testkit.Equal(t, "runs", testkit.Read(t, root+"/root/ran"), "CREATE b\n")

	harness.BootSystemd(t, root)
	s.AwaitResource("a_returns", "CREATE_COMPLETE")
	s.AwaitResource("c_follows", "CREATE_COMPLETE")
	s.AwaitResource("b_is_ended", "CREATE_IN_PROGRESS")
	testkit.Equal(t, "where", s.Output("a_returns", "result"), "/root root /var/lib/heat-config/heat-config-script")
	testkit.Contains(
		t,
		harness.Chroot(t, root, "cat /var/lib/heat-config/deployed/.state/*.json"),
		`"state":"abandoned"`,
	)
}

func TestUnderSystemd(t *testing.T) {
	t.Parallel()

	const restart = "#!/bin/sh\nset -e\nsystemctl restart os-collect-config\n" +
		"until journalctl -u os-collect-config | grep -q 'waiting for the command'; do sleep 0.2; done\n"
	first := harness.Deployment{Name: "step1", Script: restart + harness.Echo}.String()
	s := harness.Create(t, harness.Server("cfn", "hello"), first)
	root := packagedRoot(t, s)
	machine := harness.BootSystemd(t, root)
	s.Await("CREATE_COMPLETE")

	m := harness.Enter(t, machine)
	status := m.Run("os-collect-config status --wait --timeout 60")
	testkit.Contains(t, status, "service: running", "step1 (script): signalled, status 0")
	testkit.Equal(t, "runs", testkit.Read(t, root+"/root/ran"), "CREATE x\n")
	testkit.Contains(t, m.Journal(),
		"waiting for the command that an earlier agent left running", "signalled deployment step1")
	testkit.Eventually(t, "the status line", func() bool { return m.Show("StatusText") == "the metadata is applied" })

	for _, flag := range []string{"--use-journal", "--use-syslog"} {
		stderr := m.Run("os-collect-config --print --heat-user-id=u heat " + flag + " >/dev/null")
		testkit.Equal(t, "standard error with "+flag, stderr, "")
	}
	testkit.Eventually(t, "both log lines", func() bool {
		logged := m.Run("journalctl -t os-collect-config -p warning -o json --grep 'has no auth_url' || true")

		return strings.Contains(logged, `"_TRANSPORT":"journal"`) && strings.Contains(logged, `"_TRANSPORT":"syslog"`)
	})

	pid := m.Show("MainPID")
	testkit.Write(t, root+"/etc/os-collect-config.conf.d/pace.conf", harness.LabPace+"debug = true\n")
	m.Run("systemctl reload os-collect-config")
	testkit.Eventually(t, "the reload", func() bool { return strings.Contains(m.Journal(), "cfn: polled") })
	testkit.Equal(t, "pid after a reload", m.Show("MainPID"), pid)

	// A command that outlasts the watchdog does not fire it; a frozen agent does.
	const quickWatchdog = "[Service]\nWatchdogSec=3\nRestartSec=0\n"
	testkit.Write(t, root+"/etc/systemd/system/os-collect-config.service.d/quick.conf", quickWatchdog)
	m.Run("systemctl daemon-reload; systemctl restart os-collect-config")
	pid = m.Show("MainPID")

	slow := harness.Deployment{Name: "step2", Script: "#!/bin/sh\nsleep 7\nheat-config-notify --help\n"}.String()
	s.Update(harness.Server("cfn", "hello"), first, slow)
	s.Await("UPDATE_COMPLETE")
	testkit.Equal(t, "pid after a long command", m.Show("MainPID"), pid)

	m.Run("kill -STOP " + pid)
	testkit.Eventually(t, "a new agent", func() bool {
		return m.Show("MainPID") != pid && m.Show("ActiveState") == "active"
	})
	testkit.Contains(t, m.Journal(), "Watchdog timeout")

	testkit.Equal(t, "systemd-analyze verify", m.Run("systemd-analyze verify --man=no os-collect-config.service"), "")
}

func TestElement(t *testing.T) {
	t.Parallel()

	root := harness.Debian(t)
	element := testkit.Repo(t, "packaging/elements/os-collect-config-go")
	hooks := root + "/tmp/in_target.d"
	testkit.Tool(t, "cp", "-a", element, hooks)
	testkit.Tool(t, "env",
		"TMP_HOOKS_PATH="+hooks,
		"DIB_OS_COLLECT_CONFIG_TARBALL="+harness.Dist(t, "*ARCH.tar.gz"),
		"DIB_OS_COLLECT_CONFIG_CA="+harness.LabFile("ca.pem"),
		element+"/extra-data.d/50-os-collect-config")

	const install = "/tmp/in_target.d/install.d/*; /tmp/in_target.d/post-install.d/*; os-collect-config trust list"
	testkit.Contains(t, harness.Chroot(t, root, install), "selftest passed", "CN=Lab Root CA")
	testkit.Contains(t, harness.Chroot(t, root, "cfn-create-aws-symlinks"), "cfn-init -> /usr/bin/os-collect-config")

	g := guest.New(t, harness.Binary(t), "")
	testkit.Contains(t, g.Run(0, "check", "--strict", "--root", root).Stdout, "0 errors, 0 warnings")
}
