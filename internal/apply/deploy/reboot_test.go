package deploy

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const withRebootCode = `"options": {"reboot_code": 194}`

// needing returns a script that asks for reboots until it has had so many. It notes each run in the file order.
func needing(reboots string) string {
	return "#!/bin/sh\necho pass $OS_CONFIG_REBOOTS | tee -a $DIR/order\n" +
		"[ $OS_CONFIG_REBOOTS -ge " + reboots + " ] || exit 194\n"
}

const bystander = "#!/bin/sh\necho other >> $DIR/order\n"

func (r *rig) order() string {
	data, _ := os.ReadFile(r.dir + "/order")

	return string(data)
}

func TestARebootCodeRunsTheScriptAgainBeforeAnyOther(t *testing.T) {
	r := newRig(t)
	kernel := item("kernel", needing("2"), withRebootCode)
	later := item("later", bystander)

	outcome := r.run(2, 0, kernel, later)
	testkit.Equal(t, "rebooting", outcome.Rebooting, true)
	testkit.Equal(t, "states", r.states(kernel, later), "rebooting pending")

	// While the machine goes down, nothing starts and it is not told again.
	r.run(2, 0, kernel, later)
	testkit.Equal(t, "reboots", r.reboots, 1)

	// Heat has listed one meanwhile that sorts first.
	earlier := item("earlier", bystander)
	r.boot()
	r.run(3, 0, earlier, kernel, later)

	r.boot()
	outcome = r.run(0, 3, earlier, kernel, later)
	testkit.Equal(t, "rebooting", outcome.Rebooting, false)
	testkit.Equal(t, "order", r.order(), "pass 0\npass 1\npass 2\nother\nother\n")
	testkit.Equal(t, "statuses", r.statuses(), "0 0 0")
	testkit.Equal(t, "reboots", r.reboots, 2)
}

func TestOnlyTheNamedCodeReboots(t *testing.T) {
	for name, c := range map[string]struct {
		options string
		script  string
		reboots int
		warns   bool
	}{
		"a number":     {options: `{"reboot_code": 194}`, script: "exit 194", reboots: 1},
		"text":         {options: `{"reboot_code": "194"}`, script: "exit 194", reboots: 1},
		"no option":    {options: `{}`, script: "exit 194"},
		"null":         {options: `{"reboot_code": null}`, script: "exit 194"},
		"another code": {options: `{"reboot_code": 194}`, script: "exit 3"},
		"zero":         {options: `{"reboot_code": 0}`, script: "exit 0", warns: true},
		"too large":    {options: `{"reboot_code": 450}`, script: "exit 194", warns: true},
		"a word":       {options: `{"reboot_code": "yes"}`, script: "exit 194", warns: true},
		"a timeout":    {options: `{"reboot_code": 124, "timeout": 0.05}`, script: "exec sleep 60"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.run(c.reboots, 1-c.reboots, item("a", c.script, `"options": `+c.options))

			testkit.Equal(t, "reboots", r.reboots, c.reboots)
			if c.warns {
				testkit.Contains(t, r.logged.String(), "reboot_code is not a number from 1 to 255")
			} else {
				testkit.Lacks(t, r.logged.String(), "is ignored")
			}
		})
	}
}

func TestRebootsAreBounded(t *testing.T) {
	r := newRig(t)
	r.MaxReboots = 2
	endless := item("a", needing("99"), withRebootCode)

	for range 2 {
		r.run(1, 0, endless)
		r.boot()
	}
	r.run(0, 1, endless)

	testkit.Equal(t, "reboots", r.reboots, 2)
	testkit.Equal(t, "status", r.statuses(), "194")
	testkit.Contains(t, r.sent[0].Result.Compact(), "pass 2", "2 reboots, which is the limit")
}

