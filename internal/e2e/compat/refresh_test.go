//go:build compat

package compat

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

const pythonRefresh = "/usr/bin/os-refresh-config"

// A phaseFolder is a generated one, in a guest.
type phaseFolder struct {
	*guest.Guest
	t      *testing.T
	random *rand.Rand
}

func newPhaseFolder(t *testing.T, seed uint64) phaseFolder {
	f := phaseFolder{Guest: guest.New(t, harness.Binary(t), ""), t: t, random: rand.New(rand.NewPCG(seed, 13))}
	testkit.Check(t, os.Symlink(f.Binary, f.Path("os-refresh-config")))
	f.Env = append(f.Env, "V_GIVEN=from outside", "LANG=C")

	return f
}

func (f phaseFolder) pick(choices ...string) string { return choices[f.random.IntN(len(choices))] }
func (f phaseFolder) oneIn(n int) bool              { return f.random.IntN(n) == 0 }

func (f phaseFolder) name() string {
	if f.oneIn(8) {
		return f.pick("20-os-apply-config", "55-heat-config", "99-refresh-completed")
	}

	return f.pick("", "", "0", "00", "007", "9", "10", "10", "20", "55", "99", "100", "-", "-5", "1e3", "_") +
		f.pick("-a", "-b", "-B", "_a", "a", "Z", "-os", "-z", "-a.sh", "-a~", "-a b", "-é", ".5")
}

// script returns one that shows what it is and where it runs, on both streams. Each line has a mark that
// tells it from a log's.
func (f phaseFolder) script() string {
	const show = `echo "@ $0 $# $PWD $(umask)"
env | grep -a '^V_' | sort
printf '@ %s\n' "${V_LINES-}" "$0" | sed 's/^/@/' >&2
`
	text := f.pick("#!/bin/sh\n", "#!/bin/bash\n", "#!/usr/bin/env bash\n", "#!/bin/sh -e\n", "") + show

	switch {
	case f.oneIn(16):
		return text + f.pick("exit 1", "exit 3", "exit 11", "exit 255", "kill -9 $$", "no-such-program 2>&-")
	case f.oneIn(12):
		return text + `read -r line; echo "read $line"`
	case f.oneIn(11):
		return text + `install -D "$HOME/late" "$HOME/phases/migration.d/77-late"`
	}

	return text + "export V_LEAK=1"
}

