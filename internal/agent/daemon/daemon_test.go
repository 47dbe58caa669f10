package daemon_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/daemon"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/resultstest"
)

// scratch polls one folder, and only when it is told to.
const scratch = `[DEFAULT]
collectors = local
command = echo >> runs
polling_interval = 3600
min_polling_interval = 3600
cachedir = cache
backup_cachedir = backup
status_dir = run
config_drive = none
instance_id_file = instance-id
[tls]
user_data = none
export_bundle = false
[heat_local]
path = cfn-init-data
[local]
path = local-data
[DEFAULT]
`

// A rig is a service in a working folder of its own, under a stand-in for systemd.
type rig struct {
	t       *testing.T
	program plan.Program
	log     *testkit.Buffer
	// told holds what systemd was told, a line for each message.
	told    *testkit.Buffer
	reload  chan struct{}
	pollNow chan struct{}
	// stop ends the service, and waits for it.
	stop func()
}

func newRig(t *testing.T, settings string) *rig {
	t.Chdir(t.TempDir())
	testkit.Write(t, "settings", scratch+settings)
	testkit.Write(t, "local-data/a", "{}")

	r := &rig{
		t:       t,
		log:     &testkit.Buffer{},
		told:    &testkit.Buffer{},
		reload:  make(chan struct{}, 1),
		pollNow: make(chan struct{}, 1),
	}
	r.listenAsSystemd()

	args := []config.Argument{{Name: config.ConfigFile, Value: "settings"}, {Name: config.ConfigDir, Value: "."}}
	logs := logging.New(r.log)
	r.program = plan.Program{
		Loader:  &config.Loader{Args: args, LookupEnv: process.Env{}.Lookup},
		Version: "1.2.3",
		Logs:    logs,
		Log:     logs.Logger(),
	}

	return r
}

func (r *rig) listenAsSystemd() {
	conn, err := net.ListenPacket("unixgram", "notify")
	testkit.Check(r.t, err)
	r.t.Setenv("NOTIFY_SOCKET", "notify")
	r.t.Setenv("WATCHDOG_USEC", "")
	r.t.Setenv("WATCHDOG_PID", "")

	var listener sync.WaitGroup
	r.t.Cleanup(listener.Wait)
	r.t.Cleanup(func() { conn.Close() })

	listener.Go(func() {
		message := make([]byte, 16<<10)
		for {
			size, _, err := conn.ReadFrom(message)
			if err != nil {
				return
			}
			fmt.Fprintf(r.told, "%s\n", message[:size])
		}
	})
}

func (r *rig) newPlanner() (*plan.Planner, agent.Plan) {
	settings, err := r.program.ReadSettings()
	testkit.Check(r.t, err)
	planner := plan.New(r.program, plan.Collect)

	return planner, planner.Start(r.t.Context(), settings)
}

func (r *rig) start() {
	planner, first := r.newPlanner()
	streams := child.Streams{Stdout: r.log, Stderr: r.log}
	service := daemon.Daemon{
		Agent:   &agent.Agent{Planner: planner, Results: &resultstest.Fake{}, Streams: streams, Log: r.program.Log},
		Planner: planner,
		Reload:  r.reload,
		PollNow: r.pollNow,
	}

	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error)
	go func() { ended <- service.Serve(ctx, first) }()

	r.stop = sync.OnceFunc(func() {
		cancel()
		testkit.Check(r.t, <-ended)
	})
	r.t.Cleanup(r.stop)
}

func (r *rig) await(text string, in *testkit.Buffer) {
	r.t.Helper()
	testkit.Eventually(r.t, text, func() bool { return strings.Contains(in.String(), text) })
}

func (r *rig) awaitRuns(want int) {
	r.t.Helper()
	testkit.Eventually(r.t, "the command", func() bool {
		runs, _ := os.ReadFile("runs")

		return len(runs) == want
	})
}

func (r *rig) status(cacheDir string) status.Report {
	report, err := status.For("run", cacheDir).Read()
	testkit.Check(r.t, err)

	return report
}

func (r *rig) awaitApplied(cacheDir string) {
	r.t.Helper()
	testkit.Eventually(r.t, "the service of "+cacheDir, func() bool {
		report := r.status(cacheDir)

		return report.Service == status.Running && report.Applied
	})
}

// occupy takes the place of another service on the cache.
func (r *rig) occupy() (leave func()) {
	leave, err := cache.Cache{Dir: "cache"}.LockService(r.t.Context(), func() { r.t.Fatal("the cache is taken") })
	testkit.Check(r.t, err)

	return leave
}

