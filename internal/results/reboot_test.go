package results_test

import (
	"os"
	"testing"
	"time"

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

	r.run(2, 0, kernel, later)
	testkit.Equal(t, "states", r.states(kernel, later), "rebooting pending")

	// While the machine goes down, nothing starts and it is not told again.
	r.run(2, 0, kernel, later)
	testkit.Equal(t, "reboots", r.reboots, 1)

	// Heat has listed one meanwhile that sorts first.
	earlier := item("earlier", bystander)
	r.boot()
	r.run(3, 0, earlier, kernel, later)

	r.boot()
	r.run(0, 3, earlier, kernel, later)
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

func TestAShutdownIsNotTurnedIntoAReboot(t *testing.T) {
	r := newRig(t)
	r.stopping = func() string {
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
	r.stopping = func() string { return "" }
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