func (f phaseFolder) put(dir, name, contents string, mode os.FileMode) {
	path := f.Path(filepath.Join("phases", dir, name))
	testkit.Check(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	testkit.Check(f.t, os.RemoveAll(path))

	switch f.random.IntN(14) {
	case 0:
		testkit.Check(f.t, os.Mkdir(path, 0o755))
	case 1:
		testkit.Check(f.t, os.Symlink("nowhere", path))
	case 2:
		target := f.Write(fmt.Sprint("linked/", f.random.Uint64()), contents)
		testkit.Check(f.t, os.Chmod(target, mode))
		testkit.Check(f.t, os.Symlink(target, path))
	default:
		testkit.Check(f.t, os.WriteFile(path, []byte(contents), mode))
	}
}

func (f phaseFolder) fillPhase(dir string) {
	for range f.random.IntN(7) {
		modes := []os.FileMode{0o755, 0o755, 0o700, 0o500, 0o610, 0o644}
		f.put(dir, f.name(), f.script(), modes[f.random.IntN(len(modes))])
	}
	if f.oneIn(20) {
		f.put(dir, "40-dead", "#!/no/such/interpreter\n", 0o755)
	}
}

func (f phaseFolder) fillEnvironment() {
	// The Python program fails if the folder has no file to source, and ours does not.
	f.Write("phases/environment.d/empty", "")

	for i := range f.random.IntN(5) {
		line := f.pick(
			fmt.Sprintf(`export V_ORDER="${V_ORDER-} %d"`, i),
			fmt.Sprintf(`export V_ORDER="${V_ORDER-} %d"`, i),
			"V_LOCAL=1", "unset V_GIVEN", `export V_LINES=$'a\nb=c' V_EMPTY=`, "echo sourced", "cd /", "umask 027",
			"[[ -n x ]] && declare -x V_BASH=1", "set -a; V_ALL=1; set +a", "return 0; export V_NEVER=1",
		)
		if f.oneIn(25) {
			line = f.pick("false", "false | true", "echo $UNSET", "exit 0", "exit 4", "if")
		}

		f.put("environment.d", f.name(), line+"\n", 0o644)
	}
}

func (f phaseFolder) generate() {
	f.Write("late", "#!/bin/sh\necho late\n")
	for _, phase := range []string{"pre-configure", "configure", "post-configure", "migration", "error", "other"} {
		if !f.oneIn(5) {
			f.fillPhase(phase + ".d")
		}
	}
	if f.oneIn(2) {
		f.fillEnvironment()
	}
	if f.oneIn(10) {
		f.Env = append(f.Env, `RUN_PARTS_REGEX=^[0-9a-z.-]+$`)
	}
}

// run returns all that the two programs must agree on.
func (f phaseFolder) run(program string, args ...string) string {
	cmd := exec.Command(program, append([]string{"--lockfile", f.Path("lock")}, args...)...)
	cmd.Dir = f.Dir
	cmd.Env = append(slices.Clone(f.Env), "TMPDIR="+f.Dir)
	stdin, err := os.Open(f.Write("stdin", "one\ntwo\n"))
	testkit.Check(f.t, err)
	defer stdin.Close()
	cmd.Stdin = stdin

	result := guest.Launch(f.t, cmd).Wait()
	marked := slices.DeleteFunc(strings.Split(result.Stderr, "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "@")
	})

	return fmt.Sprintf("exit %d\n%s%s", result.Code, result.Stdout, strings.Join(marked, "\n"))
}

func (f phaseFolder) compare(args ...string) string {
	f.t.Helper()
	hadMigration := f.Has("phases/migration.d")
	theirs := f.run(pythonRefresh, args...)

	// A script may have added to the phases.
	testkit.Check(f.t, os.RemoveAll(f.Path("phases/migration.d/77-late")))
	if !hadMigration {
		testkit.Check(f.t, os.RemoveAll(f.Path("phases/migration.d")))
	}

	if ours := f.run(f.Path("os-refresh-config"), args...); ours != theirs {
		f.t.Errorf("with %q, the Python program gives\n%s\n\nand ours\n%s", args, theirs, ours)
	}

	return theirs
}

func TestPhasesAgainstThePythonProgram(t *testing.T) {
	t.Parallel()

	seeds := uint64(60)
	if more := os.Getenv("SEEDS"); more != "" {
		_, err := fmt.Sscan(more, &seeds)
		testkit.Check(t, err)
	}

	var all strings.Builder
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newPhaseFolder(t, seed)
			f.generate()
			all.WriteString(f.compare())
		})
	}

	// The folders must reach what is being compared.
	testkit.Contains(t, all.String(), "exit 0\n", "exit 1\n", "/error.d/", "V_ORDER=", "late\n", "read one", "0027")
	t.Logf("%d scripts ran in %d folders, of which %d failed",
		strings.Count(all.String(), "\n@ /"), seeds, strings.Count(all.String(), "exit 1\n"))
}

func TestRefreshFlagsAgainstThePythonProgram(t *testing.T) {
	t.Parallel()

	f := newPhaseFolder(t, 0)
	f.Write("phases/configure.d/10-a", "#!/bin/sh\necho a\n")

	for _, args := range []string{
		"--print-base", "--print-phases", "--print-phases --print-base", "--print-b", "--print", "--lo x",
		"--log-level DEBUG", "--log-level=CRITICAL", "--log-level WARNING", "--log-level info", "--log ERROR",
		"--timeout 600", "--timeout=0", "--time 600", "--timeout -1", "--timeout 1.5", "--timeout", "--timeout 0600",
		"--timeout 09", "--log-level=", "--other", "word", "--version", "--debug",
	} {
		f.compare(strings.Fields(args)...)
	}

	lock, err := os.Open(f.Path("lock"))
	testkit.Check(t, err)
	testkit.Check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	testkit.Contains(t, f.compare(), "exit 11")
	lock.Close()

	// Each keeps the other out.
	for _, inner := range []string{pythonRefresh, f.Path("os-refresh-config")} {
		f.Write("phases/configure.d/10-a", "#!/bin/sh\n"+inner+" --lockfile @/lock; echo $?\n")
		testkit.Equal(t, "inside a script", f.compare(), "exit 0\n11\n")
	}

	f.Write("phases/configure.d/10-a", "#!/bin/sh\necho before\n(sleep 60; echo outlived) &\nwait\n")
	f.Write("phases/error.d/10-a", "#!/bin/sh\necho handled\n")
	testkit.Equal(t, "after a timeout", f.compare("--timeout", "3"), "exit 1\nbefore\nhandled\n")

	testkit.Check(t, os.RemoveAll(f.Path("phases/configure.d")))
	f.Write("phases/configure.d", "a file")
	testkit.Contains(t, f.compare(), "exit 1")
}
