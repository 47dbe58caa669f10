package results_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A rig runs a standalone deploy in a scratch folder, with real scripts. It is also their Heat and their machine. The
// tests of the service are in the package model.
type rig struct {
	deploy.Runner
	results.Local
	t      *testing.T
	dir    string
	logged *testkit.Buffer
	// phases is nil unless the command is refresh.
	phases *results.Phases

	mu sync.Mutex
	// given is the command's list, and unseen, if set, is what a poll gives instead.
	given   results.List
	unseen  *results.List
	pollErr error
	polls   int
	// sent holds every attempt, and answer gives each its outcome.
	sent   []signal.Signal
	answer func(context.Context, signal.Signal) error

	// elapsed is added to the clock.
	elapsed time.Duration
	// reboots counts those that were ordered, and boots those that have happened.
	reboots  int
	boots    int
	stopping func() string
}

func newRig(t *testing.T) *rig {
	log, logged := testkit.Log()
	r := &rig{t: t, dir: t.TempDir(), logged: logged, stopping: func() string { return "" }}
	r.answerWith(nil)

	r.Settings = results.Settings{
		Dir:            r.dir + "/heat-config/deployed",
		ScriptDir:      r.dir + "/heat-config/scripts",
		RunDir:         r.dir + "/run",
		Backup:         r.dir + "/cache/deployments.json",
		IgnoreGroups:   []string{"theirs"},
		CloudInitWait:  30 * time.Minute,
		InterruptGrace: 10 * time.Minute,
		MaxReboots:     10,
		KeepResults:    2,
		MinPause:       time.Hour,
		Interval:       time.Hour,
	}
	r.MaxLogSize = 64 << 20
	r.Env = []string{"PATH=/usr/bin:/bin", "DIR=" + r.dir}
	r.HookDirs = []string{r.dir + "/hooks"}
	r.FindHook = hook.Finder{Dirs: r.HookDirs}.Find
	r.Log = log
	r.CloudInitDir = machine.CloudInit(r.dir + "/cloud-init")
	r.Systemd = machine.Systemd(r.dir + "/systemd")

	return r
}

// with changes the rig while a deploy may be using it.
func (r *rig) with(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()

	change()
}

func (r *rig) options() results.Options {
	return results.Options{
		Settings: r.Settings,
		Machine:  r,
		Hooks:    hooks{rig: r},
		Heat:     heat{rig: r},
		Poll:     r.poll,
		Log:      r.Log,
		Tell:     func(logging.Notice) {},
	}
}

func (r *rig) poll(context.Context) (results.List, error) {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.polls++

	return *cmp.Or(r.unseen, &r.given), r.pollErr
}

type heat struct{ *rig }

func (h heat) Deliver(ctx context.Context, sent signal.Signal) (jsondoc.Value, error) {
	sent.Result = deployment.Fit(sent.Result, sent.Deployment, deployment.MaxResult)

	var answer func(context.Context, signal.Signal) error
	h.with(func() {
		h.sent = append(h.sent, sent)
		answer = h.answer
	})

	return sent.Result, answer(ctx, sent)
}

func (heat) Withdraw(context.Context, signal.Target) error { return nil }

func (heat) List(context.Context, signal.Target) ([]deployment.Deployment, error) {
	return nil, signal.ErrNoLogin
}

func (r *rig) answerWith(err error) {
	r.with(func() { r.answer = func(context.Context, signal.Signal) error { return err } })
}

type hooks struct{ *rig }

func (hooks) GroupOf(d deployment.Deployment) string {
	d, _ = hook.Finder{}.Find(d)

	return d.Group
}

func (hooks) ReadLog(path string) string {
	text, _ := hook.Logs{Stdout: path}.Read()

	return text
}

func (h hooks) Phases() results.Phases { return *cmp.Or(h.phases, &results.Phases{}) }

func (r *rig) Now() process.Moment {
	r.mu.Lock()
	defer r.mu.Unlock()

	boot := process.Boot() + strings.Repeat("'", r.boots)

	now := time.Now().Add(r.elapsed)

	return process.Moment{Wall: now, Boot: boot, Uptime: time.Duration(now.UnixNano())}
}

func (r *rig) Stopping(context.Context) string { return r.stopping() }

func (r *rig) Reboot(context.Context) error {
	r.with(func() { r.reboots++ })

	return nil
}

// Listen leaves the Manager with no socket, which would stop virtual time. These tests have one process.
func (*rig) Listen(string) (net.Listener, error) { return nil, errors.ErrUnsupported }

// boot has the clock say that the machine has booted again.
func (r *rig) boot() { r.with(func() { r.boots++ }) }

func (r *rig) startCloudInit() { testkit.Write(r.t, string(r.CloudInitDir)+"/status.json", "{}") }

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

func (r *rig) list(items ...string) results.List {
	list := testkit.JSON(r.t, "["+strings.Join(items, ",")+"]")

	return results.List{Document: "cfn", Deployments: deployment.List(list)}
}

// session does work as a command that was given list, and returns how many deployments are pending.
func (r *rig) session(list results.List, work func(*deploy.Runner) error) (int, error) {
	list.Path = testkit.Write(r.t, r.dir+"/list.json", "")
	r.with(func() {
		r.given = list
		if len(r.sent) > 0 {
			r.elapsed += 15 * time.Second // Heat has acted on the last signal
		}
	})

	runner := r.Runner
	runner.List = list
	runner.Results = results.NewClient(r.options(), list)
	defer runner.Results.Stop()

	if err := runner.Open(r.t.Context(), results.Caller{Name: "deploy"}); err != nil {
		return 0, err
	}

	failure := work(&runner)
	pending, err := runner.Close(r.t.Context(), results.Ending{})

	return pending, cmp.Or(failure, err)
}

func (r *rig) deploy(list results.List) (int, error) {
	return r.session(list, func(runner *deploy.Runner) error {
		if runner.IsNested() {
			return nil
		}
		_, err := runner.Run(r.t.Context(), r.phases)

		return err
	})
}

// run runs the deployments, and wants so many to be pending and so many signals in all.
func (r *rig) run(wantPending, wantSignals int, items ...string) {
	r.t.Helper()

	pending, err := r.deploy(r.list(items...))
	testkit.Check(r.t, err)
	if pending != wantPending || len(r.sent) != wantSignals {
		r.t.Fatalf("%d pending and %d signals, want %d and %d\n%s",
			pending, len(r.sent), wantPending, wantSignals, r.logged)
	}
}

// notify signals success for item, as a process that was given the last list.
func (r *rig) notify(item string) error {
	client := results.NewClient(r.options(), r.given)
	defer client.Stop()

	return client.Notify(r.t.Context(), r.list(item).Deployments[0], jsondoc.NewObject(), 0)
}

// statuses returns those of the signals so far.
func (r *rig) statuses() string {
	var all []string
	for _, signal := range r.sent {
		all = append(all, deployment.StatusOf(signal.Result))
	}

	return strings.Join(all, " ")
}

// show returns what status shows of the deployments, and states only their states.
func (r *rig) show(items ...string) []results.Status {
	return results.NewView(r.options(), r.list(items...)).Statuses()
}

func (r *rig) states(items ...string) string {
	var all []string
	for _, status := range r.show(items...) {
		all = append(all, status.State)
	}

	return strings.Join(all, " ")
}

// leave writes what an earlier deploy would have left of the deployment called id.
func (r *rig) leave(id string, left results.Record) {
	testkit.Write(r.t, r.Marker(id), "")
	testkit.Write(r.t, r.RecordFile(id), left.Encode())
}

func exists(path string) bool {
	_, err := os.Lstat(path)

	return err == nil
}
