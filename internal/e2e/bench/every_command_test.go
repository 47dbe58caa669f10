//go:build bench

package bench

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// A row is one kind of work, which is measured at its usual size and at ten times that.
type row struct {
	name string
	// usual is the size, in units. It is zero for work that has no size.
	usual int
	units string
	// beside names the other side: a Python program, or a floor.
	beside string
	// byClock measures the time that passes, in place of the processor's.
	byClock bool
	prepare func(s *scene, size int) contest
}

// A contest is the shell commands of one row at one size. They run in the guest's folder, with $n as the size.
type contest struct {
	// before runs ahead of each measured command.
	before string
	ours   string
	theirs string
	// check fails unless the measured command, whose output is in the file stdout, has done the work.
	check string
	// checkTheirs takes the place of check for a floor that does only a part of the work.
	checkTheirs string
}

const (
	startingUp  = "Floor: `--version`"
	pythonAgent = "Python agent"
)

// besideStartup returns a contest between ours and the cost of starting the binary.
func besideStartup(before, ours, check string) contest {
	return contest{
		before:      before,
		ours:        ours,
		theirs:      "os-collect-config --version",
		check:       check,
		checkTheirs: "test -s stdout",
	}
}

// shell runs script in the guest, and wants it to succeed.
func (s *scene) shell(script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.b.Context(), 2*time.Minute)
	defer cancel()

	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir = s.Dir
	cmd.Env = s.Env

	out, err := cmd.CombinedOutput()
	if err != nil {
		s.b.Fatalf("%s: %v\n%.2000s\nstdout: %.1000s\nstderr: %.2000s\nsignals: %.1000s",
			script, err, out, s.Read("stdout"), s.Read("stderr"), s.Read("signals"))
	}

	return cmd
}

// clearState moves the last run's work in out aside, since ext4 can be slow to make files just after deleting many.
const clearState = `rm -rf cache backup run deployed scripts heat-config completed cfn-cache/* signals
[ ! -e out ] || mv out "$(mktemp -d old.XXXXXX)"
mkdir out`

// measure returns the milliseconds that command takes on a guest with no state.
func (s *scene) measure(r row, before, command, check string) float64 {
	s.shell(clearState)
	s.shell(before)

	began := time.Now()
	state := s.shell("exec >stdout 2>stderr; " + command).ProcessState
	took := time.Since(began)

	s.shell(check)

	if !r.byClock {
		took = state.UserTime() + state.SystemTime()
	}

	return took.Seconds() * 1000
}

// compare returns each side's median milliseconds. The sides take turns, so that a machine whose speed wanders treats
// them alike.
func compare(b *testing.B, r row, size int) (ours, theirs float64) {
	const (
		mostTurns = 7
		enough    = 5 * time.Second
	)

	s := newScene(b, size)
	c := r.prepare(s, size)

	var ourRuns, theirRuns []float64
	began := time.Now()
	for len(ourRuns) < mostTurns && time.Since(began) < enough {
		ourRuns = append(ourRuns, s.measure(r, c.before, c.ours, c.check))
		theirRuns = append(theirRuns, s.measure(r, c.before, c.theirs, cmp.Or(c.checkTheirs, c.check)))
	}

	return median(ourRuns), median(theirRuns)
}

// tableLine measures r, and returns its line of the table.
func tableLine(b *testing.B, r row) string {
	const figures = "%.1f | %.1f | %.2f"

	ours, theirs := compare(b, r, r.usual)
	usual := fmt.Sprintf(figures, ours, theirs, ours/theirs)
	if r.usual == 0 {
		return fmt.Sprintf("| %s | | %s | %s | | | | |", r.name, r.beside, usual)
	}

	oursLarge, theirsLarge := compare(b, r, 10*r.usual)
	large := fmt.Sprintf(figures, oursLarge, theirsLarge, oursLarge/theirsLarge)

	return fmt.Sprintf("| %s | %d %s | %s | %s | %s | %.1f |",
		r.name, r.usual, r.units, r.beside, usual, large, oursLarge/ours)
}

// BenchmarkEveryCommand prints the table of docs/performance.md.
func BenchmarkEveryCommand(b *testing.B) {
	lines := []string{
		"| Work | Usual size | Beside | Ours, ms | Theirs, ms | Ratio " +
			"| Ours at 10×, ms | Theirs at 10×, ms | Ratio at 10× | Our growth |",
		"|---|---|---|--:|--:|--:|--:|--:|--:|--:|",
	}

	for _, r := range slices.Concat(collectRows(), applyRows(), groupRows(), cfnRows(), toolRows()) {
		name := strings.NewReplacer("`", "", ",", "", ":", "").Replace(r.name)
		b.Run(name, func(b *testing.B) {
			confine(b)
			lines = append(lines, tableLine(b, r))
		})
	}

	fmt.Printf("\n%s\n\n", strings.Join(lines, "\n"))
}
