package deploy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

const noSuchProcess = 1 << 30

// Run is every deployment's hook.
func (w *world) Run(ctx context.Context, job hook.Job) (jsondoc.Value, error) {
	job.Started(noSuchProcess)

	// In virtual time, this lets the signals that are on their way arrive. No check can stop those.
	time.Sleep(time.Millisecond)

	w.mu.Lock()
	defer w.mu.Unlock()

	// A hook that starts after the power has gone never ran.
	if ctx.Err() != nil {
		return jsondoc.Value{}, ctx.Err()
	}

	c := w.configs[job.Deployment.ID]
	w.checkCurrent(c, "run")
	if c.runs > 0 && (!c.rerun || c.runs > c.cutShort) {
		w.faults = append(w.faults, c.id+" ran twice")
	}
	if c.heard {
		w.faults = append(w.faults, c.id+" ran after Heat had its result")
	}
	c.runs++

	if w.maybeStop(5) {
		c.cutShort++

		return jsondoc.Value{}, ctx.Err()
	}

	if !w.calm && w.random.IntN(3) == 0 {
		w.changeHeat()
		w.poll()
		w.noteSuccessors(w.seen)
	}

	return jsondoc.NewObject().With("out", jsondoc.NewString(c.id)), nil
}

// maybeStop stops the deploy, one time in odds.
func (w *world) maybeStop(odds int) bool {
	if w.calm || w.random.IntN(odds) != 0 {
		return false
	}

	w.isPowerCut = w.random.IntN(2) == 0
	w.disk = readTree(w.dir)
	w.stop()
	w.note("deploy is stopped; abruptly: %t", w.isPowerCut)

	return true
}

func readTree(dir string) map[string]string {
	tree := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, _ os.DirEntry, _ error) error {
		if data, err := os.ReadFile(path); err == nil {
			tree[path] = string(data)
		}

		return nil
	})

	return tree
}

// writeTree makes dir hold just tree.
func writeTree(dir string, tree map[string]string) error {
	errs := []error{os.RemoveAll(dir)}
	for path, data := range tree {
		errs = append(errs, os.MkdirAll(filepath.Dir(path), dirMode), os.WriteFile(path, []byte(data), fileMode))
	}

	return errors.Join(errs...)
}

func (w *world) runner() *Runner {
	r := newRunner(w.dir)
	r.Service = true
	r.Phases = Phases{Deploys: w.refreshes, Reports: w.refreshes}
	r.Metadata = w
	r.FindHook = func(d deployment.Deployment) (deployment.Deployment, hook.Hook) { return d, w }
	r.Send = w.send
	r.Log = slog.New(slog.DiscardHandler)
	r.Now = func() process.Moment {
		return process.Moment{
			Wall:   time.Unix(1, 0).Add(w.elapsed),
			Boot:   fmt.Sprint("boot ", w.boots),
			Uptime: w.elapsed,
		}
	}

	return r
}

// deploy runs the command once. The service may poll between writing its files and its start.
func (w *world) deploy(t *rapid.T) {
	given := w.seen
	w.noteSuccessors(given)
	if !w.calm && w.random.IntN(3) == 0 {
		w.poll()
	}
	w.note("deploy starts")

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	w.stop = cancel
	w.disk = nil

	err := w.command(ctx, given)
	if w.disk == nil {
		if err != nil {
			t.Fatal(err)
		}

		return
	}

	if !w.isPowerCut {
		w.disk = readTree(w.dir)
	}
	w.rewriteDisk(fmt.Sprintf(`"pid":%d,`, os.Getpid()), fmt.Sprintf(`"pid":%d,`, noSuchProcess))
	if w.random.IntN(2) == 0 {
		w.boots++
		w.note("the guest reboots")
		w.rewriteDisk(process.Boot(), "earlier")
	}
	if err := writeTree(w.dir, w.disk); err != nil {
		t.Fatal(err)
	}
}

func (w *world) rewriteDisk(old, replacement string) {
	for path, data := range w.disk {
		w.disk[path] = strings.ReplaceAll(data, old, replacement)
	}
}

// settle lets every fault pass, and checks that Heat then waits for nothing in silence.
func (w *world) settle(t *rapid.T) {
	w.calm = true
	w.refusing = false
	w.pollsDown = false
	w.receive(w.listed)

	w.deploy(t)
	w.elapsed += 11 * time.Minute
	w.deploy(t)

	for _, status := range w.runner().Statuses(w.seen.Deployments) {
		c := w.configs[status.ID]
		// Only a script can be cut short, and so be left to signal for itself.
		isNamed := status.Problem != nil && c.group == "script"
		if c == w.newest(c.resource) && !c.heard && !isNamed && !w.isInDoubt(c) {
			w.faults = append(w.faults, fmt.Sprintf("%s is %s, and neither signalled nor named", c.id, status.State))
		}
	}
}

// isInDoubt reports whether a guest may rightly have taken another config for the newer. Two of one
// second are told apart by the order in which they were seen, and stale lists can reverse that.
func (w *world) isInDoubt(c *modelConfig) bool {
	return slices.ContainsFunc(w.listed, func(other *modelConfig) bool {
		return other != c && other.resource == c.resource && other.second == c.second
	})
}

func TestAgainstAModelOfHeat(t *testing.T) {
	t.Parallel()

	for _, command := range []string{"deploy", "refresh"} {
		t.Run(command, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "guest")

			property.Check(t, func(t *rapid.T) {
				rapid.SyncTest(t, func(t *rapid.T) { live(t, dir, command == "refresh") })
			})
		})
	}
}

// live takes a new world in dir through random steps.
func live(t *rapid.T, dir string, refreshes bool) {
	w := &world{
		refreshes: refreshes,
		dir:       dir,
		random:    rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)),
		configs:   map[string]*modelConfig{},
		history:   [][]*modelConfig{nil},
	}
	defer os.RemoveAll(w.dir)

	for range rapid.IntRange(20, 50).Draw(t, "steps") {
		switch choice := w.random.IntN(20); {
		case choice < 7:
			w.changeHeat()
		case choice < 9:
			w.refusing = !w.refusing
		case choice < 10:
			w.pollsDown = !w.pollsDown
		case choice < 11:
			w.elapsed += 6 * time.Minute
		default:
			w.poll()
			w.deploy(t)
		}
	}
	w.settle(t)

	if len(w.faults) > 0 {
		t.Fatalf("%s\n%s", strings.Join(w.trace, "\n"), strings.Join(w.faults, "\n"))
	}
}
