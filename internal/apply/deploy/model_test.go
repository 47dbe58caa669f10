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
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/source/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

const noSuchProcess = 1 << 30

// A modelConfig is one config in the model of Heat.
type modelConfig struct {
	id       string
	resource int
	// second is its creation_time. serial orders the configs, as only Heat can.
	second int
	serial int
	// rerun says that it asks to be run again after it is cut short.
	rerun bool

	runs     int
	cutShort int
	heard    bool
	// successors are the newer configs of its resource that deploy has seen.
	successors []*modelConfig
}

func (c *modelConfig) json() string {
	option := "null"
	if c.rerun {
		option = `"rerun"`
	}

	created := time.Date(2026, 1, 1, 0, 0, c.second, 0, time.UTC).Format(time.RFC3339)
	own := inputs(input("deploy_stack_id", "demo/1"), input("deploy_resource_name", fmt.Sprint("r", c.resource)))
	own = strings.Replace(own, "https://heat.test/", "https://heat.test/"+c.id, 1)

	return item(c.id, "", own, `"creation_time": "`+created+`"`, `"options": {"on_interrupt": `+option+"}")
}

// A world is Heat, the network, and a guest whose power may go.
type world struct {
	dir    string
	random *rand.Rand

	mu sync.Mutex
	// Heat.
	configs map[string]*modelConfig
	listed  []*modelConfig
	history [][]*modelConfig
	second  int

	// The network.
	refusing  bool
	pollsDown bool

	// The guest.
	seen    listing.Listing
	elapsed time.Duration
	boots   int
	// calm turns off all that may happen during a run.
	calm bool
	// stop ends the deploy that is running, and disk is what it had written by then.
	stop context.CancelFunc
	disk map[string]string
	// isPowerCut says that nothing after that moment reached the disk.
	isPowerCut bool

	faults []string
	trace  []string
}

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

// newest returns the config that Heat waits for on a resource, or nil.
func (w *world) newest(resource int) *modelConfig {
	var found *modelConfig
	for _, c := range w.listed {
		if c.resource == resource && (found == nil || c.serial > found.serial) {
			found = c
		}
	}

	return found
}

func (w *world) unlist(gone func(*modelConfig) bool) {
	w.listed = slices.DeleteFunc(slices.Clone(w.listed), gone)
}

// changeHeat does one thing that a stack's owner or Heat itself may do.
func (w *world) changeHeat() {
	resource := w.random.IntN(3)
	newest := w.newest(resource)
	isOfResource := func(c *modelConfig) bool { return c.resource == resource }

	switch choice := w.random.IntN(10); {
	case choice < 6:
		// An update in place drops the old config at once. One after a failure keeps it listed.
		if choice < 2 {
			w.unlist(isOfResource)
		}
		w.second += min(w.random.IntN(6), 1)

		c := &modelConfig{resource: resource, second: w.second, serial: len(w.configs), rerun: w.random.IntN(4) == 0}
		c.id = fmt.Sprint("c", c.serial)
		w.configs[c.id] = c
		w.listed = append(slices.Clone(w.listed), c)
	case choice < 8: // the clean-up after an update
		w.unlist(func(c *modelConfig) bool { return isOfResource(c) && c != newest })
	case choice < 9: // a rollback
		w.unlist(func(c *modelConfig) bool { return c == newest })
	default:
		w.unlist(isOfResource)
	}

	w.history = append(w.history, w.listed)
	w.note("Heat lists %s", describe(w.listed))
}

func describe(list []*modelConfig) string {
	var words []string
	for _, c := range list {
		words = append(words, fmt.Sprintf("%s(r%d at %d)", c.id, c.resource, c.second))
	}

	return strings.Join(words, " ")
}

// receive gives the guest a list, in any order.
func (w *world) receive(list []*modelConfig) {
	var items []string
	for _, i := range w.random.Perm(len(list)) {
		items = append(items, list[i].json())
	}

	value, _ := jsondoc.Parse([]byte("[" + strings.Join(items, ",") + "]"))
	w.seen = listing.Listing{Document: "cfn", Deployments: deployment.List(value)}
	w.note("the guest gets %s", describe(list))
}

// poll is one of the service's. It may be answered from the past.
func (w *world) poll() {
	switch {
	case w.pollsDown:
	case w.random.IntN(4) == 0:
		w.receive(w.history[max(len(w.history)-1-w.random.IntN(5), 0)])
	default:
		w.receive(w.listed)
	}
}

func (w *world) Newest() (listing.Listing, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()

	return w.seen, false
}

func (w *world) Confirm(context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()

	if w.pollsDown {
		return listing.ErrUnconfirmed
	}
	w.receive(w.listed)

	return nil
}

// noteSuccessors records which replacements a list has shown.
func (w *world) noteSuccessors(list listing.Listing) {
	for _, d := range list.Deployments {
		successor := w.configs[d.ID]
		for _, c := range w.configs {
			if c.resource == successor.resource && c.second < successor.second {
				c.successors = append(c.successors, successor)
			}
		}
	}
}

// checkCurrent notes a fault if c is acted on although a successor that was seen is still Heat's choice.
func (w *world) checkCurrent(c *modelConfig, verb string) {
	w.note("%s is %s", c.id, verb)

	for _, successor := range c.successors {
		if slices.Contains(w.listed, successor) {
			w.faults = append(w.faults, fmt.Sprintf("%s was %s after %s had been seen", c.id, verb, successor.id))
		}
	}
}

func (w *world) send(ctx context.Context, signal notify.Signal) error {
	w.mu.Lock()
	defer w.mu.Unlock()

	if ctx.Err() != nil || w.refusing {
		return errors.New("refused")
	}

	c := w.configs[filepath.Base(signal.Target.URL)]
	w.checkCurrent(c, "signalled")
	if hook.StatusOf(signal.Result) == "0" && (outputOf(signal) != c.id || c.runs == c.cutShort) {
		w.faults = append(w.faults, c.id+" succeeded without finishing a run")
	}
	c.heard = true

	// Heat has it, but the guest may not live to record that.
	w.maybeStop(12)

	return nil
}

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
	r.Metadata = w
	r.FindHook = func(d deployment.Deployment) (deployment.Deployment, hook.Hook) { return d, w }
	r.Send = w.send
	r.Log = slog.New(slog.DiscardHandler)
	r.Now = func() process.Moment {
		return process.Moment{Wall: time.Unix(1, 0).Add(w.elapsed), Boot: fmt.Sprint("boot ", w.boots), Uptime: w.elapsed}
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

	_, err := w.runner().Run(ctx, given)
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
		if c == w.newest(c.resource) && !c.heard && status.Problem == nil && !w.isInDoubt(c) {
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
	dir := filepath.Join(t.TempDir(), "guest")

	property.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) { live(t, dir) })
	})
}

// live takes a new world in dir through random steps.
func live(t *rapid.T, dir string) {
	w := &world{
		dir:     dir,
		random:  rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)),
		configs: map[string]*modelConfig{},
		history: [][]*modelConfig{nil},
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
