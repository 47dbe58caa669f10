//go:build stress

package stress

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// crashAt runs cmd under ptrace, and kills it and all its children as they enter their nth write, sync,
// rename or unlink. Those are all the steps that anyone else can see, requests included, and the
// product needs no hooks for it. It reports false if cmd ended before that step.
func crashAt(t *testing.T, cmd *exec.Cmd, n int) bool {
	// A traced process answers only to the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	testkit.Check(t, cmd.Start())
	defer func() { _ = cmd.Process.Release() }()

	const (
		options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK |
			unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_EXITKILL
		atSystemCall = unix.SIGTRAP | 0x80
	)

	crashed := false
	alive := map[int]bool{}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
		if errors.Is(err, unix.ECHILD) {
			return crashed
		}
		if err != nil {
			continue
		}
		if !status.Stopped() {
			delete(alive, pid)
			continue
		}

		var forward syscall.Signal
		switch {
		case !alive[pid]:
			alive[pid] = true
			_ = unix.PtraceSetOptions(pid, options)
		case status.StopSignal() == atSystemCall:
			if isEnteringAStep(pid) {
				n--
				crashed = n <= 0
			}
		case status.StopSignal() != unix.SIGTRAP: // a real signal, and not a report of a fork or an exec
			forward = status.StopSignal()
		}

		if !crashed {
			_ = unix.PtraceSyscall(pid, int(forward))
			continue
		}
		for traced := range alive {
			_ = unix.Kill(traced, unix.SIGKILL)
		}
	}
}

// isEnteringAStep reports whether the stopped thread is about to write, sync, rename or unlink.
func isEnteringAStep(pid int) bool {
	// This is the start of the kernel's struct ptrace_syscall_info.
	var info struct {
		op     uint8
		_      [23]byte
		number uint64
	}
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO,
		uintptr(pid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)

	steps := []uint64{unix.SYS_WRITE, unix.SYS_FSYNC, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT}

	return info.op == unix.PTRACE_SYSCALL_INFO_ENTRY && slices.Contains(steps, info.number)
}

// inspect checks that every file is whole and, once settled, that no temporary one is left.
func inspect(t *testing.T, g *guest.Guest, settled bool) {
	t.Helper()
	temporary := regexp.MustCompile(`/\.[^/]*\d{10}$|\.work\d*$`)

	_ = filepath.WalkDir(g.Dir, func(path string, _ fs.DirEntry, _ error) error {
		if temporary.MatchString(path) {
			if settled {
				t.Errorf("%s is left", path)
			}

			return nil
		}

		data, err := os.ReadFile(path)
		if err != nil || !strings.Contains(path, ".json") {
			return nil
		}
		if _, err := jsondoc.Parse(data); err != nil {
			t.Errorf("%s: %v", path, err)
		}

		return nil
	})
}

// generation returns metadata number n, with a deployment for each of the numbers from first to n.
func generation(heat *testkit.Heat, first, n int) string {
	items := []string{fmt.Sprintf(`{"name": "settings", "config": {"n": %d}}`, n)}
	for i := max(first, 1); i <= n; i++ {
		script := fmt.Sprintf("#!/bin/sh\necho d%d >> $HOME/ran\n", i)
		items = append(items, heatsim.Deployment(heat.URL, fmt.Sprint("d", i), script))
	}

	return fmt.Sprintf(`{"n": %d, "deployments": [%s]}`, n, strings.Join(items, ","))
}

