package process_test

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAnIDNamesOneProcess(t *testing.T) {
	self := process.Of(os.Getpid())

	for name, test := range map[string]struct {
		id       process.ID
		alive    bool
		rebooted bool
	}{
		"this process":           {id: self, alive: true},
		"recorded without /proc": {id: process.ID{PID: self.PID}, alive: true},
		"a reused number":        {id: process.ID{PID: self.PID, Start: self.Start + "0", Boot: self.Boot}},
		"before a reboot":        {id: process.ID{PID: self.PID, Start: self.Start, Boot: "earlier"}, rebooted: true},
		"no process":             {},
	} {
		testkit.Equal(t, name+": alive", test.id.Alive(), test.alive)
		testkit.Equal(t, name+": rebooted", test.id.Rebooted(), test.rebooted)
	}
}

func TestAChildIsAliveUntilItEnds(t *testing.T) {
	// The name is one that could be taken for the fields that follow it in /proc.
	cmd := exec.Command(testkit.Write(t, t.TempDir()+"/a) Z 1 (b", "#!/bin/sh\nread -r line\nexit 0\n"))
	stdin, err := cmd.StdinPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())

	child := process.Of(cmd.Process.Pid)
	testkit.Equal(t, "alive", child.Alive(), true)
	testkit.Equal(t, "an ancestor", child.IsAncestor(), false)

	stdin.Close()
	testkit.Eventually(t, "a zombie to count as ended", func() bool { return !child.Alive() })

	testkit.Check(t, cmd.Wait())
	testkit.Equal(t, "alive once it is reaped", child.Alive(), false)
}

func TestTheParentIsAnAncestor(t *testing.T) {
	parent := process.Of(os.Getppid())
	testkit.Equal(t, "the parent", parent.IsAncestor(), true)

	parent.Boot = "earlier"
	testkit.Equal(t, "its number before a reboot", parent.IsAncestor(), false)
}

func TestMomentsGoByTheWallClockOnlyAcrossAReboot(t *testing.T) {
	for name, test := range map[string]struct {
		earlierBoot, laterBoot string
		want                   time.Duration
	}{
		"one boot":   {earlierBoot: "a", laterBoot: "a", want: time.Second},
		"a reboot":   {earlierBoot: "a", laterBoot: "b", want: time.Hour},
		"no boot id": {want: time.Hour},
	} {
		earlier := process.Moment{Wall: time.Unix(0, 0), Boot: test.earlierBoot, Uptime: time.Second}
		later := process.Moment{Wall: time.Unix(3600, 0), Boot: test.laterBoot, Uptime: 2 * time.Second}

		testkit.Equal(t, name, later.Sub(earlier), test.want)
	}

	if now := process.Now(); now.IsZero() || now.Boot != process.Boot() || now.Uptime <= 0 {
		t.Errorf("Now = %+v", now)
	}
}
