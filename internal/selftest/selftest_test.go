package selftest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A fakeAgent plays the agent's part in each step as it is written, but sends no signal.
type fakeAgent struct {
	*testing.T
	steps []step
	// args are those of each call so far.
	args [][]string
}

func newFakeAgent(t *testing.T) *fakeAgent { return &fakeAgent{T: t, steps: (&fixture{}).steps()} }

func (a *fakeAgent) play(_ context.Context, args, env []string, output *os.File) int {
	s := a.steps[len(a.args)]
	a.args = append(a.args, args)

	testkit.Write(a, process.Env(env).Get("RUNS"), strings.Repeat(".", s.runs))
	fmt.Fprintf(output, "first line\n%s\n", s.output)

	return s.exit
}

// runSelftest returns what Run printed, and its error's text.
func (a *fakeAgent) runSelftest(verbose bool) (out, failure string) {
	dir := a.TempDir()
	var printed strings.Builder
	err := Run(a.Context(), Options{Agent: a.play, TempDir: dir, Out: &printed, Verbose: verbose})

	left, _ := os.ReadDir(dir)
	testkit.Equal(a, "files left behind", len(left), 0)

	return printed.String(), fmt.Sprint(err)
}

func TestTheAgentsOutputIsShownOnlyOnRequest(t *testing.T) {
	for verbose, shown := range map[bool]int{false: 0, true: 7} {
		out, failure := newFakeAgent(t).runSelftest(verbose)

		testkit.Equal(t, "steps that passed", strings.Count(out, "ok    "), 7)
		testkit.Equal(t, "outputs shown", strings.Count(out, "\n        first line\n"), shown)
		testkit.Equal(t, "error", failure, "selftest failed: Heat got 0 signals, not 2")
	}
}

func TestTheFirstStepThatFailsEndsTheTest(t *testing.T) {
	for want, spoil := range map[string]func(*step){
		"the agent exited with 4, not 0":                   func(s *step) { s.exit = 4 },
		"the command ran 2 times, not 1":                   func(s *step) { s.runs = 2 },
		`the agent did not say "changed: heat_local, cfn"`: func(s *step) { s.output = "something else" },
	} {
		a := newFakeAgent(t)
		spoil(&a.steps[1])

		out, failure := a.runSelftest(false)

		testkit.Equal(t, "error", failure, "selftest failed: "+want)
		testkit.Contains(t, out, "FAIL  "+a.steps[1].title+"\n        first line\n")
		testkit.Equal(t, "steps", len(a.args), 2)
	}
}

func TestAStepThatHangsFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		hang := func(_ context.Context, _, _ []string, output *os.File) int {
			fmt.Fprintln(output, "last line")
			<-release

			return 0
		}
		f := &fixture{Options: Options{Agent: hang}, dir: t.TempDir(), heat: &heatsim.Heat{}}

		output, err := f.run(t.Context(), step{})

		testkit.Equal(t, "error", fmt.Sprint(err), "the step timed out after 2m0s")
		testkit.Contains(t, output, "last line")
	})
}

// The default collectors would ask the real metadata service.
func TestEveryStepNamesItsCollectors(t *testing.T) {
	a := newFakeAgent(t)
	a.runSelftest(false)

	testkit.Equal(t, "steps", len(a.args), len(a.steps))
	for _, args := range a.args {
		testkit.Equal(t, "collectors", strings.Join(args[len(args)-2:], " "), "heat_local cfn")
	}
}

func TestTheFlagsKeepTheAgentInItsFolder(t *testing.T) {
	flags := strings.Join((&fixture{dir: "/a$b"}).flags(), "\n")

	testkit.Contains(t, flags, "--config-file=/a$b/config", "--config-drive=none", "--deploy-hooks-dir=none")
	for _, flag := range []string{
		"cachedir", "backup-cachedir", "status-dir", "deploy-deployed-dir", "deploy-run-dir",
	} {
		testkit.Contains(t, flags, "--"+flag+"=/a$$b/")
	}
}

func TestHeatMustGetTwoSignalsAndTheResult(t *testing.T) {
	const right = `{"result": "hello, world"}`

	tests := []struct {
		bodies []string
		want   string
	}{
		{bodies: []string{right, "{}"}, want: "<nil>"},
		{bodies: []string{right}, want: "selftest failed: Heat got 1 signals, not 2"},
		{bodies: []string{"{}", "{}"}, want: "selftest failed: the deployment's result is {}"},
	}
	for _, test := range tests {
		var out strings.Builder
		f := &fixture{Options: Options{Out: &out}, heat: &heatsim.Heat{}}
		for _, body := range test.bodies {
			signal := httptest.NewRequest(http.MethodPost, heatsim.SignalPath+"greet", strings.NewReader(body))
			f.heat.ServeHTTP(httptest.NewRecorder(), signal)
		}

		err := f.checkSignals()

		testkit.Equal(t, "error", fmt.Sprint(err), test.want)
		testkit.Equal(t, "it says that it passed", strings.HasPrefix(out.String(), "ok "), err == nil)
	}
}

func TestTheTemplateMustBeRendered(t *testing.T) {
	var out strings.Builder
	f := &fixture{Options: Options{Out: &out}, dir: t.TempDir(), hasScript: true}
	testkit.Contains(t, fmt.Sprint(f.checkRendered()), `rendered as ""`)

	testkit.Write(t, f.path("colour"), "green")
	testkit.Check(t, f.checkRendered())
	testkit.Contains(t, out.String(), "ok ")
}

func TestWithNoTemporaryFolderTheErrorNamesTheVariable(t *testing.T) {
	err := Run(t.Context(), Options{TempDir: t.TempDir() + "/missing"})

	testkit.Contains(t, fmt.Sprint(err), "set TMPDIR")
}
