//go:build stress

package stress

import (
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A scene is a service that has applied its first metadata, with its cache on a small disk of its own.
// Each of its faults returns the function that mends it.
type scene struct {
	t     *testing.T
	guest *guest.Guest
	heat  *testkit.Heat
	agent *guest.Process
}

func newScene(t *testing.T) scene {
	heat := testkit.NewHeat(t, `{"n": 1}`)
	g := guest.Of(t, harness.Binary(t), heat, guest.Count)

	testkit.Check(t, os.Mkdir(g.Path("cache"), 0o700))
	testkit.Check(t, unix.Mount("tmpfs", g.Path("cache"), "tmpfs", 0, "size=2m"))
	t.Cleanup(func() { _ = unix.Unmount(g.Path("cache"), unix.MNT_DETACH) })

	agent := g.Start()
	g.Run(0, "status", "--wait")

	return scene{t: t, guest: g, heat: heat, agent: agent}
}

func (s scene) fillDisk() (mend func()) {
	filler := s.guest.Path("cache/filler")
	if err := os.WriteFile(filler, make([]byte, 4<<20), 0o600); err == nil {
		s.t.Fatal("the disk did not fill")
	}

	return func() { testkit.Check(s.t, os.Remove(filler)) }
}

func (s scene) makeReadOnly() (mend func()) {
	cache := s.guest.Path("cache")
	testkit.Check(s.t, unix.Mount("", cache, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))

	return func() { testkit.Check(s.t, unix.Mount("", cache, "", unix.MS_REMOUNT, "")) }
}

func (s scene) denyDescriptors() (mend func()) {
	pid := s.agent.PID()
	var old unix.Rlimit
	testkit.Check(s.t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &old))
	testkit.Check(s.t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: old.Max}, nil))

	return func() { testkit.Check(s.t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &old, nil)) }
}

// A test must not set the machine's clock, so Heat's jumps the other way: only the difference matters.
func (s scene) setClockBack() (mend func()) {
	return s.replaceHeat(&heatsim.Heat{SecretKey: testkit.Secret, Skew: 5 * time.Hour})
}

func (s scene) setClockForward() (mend func()) {
	return s.replaceHeat(&heatsim.Heat{SecretKey: "refuses, so that its time is learned", Skew: -5 * time.Hour})
}

func (s scene) replaceHeat(other *heatsim.Heat) (mend func()) {
	other.SetMetadata(`{"n": 2}`)
	s.heat.Intercept(other.ServeHTTP)

	return func() { s.heat.Intercept(nil) }
}

func (s scene) startSecondAgent() (mend func()) {
	second := s.guest.Start()
	second.Await("another agent is already running")

	return func() { second.Stop(syscall.SIGTERM) }
}

func TestRecoveryNeedsNoRestart(t *testing.T) {
	cases := map[string]struct {
		fault func(scene) (mend func())
		says  string
	}{
		"full disk":           {fault: scene.fillDisk, says: "no space left on device"},
		"read-only folder":    {fault: scene.makeReadOnly, says: "read-only file system"},
		"no descriptors":      {fault: scene.denyDescriptors, says: "too many open files"},
		"clock jumps back":    {fault: scene.setClockBack, says: "clock differs"},
		"clock jumps forward": {fault: scene.setClockForward, says: "clock differs"},
		"a second agent":      {fault: scene.startSecondAgent},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			g := s.guest

			mend := c.fault(s)
			s.heat.SetMetadata(`{"n": 2}`)
			s.agent.Await(c.says)
			inspect(t, g, false)

			mend()
			g.AwaitFile("cache/cfn.json.last", "2")

			s.heat.SetMetadata(`{"n": 3}`)
			g.AwaitFile("cache/cfn.json.last", "3")
			g.Run(0, "status", "--wait")
			inspect(t, g, true)
			testkit.Equal(t, "runs", g.Runs(), 3)
		})
	}
}
