package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const rebootCode = 194

// A guest is a server with the service on it. Its scripts and processes are goroutines.
type guest struct {
	*heat
	network
	// collector is "heat", whose list is true, or "request" or "zaqar", whose lists lag.
	collector string

	dir       string
	cloudInit results.CloudInit
	// isFull says that no file can be made or grow.
	isFull bool
	// writesToLive, if not 0, counts down to the write at which its process is killed.
	writesToLive int
	// refusesReboots counts down those that an inhibitor refuses.
	refusesReboots int
	markersLost    time.Time

	boots     int
	bootedAt  time.Time
	processes []*task
	listener  *listener
	// working counts the goroutines of all processes, and power is held while the machine goes down or comes up.
	working sync.WaitGroup
	power   chan struct{}
	isOff   bool

	// runs are those on the present disk, by config.
	runs    map[*config][]*run
	console []string
}

// A run is one run of a script.
type run struct {
	began, ended time.Time
	// isWhole says that it came to its own end.
	isWhole bool
}

func newGuest(h *heat, collector string) *guest {
	g := &guest{heat: h, collector: collector, power: make(chan struct{}, 1)}
	g.newDisk()
	h.judge = func(*config, message) {}

	return g
}

func (g *guest) newDisk() {
	g.dir = g.t.TempDir()
	g.runs = map[*config][]*run{}
}

func (g *guest) settings() results.Settings {
	return results.Settings{
		Dir:            g.dir + "/deployed",
		ScriptDir:      g.dir + "/scripts",
		RunDir:         g.dir + "/run",
		Backup:         g.dir + "/cache/.state/deployments.json",
		CloudInitWait:  30 * time.Minute,
		InterruptGrace: 10 * time.Minute,
		MaxReboots:     10,
		KeepResults:    2,
		MinPause:       time.Second,
		Interval:       30 * time.Second,
	}
}

// boot starts the machine, and the service on it.
func (g *guest) boot() {
	g.with(func() {
		g.boots++
		g.bootedAt = time.Now()
		g.isOff = false
		g.note("guest: boots")
	})

	g.working.Go(func() {
		// This is systemd's Restart=always.
		for isOff := false; !isOff; g.with(func() { isOff = g.isOff }) {
			g.serve(g.spawn("agent"))
			time.Sleep(time.Second)
		}
	})
}

// halt stops every process, with SIGTERM or as a power cut does.
func (g *guest) halt(isOrderly bool) {
	g.with(func() {
		g.note("guest: halts, orderly: %v", isOrderly)
		g.isOff = true
		g.lastFault = time.Now()

		for _, p := range g.processes {
			p.stop()
			if !isOrderly {
				p.kill()
			}
		}
	})
	g.working.Wait()
}

// restart halts the machine, and boots it again after a change.
func (g *guest) restart(isOrderly bool, change func()) {
	g.power <- struct{}{}
	defer func() { <-g.power }()

	g.halt(isOrderly)
	g.with(change)
	time.Sleep(20 * time.Second)
	g.with(func() { g.lastFault = time.Now() })
	g.boot()
}

// kill sends SIGKILL to the processes with the given name.
func (g *guest) kill(name string) {
	for _, p := range g.processes {
		if p.name == name {
			p.kill()
		}
	}
}

func (g *guest) options(p *task) results.Options {
	return results.Options{
		Settings: g.settings(),
		Machine:  p,
		Hooks:    hooks{},
		Heat:     p,
		Log:      p.log,
		Tell: func(n logging.Notice) {
			if n.Err != nil {
				g.with(func() { g.console = append(g.console, n.Headline+": "+problem.Describe(n.Err)) })
			}
		},
	}
}

// serve is the service.
func (g *guest) serve(p *task) {
	defer p.exit()

	store := cache.Cache{Dir: g.dir + "/cache", BackupDir: g.dir + "/backup", Log: p.log}
	opts := g.options(p)
	opts.Agent = &results.Agent{Command: "deploy"}
	host := app.NewHostWith(true, func() (results.Options, cache.Cache, bool) { return opts, store, false })
	defer host.Stop()

	// The real service gives up the socket as soon as it is told to stop.
	defer context.AfterFunc(p.ctx, host.Stop)()

	plan := agent.Plan{
		Sources:     []source.Spec{{Name: g.collector, Source: p, Identity: "server", Transport: true}},
		Cache:       store,
		Command:     "deploy",
		Environment: func(context.Context) []string { return nil },
		MinInterval: opts.MinPause,
		Interval:    opts.Interval,
		StartupWait: 5 * time.Second,
	}
	service := &agent.Agent{Planner: planner{plan: plan}, Results: host, Log: p.log, RunCommand: g.runCommand}

	testkit.Check(g.t, agent.NewService(service, plan, agent.Controls{Requests: host.Requests()}).Run(p.ctx))
}

