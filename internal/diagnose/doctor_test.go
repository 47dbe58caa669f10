package diagnose

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// scratchSettings keep a program away from all of this machine's setup.
const scratchSettings = `[DEFAULT]
collectors = cfn
command = os-collect-config deploy
cachedir = %[1]s/cache
status_dir = %[1]s/status
config_drive = none
instance_id_file = /dev/null
[heat_local]
path = %[1]s/cfn-init-data
[tls]
ca_file = %[1]s/ca.pem
user_data = none
[cfntools]
data_dir = %[1]s/heat-cfntools
cache_dir = %[1]s/cfn-cache
[deploy]
hooks_dir = none
deployed_dir = %[1]s/deployed
run_dir = %[1]s/run
cloud_init_dir = %[1]s/cloud-init
`

// A server is a guest in a folder, and the Heat that it polls.
type server struct {
	*testing.T
	heat    *testkit.Heat
	program plan.Program
	cfg     *config.Config
}

func newServer(t *testing.T) *server {
	dir := t.TempDir()
	s := &server{T: t, heat: testkit.NewHeat(t, `{"deployments": []}`)}
	testkit.Write(t, dir+"/ca.pem", s.heat.CA.PEM())
	file := testkit.Write(t, dir+"/config", fmt.Sprintf(scratchSettings, dir)+testkit.Section(s.heat.URL))

	logs := logging.New(&testkit.Buffer{})
	args := []config.Argument{{Name: config.ConfigFile, Value: file}}
	loader := &config.Loader{Args: args, LookupEnv: process.Env{}.Lookup}
	s.program = plan.Program{Loader: loader, Logs: logs, Log: logs.Logger()}

	settings, err := s.program.ReadSettings()
	testkit.Check(t, err)
	s.cfg = settings.Config

	return s
}

// metadata returns a document with the deployment "step" in the given group.
func (s *server) metadata(group string) string {
	step := strings.Replace(heatsim.Deployment(s.heat.URL, "step", "true"), `"script"`, `"`+group+`"`, 1)

	return `{"deployments": [` + step + `]}`
}

func (s *server) documents(metadata string) []source.Document {
	return []source.Document{{Name: "cfn", Value: testkit.JSON(s, metadata)}}
}

// serve stands in for a service that has applied metadata, until the test ends.
func (s *server) serve(metadata string) {
	store := s.program.CacheOf(s.cfg)
	unlock, err := store.Lock(s.Context())
	testkit.Check(s, err)
	defer unlock()
	testkit.Check(s, store.Write(s.documents(metadata)))

	board := status.For(s.cfg.StatusDir, s.cfg.CacheDir)
	report := func() status.Report { return status.Report{Service: status.Running, Applied: true} }
	served := make(chan error)
	go func() { served <- board.Serve(s.Context(), report) }()
	s.Cleanup(func() { testkit.Check(s, <-served) })

	testkit.Eventually(s, "the service", func() bool {
		now, _ := board.Read()

		return now.Service == status.Running
	})
}

func (s *server) wantDiagnosis(want string, waiting bool, says ...string) {
	s.Helper()

	diagnosis, err := Doctor(s.Context(), s.program, false)
	testkit.Check(s, err)

	testkit.Equal(s, "faults", faults(diagnosis.Findings), want)
	testkit.Equal(s, "waiting", diagnosis.Waiting, waiting)
	testkit.Contains(s, printed(diagnosis.Findings), says...)
}

func TestDoctorJudgesWhatHeatListsNow(t *testing.T) {
	s := newServer(t)
	s.wantDiagnosis("warning service.stopped", false, "1 document, 0 deployments", "/cache is writable")

	s.heat.SetMetadata(s.metadata("script"))
	s.wantDiagnosis("error service.stopped", true, "signal to "+s.heat.URL+"\n", "no signal was sent")

	s.serve(`{"deployments": []}`)
	s.wantDiagnosis("", false)

	testkit.Equal(t, "signals", len(s.heat.Signals()), 0)
}

func TestDoctorFallsBackOnTheCacheWhenHeatRefuses(t *testing.T) {
	s := newServer(t)
	s.serve(s.metadata("script"))
	s.heat.Intercept(testkit.Answer(404, ""))

	s.wantDiagnosis("error resource.not-found, error deployment.not-run", true)
}

func TestDoctorGivesNoDiagnosisOnceItIsToldToStop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	_, err := Doctor(ctx, newServer(t).program, false)

	testkit.Equal(t, "error", err, context.Canceled)
}

func (s *server) watcher() StatusReader {
	w, err := NewStatusReader(s.program)
	testkit.Check(s, err)

	return w
}

func TestAwait(t *testing.T) {
	s := newServer(t)
	testkit.Contains(t, fmt.Sprint(s.watcher().Await(t.Context(), time.Millisecond)), "timed out after 1ms")

	// The command's success is all that was promised, whatever markers it left.
	s.serve(s.metadata("script"))
	testkit.Check(t, s.watcher().Await(t.Context(), time.Minute))

	s = newServer(t)
	s.serve(s.metadata("Heat::Ungrouped"))
	testkit.Problem(t, s.watcher().Await(t.Context(), time.Minute), problem.DeploymentUngrouped, "will not finish")
}

func TestStatusHasDoctorsFindingsWithoutAPoll(t *testing.T) {
	s := newServer(t)
	s.serve(s.metadata("Heat::Ungrouped"))

	now, err := s.watcher().Status()

	testkit.Check(t, err)
	testkit.Equal(t, "faults", faults(now.Findings), "error deployment.no-group")
	testkit.Equal(t, "deployments", len(now.Deployments), 1)
	testkit.Equal(t, "polls", s.heat.Polls(), 0)
}

func TestPreview(t *testing.T) {
	s := newServer(t)
	cycle := agent.Cycle{Plan: agent.Plan{Cache: s.program.CacheOf(s.cfg)}, Documents: s.documents(`{"a": 1}`)}
	preview := func() string {
		lines, err := Preview(cycle, s.cfg, false)
		testkit.Check(t, err)

		return strings.Join(lines, "\n")
	}
	testkit.Contains(t, preview(), "/cache/cfn.json\n  + a: 1\nno command is set; nothing would run")

	cycle.Plan.Command = s.cfg.Command
	testkit.Contains(t, preview(), "  + a: 1\nwould run: os-collect-config deploy (")
}

func TestTrustedCAs(t *testing.T) {
	all, err := TrustedCAs(t.Context(), newServer(t).program)

	testkit.Check(t, err)
	testkit.Equal(t, "CAs", len(all), 1)
	testkit.Contains(t, fmt.Sprint(all), "CN=Test CA", "/ca.pem")
}
