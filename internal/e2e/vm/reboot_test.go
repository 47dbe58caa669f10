//go:build vm

package vm

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// quickVM starts the stack's server without cloud-init, which would take most of the time of each boot.
func quickVM(t *testing.T, s *harness.Stack) *vm {
	m := newVM(t, agentDisk(t), s.UserData(cloudConfigWithCA(t)))
	m.withoutCloudInit = true
	m.powerOn(t)

	return m
}

func TestARebootCodeRebootsAndRunsTheScriptAgain(t *testing.T) {
	t.Parallel()
	upgrade := step("a_upgrade", `[ "${OS_CONFIG_REBOOTS:-0}" = 2 ] || exit 194
printf 'after %s reboots' "$OS_CONFIG_REBOOTS" >"$heat_outputs_path.result"`)
	upgrade.Options = "reboot_code: 194"

	s := createForVM(t, upgrade, step("b_next", ""))
	m := quickVM(t, s)
	m.awaitBoot(t)
	m.awaitBoot(t)

	m.awaitStack(t, s, "CREATE_COMPLETE")
	testkit.Equal(t, "the result", s.Output("a_upgrade", "result"), "after 2 reboots")
	testkit.Equal(t, "events", m.events(t), "boot a_upgrade boot a_upgrade boot a_upgrade b_next")
}

// signalAfterReboot is a script that is ended by its own reboot, and leaves a unit behind that signals for it.
const signalAfterReboot = `cat >/etc/systemd/system/signal.service <<END
[Service]
Type=oneshot
StandardInputText={"deploy_status_code": 0, "result": "signalled by itself"}
ExecStart=os-collect-config notify /var/lib/heat-config/deployed/$(basename "$0").json
END
reboot
sleep 3600`

// Heat lists all these at once, so only the agent keeps each from starting while the machine goes down.
func TestADeploymentFollowsOneThatReboots(t *testing.T) {
	t.Parallel()
	rerun := step("c_reruns", "[ -e /var/lib/rebooted ] || { touch /var/lib/rebooted; reboot; sleep 3600; }")
	rerun.Options = "on_interrupt: rerun"

	s := createForVM(t, step("a_exits", "reboot"), step("b_signals", signalAfterReboot), rerun, step("d_next", ""))
	m := quickVM(t, s)
	m.awaitBoot(t)
	m.awaitBoot(t)
	m.awaitBoot(t)

	m.awaitEvent(t, "d_next")
	testkit.Contains(t, m.awaitLine(t, "deployment b_signals"), "[deployment.abandoned]")
	testkit.Equal(t, "the stack", s.Status(), "CREATE_IN_PROGRESS")

	m.run(t, "systemctl start signal")
	m.awaitStack(t, s, "CREATE_COMPLETE")
	testkit.Equal(t, "the result", s.Output("b_signals", "result"), "signalled by itself")
	testkit.Equal(t, "events", m.events(t), "boot a_exits boot b_signals boot c_reruns boot c_reruns d_next")
}

func TestAPowerCutFailsOnlyTheDeploymentThatWasRunning(t *testing.T) {
	t.Parallel()
	// Nothing is flushed after this one, so what survives of the next two is what the agent itself made durable.
	settings := step("a_settings", `mkdir -p /etc/os-collect-config.conf.d
printf '[deploy]\ninterrupt_grace = 10\n' >/etc/os-collect-config.conf.d/grace.conf
sync`)
	done := step("b_done", "")

	s := createForVM(t, settings, done, step("c_cut", "sleep 3600"))
	m := quickVM(t, s)
	m.awaitEvent(t, "c_cut")
	m.cutPower()
	m.powerOn(t)

	testkit.Contains(t, m.awaitStack(t, s, "CREATE_FAILED"), "resources.c_cut")
	testkit.Contains(t, s.Output("c_cut", "deploy_stderr"), "a power cut")
	testkit.Contains(t, m.awaitLine(t, "deployment c_cut failed"), "a power cut")

	s.Update(resourcesOf(settings, done, step("c_cut", "lab-event mended"))...)
	m.awaitStack(t, s, "UPDATE_COMPLETE")
	testkit.Equal(t, "events", m.events(t), "boot a_settings b_done c_cut boot c_cut mended")
}
