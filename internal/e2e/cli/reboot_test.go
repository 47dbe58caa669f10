package cli

import (
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// kernel returns a deployment that needs one reboot.
func (s site) kernel() string {
	script := `echo pass$OS_CONFIG_REBOOTS | tee -a $HOME/trace; [ $OS_CONFIG_REBOOTS = 1 ] || exit 194`

	return strings.Replace(s.config("kernel", "kernel", 1, script), "{", `{"options": {"reboot_code": 194}, `, 1)
}

// pretendReboot makes the record of id look as if an earlier boot had written it.
func (s site) pretendReboot(id string) {
	record := "deployed/.state/" + id + ".json"
	s.Write(record, strings.ReplaceAll(s.Read(record), process.Boot(), "earlier"))
}

func TestThePhasesStopForARebootAndRunAgainAfterIt(t *testing.T) {
	s := newRefreshSite(t)
	s.step("pre-configure.d/10-before", "")
	s.step("post-configure.d/10-after", "")
	s.step("error.d/10-error", "")
	s.list(s.kernel(), s.config("later", "later", 1, traced), s.settings("data", 1, "red"))

	agent := s.Start("collect", s.withConsole())
	s.AwaitFile("deployed/.state/kernel.json", "reboot_ordered")
	s.awaitOutput("[deployment.rebooting] it has asked for reboot 1 of at most 10", "doctor")

	s.awaitOutput("deployment later (script): pending, behind kernel", "status")
	agent.Stop(syscall.SIGTERM)
	testkit.Equal(t, "steps", s.trace(), "10-before pass0")
	testkit.Equal(t, "signals", s.heard(), "")
	testkit.Contains(t, s.Read("console"), "deployment kernel reboots the machine [deployment.rebooting]")

	s.pretendReboot("kernel")
	s.Start()
	s.Run(0, "status", "--wait")
	testkit.Equal(t, "steps", s.trace(), "10-before pass0 10-before pass1 deployment 10-after")
	testkit.Equal(t, "signals", s.heardSorted(), "kernel=0 later=0 settings=0")
	testkit.Equal(t, "output", s.told("kernel", "deploy_stdout"), "pass1\n")
	testkit.Equal(t, "reboots", s.Read("reboots"), "reboot\n")
}

func TestARebootCommandThatIsMissingIsToldToHeat(t *testing.T) {
	s := newSite(t)
	s.Write("os-collect-config.conf.d/reboot.conf", "[deploy]\nreboot_command = no-such-reboot\n")
	s.list(s.kernel(), s.config("later", "later", 1, ""))

	s.Start()
	s.Run(0, "status", "--wait")

	testkit.Equal(t, "signals", s.heardSorted(), "kernel=194 later=0")
	testkit.Contains(t, s.told("kernel", "deploy_stderr"), "reboot_command failed: it cannot be run", "no-such-reboot")
}