// checkDeployments wants no script to have run twice, each from first to last to be signalled, and no
// success that was not one.
func checkDeployments(t *testing.T, g *guest.Guest, heat *testkit.Heat, first, last int) {
	t.Helper()
	ran := strings.Fields(g.Read("ran"))
	distinct := slices.Compact(slices.Sorted(slices.Values(ran)))
	if len(distinct) != len(ran) {
		t.Errorf("a script ran twice: %v", ran)
	}

	verdicts := map[string]string{}
	for _, signal := range heat.Signals() {
		if before, ok := verdicts[signal.Name]; ok && before != signal.Body {
			t.Errorf("%s was signalled as %s and then as %s", signal.Name, before, signal.Body)
		}
		verdicts[signal.Name] = signal.Body

		if strings.Contains(signal.Body, `code":0`) && !slices.Contains(ran, signal.Name) {
			t.Errorf("%s succeeded without running", signal.Name)
		}
	}

	for i := first; i <= last; i++ {
		if verdicts[fmt.Sprint("d", i)] == "" {
			t.Errorf("d%d was never signalled", i)
		}
	}
}

// One cycle reads Zaqar, acknowledges, commits and deploys, so this crashes at each step of all three.
func TestCrashAtEveryStep(t *testing.T) {
	const config = "[DEFAULT]\ncollectors = zaqar\ncommand = os-collect-config deploy\n[tls]\ntrust = dirs\n"
	stride := 1
	if testing.Short() {
		stride = 3
	}

	crashed := true
	for step := 1; crashed && !t.Failed(); step += stride {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			heat := testkit.NewHeat(t, "{}")
			cloud := testkit.NewCloud(t)
			g := guest.New(t, harness.Binary(t), config+cloud.Section("zaqar"))
			g.Write("certs/ca.pem", heat.CA.PEM())
			cloud.Post(t, generation(heat, 1, 0))
			g.Run(0, "collect", "--once")

			cloud.Post(t, generation(heat, 1, 1))
			cloud.Post(t, generation(heat, 1, 2))
			crashed = crashAt(t, g.Command("collect", "--once"), step)
			if !crashed && step < 50 {
				t.Fatalf("a cycle has only %d steps", step)
			}
			inspect(t, g, false)

			g.Run(0, "collect", "--once")
			inspect(t, g, true)

			_, queued := cloud.State()
			testkit.Equal(t, "messages left", queued, 0)
			applied := g.Read("cache/zaqar.json.last") + g.Read("cache/settings.json.last")
			testkit.Contains(t, applied, `"n": 2,`, "\"n\": 2\n")
			checkDeployments(t, g, heat, 1, 2)
		})
	}
}

// killAgent kills the agent. Half the time its command, which leads a process group, dies with it.
func killAgent(agent *guest.Process, random *rand.Rand) {
	agent.Signal(syscall.SIGSTOP)

	children, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", agent.PID()))
	for _, file := range children {
		listed, _ := os.ReadFile(file)
		var child int
		_, err := fmt.Sscan(string(listed), &child)
		if err == nil && random.IntN(2) == 0 {
			_ = syscall.Kill(-child, syscall.SIGKILL)
		}
	}

	agent.Stop(syscall.SIGKILL)
}

func TestKillsAtRandomUnderConstantChange(t *testing.T) {
	kills := 1000
	if testing.Short() {
		kills = 100
	}
	random := rand.New(rand.NewPCG(1, 2))
	heat := testkit.NewHeat(t, "{}")
	g := guest.Of(t, harness.Binary(t), heat, "exec os-collect-config deploy")

	n := 0
	for range kills {
		agent := g.Start("-i", "0.005")
		agent.IsQuiet = true
		for range 1 + random.IntN(3) {
			n++
			heat.SetMetadata(generation(heat, n-2, n))
			time.Sleep(time.Duration(random.IntN(60_000)) * time.Microsecond)
		}

		killAgent(agent, random)
		if n%20 == 0 {
			inspect(t, g, false)
		}
	}

	g.Run(0, "collect", "--once")
	inspect(t, g, true)
	testkit.Contains(t, g.Read("cache/settings.json.last"), fmt.Sprintf("\"n\": %d\n", n))
	checkDeployments(t, g, heat, n-2, n)

	scripts := strings.Count(g.Read("ran"), "\n")
	t.Logf("%d kills, %d changes, %d scripts run, %d signals", kills, n, scripts, len(heat.Signals()))
}