func TestAServiceIsSeenFromItsStartToItsStop(t *testing.T) {
	r := newRig(t, "")
	r.start()
	r.awaitApplied("cache")
	r.await("STATUS=the metadata is applied", r.told)

	testkit.Write(t, "local-data/b", "{}")
	r.pollNow <- struct{}{}
	r.awaitRuns(2)
	r.awaitApplied("cache")

	r.stop()
	r.await("STOPPING=1", r.told)
	told := strings.Split(strings.TrimSpace(r.told.String()), "\n")
	testkit.Equal(t, "first and last", told[0]+" "+told[len(told)-1], "READY=1 STOPPING=1")
	testkit.Lacks(t, r.told.String(), "WATCHDOG")

	testkit.Contains(t, r.log.String(), "polling local", "1.2.3", "stopped")
	testkit.Lacks(t, r.log.String(), "WARN", "ERROR")

	left := r.status("cache")
	testkit.Equal(t, "what it left", fmt.Sprint(left.Service, " ", left.Applied), "stopped true")
	r.occupy()()
}

func TestTheWatchdogIsFed(t *testing.T) {
	r := newRig(t, "")
	t.Setenv("WATCHDOG_USEC", "30000")
	r.start()
	r.awaitApplied("cache")

	before := strings.Count(r.told.String(), "WATCHDOG=1")
	testkit.Eventually(t, "heartbeats", func() bool { return strings.Count(r.told.String(), "WATCHDOG=1") > before+1 })
}

func TestASecondServiceIsReadyAndAliveWhileItWaits(t *testing.T) {
	r := newRig(t, "")
	t.Setenv("WATCHDOG_USEC", "30000")
	defer r.occupy()()
	r.start()

	r.await("READY=1", r.told)
	r.await("STATUS=another agent is already running on cache", r.told)
	r.await("WATCHDOG=1\nWATCHDOG=1", r.told)

	r.stop()
	testkit.Contains(t, r.log.String(), "ERROR another agent")
	testkit.Lacks(t, r.log.String(), "polling", "stopped")
}

func TestASecondServiceTakesOverWithWhatTheFirstHasLearned(t *testing.T) {
	r := newRig(t, "")
	testkit.Write(t, "settings", strings.Replace(scratch, "collectors = local", "collectors = local cfn request", 1))
	leave := r.occupy()
	other, _ := r.newPlanner()
	r.start()
	r.await("another agent", r.log)

	// Neither transport has any settings, so neither makes a request.
	metadata := testkit.JSON(t, `{"os-collect-config": {"collectors": ["request"]}}`)
	other.Learn(t.Context(), "cfn", source.One("cfn", metadata).Documents)
	leave()

	r.await("1.2.3", r.log)
	testkit.Contains(t, r.log.String(), "INFO polling local, request ")
}

func TestAServiceFollowsItsCache(t *testing.T) {
	r := newRig(t, "")
	r.start()
	r.awaitApplied("cache")

	testkit.Write(t, "settings", scratch+"cachedir = moved")
	r.reload <- struct{}{}
	r.awaitApplied("moved")

	testkit.Equal(t, "the old one's service", r.status("cache").Service, status.Stopped)
	r.occupy()()
	testkit.Lacks(t, r.log.String(), "stopped")
	testkit.Lacks(t, r.told.String(), "STOPPING")
}

func TestAServiceOutlastsAnUnusableCache(t *testing.T) {
	r := newRig(t, "")
	testkit.Write(t, "cache", "in the way")
	r.start()
	r.await("ERROR", r.log)

	testkit.Check(t, os.Remove("cache"))
	r.pollNow <- struct{}{}
	r.awaitRuns(1)
}

func TestAServiceWorksWithoutItsStatusFolder(t *testing.T) {
	r := newRig(t, "")
	testkit.Write(t, "run", "in the way")
	r.start()

	r.await("Fix: set status_dir", r.log)
	r.await("STATUS=the metadata is applied", r.told)
}

func TestSystemdIsToldAShortStatusWithNoSecret(t *testing.T) {
	r := newRig(t, "[cfn]\nsecret_access_key = a-long-secret")
	testkit.Write(t, "local-data/b-a-long-secret-"+strings.Repeat("x", 230), "{")
	r.start()
	r.await("STATUS=local is down", r.told)

	testkit.Lacks(t, r.told.String(), "a-long-secret")
	for line := range strings.Lines(r.told.String()) {
		testkit.Equal(t, "is short: "+line, len(line) < 320, true)
	}
}