// runCommand runs deploy, which outlives an agent that is killed.
func (g *guest) runCommand(ctx context.Context, command child.Command) error {
	p := g.spawn("deploy")
	if err := command.Started(p.id); err != nil {
		p.exit()

		return err
	}

	ended := make(chan error, 1)
	g.working.Go(func() {
		defer p.exit()

		ended <- g.deploy(p, command.Env)
	})

	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *guest) deploy(p *task, env process.Env) error {
	list, err := results.LoadList(filepath.SplitList(env.Get("OS_CONFIG_FILES")))
	if err != nil {
		return err
	}

	runner := &deploy.Runner{Settings: g.settings(), List: list, Results: g.client(p, list), Log: p.log}
	runner.FindHook = func(d deployment.Deployment) (deployment.Deployment, hook.Hook) {
		return d, scriptHook{guest: g, parent: p, list: list}
	}
	defer runner.Results.Stop()

	caller := results.Caller{Name: "deploy"}
	_ = json.Unmarshal([]byte(env.Get(agent.IDVariable)), &caller.Agent)
	if err := runner.Open(p.ctx, caller); err != nil {
		return err
	}

	var ending results.Ending
	_, failure := runner.Run(p.ctx, nil)
	if failure != nil {
		ending.Failure = failure.Error()
	}

	pending, err := runner.Close(p.ctx, ending)
	if err := errors.Join(failure, err); err != nil || pending > 0 {
		return &child.Failure{Status: 3, How: fmt.Sprint("failed: ", err)}
	}

	return nil
}

func (g *guest) client(p *task, list results.List) *results.Client {
	opts := g.options(p)
	opts.Poll = func(ctx context.Context) (results.List, error) {
		polled, err := p.Fetch(ctx)
		fresh := results.ListIn(polled.Documents)
		fresh.Path = list.Path

		return fresh, err
	}

	return results.NewClient(opts, list)
}

// status returns what `status` shows of c.
func (g *guest) status(c *config) results.Status {
	p := g.spawn("status")
	defer p.exit()

	list, err := results.LoadList([]string{g.dir + "/cache/" + g.collector + ".json"})
	testkit.Check(g.t, err)

	for _, status := range results.NewView(g.options(p), list).Statuses() {
		if status.ID == c.id {
			return status
		}
	}

	return results.Status{}
}

// loseMarkers does what a clean-up script might.
func (g *guest) loseMarkers() {
	g.markersLost = time.Now()
	testkit.Check(g.t, os.RemoveAll(g.settings().Dir))
}

// A scriptHook acts out a config's script. The script dies with its deploy.
type scriptHook struct {
	*guest
	parent *task
	list   results.List
}

func (s scriptHook) Run(ctx context.Context, job hook.Job) (jsondoc.Value, error) {
	var c *config
	this := &run{began: time.Now()}
	s.with(func() {
		c = s.configs[job.Deployment.ID]
		if ctx.Err() == nil {
			s.runs[c] = append(s.runs[c], this)
			s.note("guest: runs %s", c.id)
		}
	})
	defer s.with(func() { this.ended = time.Now() })

	life, end := context.WithCancel(ctx)
	defer end()

	grace := time.Duration(0)
	if c.ignoresTerm {
		grace = job.StopGrace
	}
	defer context.AfterFunc(job.Stop, func() { time.AfterFunc(grace, end) })()

	result := deployment.Success("").With("ran", jsondoc.NewString(c.id))
	result = result.With("deploy_status_code", jsondoc.NewInt(c.status))
	if job.Env.Get(hook.RebootsVariable) != fmt.Sprint(c.reboots) {
		result = result.With("deploy_status_code", jsondoc.NewInt(rebootCode))
	}

	if retry.Sleep(life, c.takes/2) && c.notifies {
		s.notify(life, job.Deployment, result)
	}
	retry.Sleep(life, c.takes/2)

	switch {
	case ctx.Err() != nil:
		return jsondoc.Value{}, ctx.Err()
	case life.Err() != nil:
		return jsondoc.Value{}, deployment.Fail(deployment.StatusStopped, "%v", context.Cause(job.Stop))
	}
	s.with(func() { this.isWhole = true })

	return result, nil
}

func (s scriptHook) notify(ctx context.Context, d deployment.Deployment, result jsondoc.Value) {
	p := s.spawn("notify")
	defer p.exit()
	defer context.AfterFunc(ctx, func() { s.with(p.kill) })()

	client := s.client(p, s.list)
	defer client.Stop()

	err := client.Notify(p.ctx, d, result, time.Minute)
	s.with(func() {
		s.note("guest: notify of %s ends with %v", d.ID, err)
		if err == nil && s.arrivals[s.configs[d.ID]] == 0 {
			s.t.Errorf("notify of %s succeeded, and no signal has reached the cloud", d.ID)
		}
	})
}

type hooks struct{}

func (hooks) GroupOf(d deployment.Deployment) string { return d.Group }
func (hooks) ReadLog(string) string                  { return "" }
func (hooks) Phases() results.Phases                 { return results.Phases{} }

// A planner has settings that never change.
type planner struct{ plan agent.Plan }

func (p planner) Reload(context.Context) (agent.Plan, error) { return p.plan, nil }
func (p planner) Promote(context.Context, string) agent.Plan { return p.plan }

func (planner) Review(context.Context) (agent.Plan, bool) { return agent.Plan{}, false }

func (planner) Learn(context.Context, string, []source.Document) (agent.Plan, bool) {
	return agent.Plan{}, false
}

// writeLog adds a line of a process's log to the trace.
func (p *task) writeLog(line []byte) {
	p.with(func() {
		if !p.isDead {
			p.note("%s %d: %s", p.name, p.id.PID, strings.TrimSpace(string(line)))
		}
	})
}

type logWriter func([]byte)

func (w logWriter) Write(line []byte) (int, error) {
	w(line)

	return len(line), nil
}

func newLog(write func([]byte)) *slog.Logger {
	dropTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}

		return a
	}

	return slog.New(slog.NewTextHandler(logWriter(write), &slog.HandlerOptions{ReplaceAttr: dropTime}))
}