func TestARebootThatDoesNotComeFailsTheDeployment(t *testing.T) {
	kernel := item("kernel", needing("1"), withRebootCode)
	later := item("later", bystander)

	t.Run("the command fails", func(t *testing.T) {
		r := newRig(t)
		r.Reboot = func(context.Context, process.Env) error { return errors.New("not allowed") }

		r.run(0, 1, kernel)
		testkit.Contains(t, r.sent[0].Result.Compact(), "pass 0", "reboot_command failed: not allowed")

		r.boot()
		r.run(0, 1, kernel)
		testkit.Equal(t, "order", r.order(), "pass 0\n")
	})

	t.Run("the machine stays up", func(t *testing.T) {
		r := newRig(t)
		r.run(2, 0, kernel, later)

		r.elapsed = rebootPatience - time.Second
		r.run(2, 0, kernel, later)

		// The failure outlives a Heat that is away, and a reboot that comes after all.
		r.answerWith(errors.New("away"))
		r.elapsed = rebootPatience
		r.run(1, 1, kernel)

		r.answerWith(nil)
		r.boot()
		r.run(0, 2, kernel)
		testkit.Equal(t, "statuses", r.statuses(), "194 194")
		testkit.Contains(t, r.sent[1].Result.Compact(), "still up 15m0s after")
		testkit.Equal(t, "order", r.order(), "pass 0\n")
	})
}

func TestAShutdownIsNotTurnedIntoAReboot(t *testing.T) {
	r := newRig(t)
	r.SystemStopping = func(context.Context) string {
		if r.order() == "" {
			return ""
		}

		return "the system is stopping"
	}
	kernel := item("kernel", needing("1"), withRebootCode)

	r.run(1, 0, kernel)
	r.elapsed = time.Hour
	r.run(1, 0, kernel)
	testkit.Equal(t, "reboots", r.reboots, 0)

	// The shutdown is called off.
	r.SystemStopping = func(context.Context) string { return "" }
	r.run(1, 0, kernel)
	testkit.Equal(t, "reboots", r.reboots, 1)
}

func TestAConfigThatIsReplacedDuringItsRebootRunsNoMore(t *testing.T) {
	r := newRig(t)
	old := item("old", needing("1"), withRebootCode, forResource(1))
	successor := item("new", bystander, forResource(2))

	r.run(1, 0, old)
	r.boot()
	r.run(0, 1, old, successor)

	testkit.Equal(t, "order", r.order(), "pass 0\nother\n")
	testkit.Equal(t, "states", r.states(old, successor), "replaced signalled")
}

func TestAConfigThatIsReplacedWhileItRunsGetsNoReboot(t *testing.T) {
	r := newRig(t)
	old := item("old", needing("1"), withRebootCode, forResource(1))
	r.AgentStopping = func() bool {
		// This is the last question before a start.
		r.with(func() { r.seen = r.list(old, item("new", bystander, forResource(2))) })

		return false
	}

	r.run(0, 0, old)
	testkit.Equal(t, "order", r.order(), "pass 0\n")
	testkit.Equal(t, "reboots", r.reboots, 0)
}

func TestThePhasesAreHeldWhileTheMachineGoesDown(t *testing.T) {
	r := newRig(t)
	kernel := item("kernel", needing("1"), withRebootCode)
	r.run(1, 0, kernel)

	held, err := r.Hold(t.Context(), r.list(kernel))
	testkit.Check(t, err)
	testkit.Equal(t, "held", held.Pending, 1)

	status := r.Statuses(r.list(kernel).Deployments)[0]
	testkit.Equal(t, "code", problem.CodeOf(status.Problem), problem.DeploymentRebooting)
	testkit.Equal(t, "awaited", status.Awaited, true)

	r.boot()
	held, err = r.Hold(t.Context(), r.list(kernel))
	testkit.Check(t, err)
	testkit.Equal(t, "held after the boot", held.Pending, 0)
	testkit.Equal(t, "unfinished", r.HasUnfinished(r.list(kernel).Deployments), true)
}
