package harness

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// Dist returns the one file of `make package` that matches pattern, in which ARCH is this machine's.
func Dist(t *testing.T, pattern string) string {
	t.Helper()
	found, _ := filepath.Glob(testkit.Repo(t, "dist/"+strings.ReplaceAll(pattern, "ARCH", runtime.GOARCH)))
	if len(found) != 1 {
		t.Fatalf("dist has %d files like %s; run `make package`", len(found), pattern)
	}

	return found[0]
}

// Debian returns a copy of a minimal Debian root.
func Debian(t *testing.T) string {
	root := t.TempDir() + "/root"
	testkit.Tool(t, "cp", "-a", testkit.Repo(t, ".tools/debian"), root)

	return root
}

// Chroot runs script in root, and returns its output.
func Chroot(t *testing.T, root, script string) string {
	t.Helper()
	return testkit.Tool(t, "env", "-i", "PATH=/usr/sbin:/usr/bin", "/usr/sbin/chroot", root, "sh", "-ec", script)
}

// BootSystemd boots root. With no network option, the machine shares this test's namespace, and so
// reaches the lab. Each boot has a boot id of its own.
func BootSystemd(t *testing.T, root string) *guest.Process {
	machine := guest.Launch(t, exec.Command("unshare", "-m",
		"systemd-nspawn", "-q", "-D", root, "--register=no", "--keep-unit", "--console=pipe", "-b"))
	t.Cleanup(func() { machine.Stop(syscall.SIGTERM) })

	return machine
}

// A Booted is a running machine that a test can enter.
type Booted struct {
	t *testing.T
	// initPID is the number of its first process, as seen from outside.
	initPID string
}

// Enter returns the way into a machine that BootSystemd started.
func Enter(t *testing.T, machine *guest.Process) Booted {
	children := testkit.Read(t, fmt.Sprintf("/proc/%d/task/%[1]d/children", machine.PID()))

	return Booted{t: t, initPID: strings.TrimSpace(children)}
}

// Run runs script in the machine, and returns its output.
func (m Booted) Run(script string) string {
	m.t.Helper()
	out := testkit.Tool(m.t, "env", "-i", "PATH=/usr/sbin:/usr/bin",
		"nsenter", "-a", "-t", m.initPID, "sh", "-ec", script)

	return strings.TrimSpace(out)
}

// Show returns a property of the agent's unit.
func (m Booted) Show(property string) string {
	return m.Run("systemctl show --value -p " + property + " os-collect-config")
}

// Journal returns the log of the agent's unit.
func (m Booted) Journal() string { return m.Run("journalctl -o cat -u os-collect-config") }

// MakeUsrReadOnly mounts root's /usr read-only until the test ends.
func MakeUsrReadOnly(t *testing.T, root string) {
	testkit.Tool(t, "mount", "--bind", "-o", "ro", root+"/usr", root+"/usr")
	t.Cleanup(func() { testkit.Check(t, syscall.Unmount(root+"/usr", syscall.MNT_DETACH)) })
}
