package deploy

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A rig is a Runner in a scratch folder, with a Heat that the test sets.
type rig struct {
	*Runner
	t      *testing.T
	dir    string
	logged *testkit.Buffer

	mu sync.Mutex
	// seen is the newest list that the guest has seen, and unseen, if set, what the next poll will give.
	seen    listing.Listing
	unseen  *listing.Listing
	stale   bool
	polls   int
	pollErr error
	// sent holds every attempt, and answer gives each its outcome.
	sent   []signal.Signal
	answer func(context.Context, signal.Signal) error
	// elapsed is added to the clock.
	elapsed time.Duration
	// reboots counts those that were ordered, and boots those that have happened.
	reboots int
	boots   int
}

func newRig(t *testing.T) *rig {
	log, logged := testkit.Log()
	r := &rig{t: t, dir: t.TempDir(), logged: logged}
	r.answerWith(nil)
	r.Runner = newRunner(r.dir)
	r.Metadata = r
	r.Send = r.send
	r.Now = r.now
	r.Reboot = r.orderReboot
	r.Log = log

	return r
}

func newRunner(dir string) *Runner {
	hookDirs := []string{dir + "/hooks"}

	return &Runner{
		Settings: Settings{
			Dir:            dir + "/heat-config/deployed",
			ScriptDir:      dir + "/heat-config/scripts",
			RunDir:         dir + "/run",
			HookDirs:       hookDirs,
			IgnoreGroups:   []string{"theirs"},
			CloudInit:      machine.CloudInit(dir + "/cloud-init"),
			CloudInitWait:  30 * time.Minute,
			InterruptGrace: 10 * time.Minute,
			MaxReboots:     10,
			KeepResults:    2,
			MaxLogSize:     64 << 20,
			MinPause:       time.Hour,
			Interval:       time.Hour,
		},
		Env:            []string{"PATH=/usr/bin:/bin", "DIR=" + dir},
		FindHook:       hook.Finder{Dirs: hookDirs}.Find,
		AgentStopping:  func() bool { return false },
		SystemStopping: func(context.Context) string { return "" },
		Tell:           func(logging.Notice) {},
	}
}

// with changes the rig while a deploy may be using it.
func (r *rig) with(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()

	change()
}

func (r *rig) Newest() (listing.Listing, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()

	return r.seen, r.stale
}

func (r *rig) Confirm(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.polls++
	if r.pollErr != nil {
		return r.pollErr
	}

	r.stale = false
	if r.unseen != nil {
		r.seen = *r.unseen
	}

	return nil
}

func (r *rig) send(ctx context.Context, sent signal.Signal) error {
	var answer func(context.Context, signal.Signal) error
	r.with(func() {
		r.sent = append(r.sent, sent)
		answer = r.answer
	})

	return answer(ctx, sent)
}

func (r *rig) answerWith(err error) {
	r.with(func() { r.answer = func(context.Context, signal.Signal) error { return err } })
}

func (r *rig) now() process.Moment {
	r.mu.Lock()
	defer r.mu.Unlock()

	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	boot := process.Boot() + strings.Repeat("'", r.boots)

	return process.Moment{Wall: start.Add(r.elapsed), Boot: boot, Uptime: r.elapsed}
}

func (r *rig) orderReboot(context.Context, process.Env) error {
	r.with(func() { r.reboots++ })

	return nil
}

// boot has the clock say that the machine has booted again.
func (r *rig) boot() { r.with(func() { r.boots++ }) }

// useHook has fn stand in for every hook. The run succeeds, with its id as the output.
func (r *rig) useHook(fn func(hook.Job)) {
	r.FindHook = func(d deployment.Deployment) (deployment.Deployment, hook.Hook) {
		return d, hookFunc(func(_ context.Context, job hook.Job) (jsondoc.Value, error) {
			fn(job)

			return jsondoc.NewObject().With("out", jsondoc.NewString(d.ID)), nil
		})
	}
}

type hookFunc func(context.Context, hook.Job) (jsondoc.Value, error)

func (f hookFunc) Run(ctx context.Context, job hook.Job) (jsondoc.Value, error) { return f(ctx, job) }

// counted is a script that ran counts.
const counted = "#!/bin/sh\necho ran >> $DIR/ran\n"

func (r *rig) ran() int {
	data, _ := os.ReadFile(r.dir + "/ran")

	return strings.Count(string(data), "ran")
}

// item returns a script deployment that wants a signal. Its members may be overridden by more.
func item(id, script string, more ...string) string {
	members := append([]string{inputs()}, more...)

	return fmt.Sprintf(`{"id": %q, "name": %q, "group": "script", "config": %s, "outputs": [{"name": "out"}], %s}`,
		id, "n-"+id, jsondoc.NewString(script).Compact(), strings.Join(members, ", "))
}

func inputs(more ...string) string {
	more = append(more, input("deploy_action", "UPDATE"), input("deploy_signal_id", "https://heat.test/"))

	return `"inputs": [` + strings.Join(more, ",") + "]"
}

func input(name, value string) string { return fmt.Sprintf(`{"name": %q, "value": %q}`, name, value) }

// forResource returns the members of a config for the resource "app", made at the given second.
func forResource(second int) string {
	return fmt.Sprintf(`"creation_time": "2026-01-01T00:00:%02dZ", %s`, second,
		inputs(input("deploy_stack_id", "demo/1"), input("deploy_resource_name", "app")))
}

func (r *rig) list(items ...string) listing.Listing {
	list := testkit.JSON(r.t, "["+strings.Join(items, ",")+"]")

	return listing.Listing{Document: "cfn", Deployments: deployment.List(list)}
}

// deploy runs the deployments.
func (r *rig) deploy(ctx context.Context, items ...string) (Outcome, error) {
	given := r.list(items...)
	r.with(func() { r.seen = given })

	return r.Run(ctx, given)
}

// run runs the deployments, and wants so many to be pending and so many signals in all.
func (r *rig) run(pending, signals int, items ...string) Outcome {
	r.t.Helper()

	outcome, err := r.deploy(r.t.Context(), items...)
	testkit.Check(r.t, err)
	if outcome.Pending != pending || len(r.sent) != signals {
		r.t.Fatalf(
			"%d pending and %d signals, want %d and %d\n%s",
			outcome.Pending,
			len(r.sent),
			pending,
			signals,
			r.logged,
		)
	}

	return outcome
}

// statuses returns those of the signals so far.
func (r *rig) statuses() string {
	var all []string
	for _, signal := range r.sent {
		all = append(all, deployment.StatusOf(signal.Result))
	}

	return strings.Join(all, " ")
}

// states returns those of the deployments, as status shows them.
func (r *rig) states(items ...string) string {
	var all []string
	for _, status := range r.Statuses(r.list(items...).Deployments) {
		all = append(all, status.State)
	}

	return strings.Join(all, " ")
}

func (r *rig) files(id string) files { return files{dir: r.Dir, id: id} }

// leave writes what an earlier deploy would have left of the deployment called id.
func (r *rig) leave(id string, left record) {
	testkit.Write(r.t, r.files(id).marker(), "")
	testkit.Check(r.t, os.MkdirAll(stateDir(r.Dir), dirMode))
	testkit.Check(r.t, r.files(id).writeRecord(left))
}

func exists(path string) bool {
	_, err := os.Lstat(path)

	return err == nil
}
