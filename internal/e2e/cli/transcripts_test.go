package cli

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// Each transcript runs in a guest of its own, with a Heat that serves its metadata.json. The
// guest's config polls that Heat by cfn and nothing else; the CA is in ca.pem, not yet trusted.
func TestTranscripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 testkit.Repo(t, "testdata/transcripts"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			setUpTranscript(t, env)

			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":   execWithExitCode,
			"signals": printSignals,
		},
	})
}

func setUpTranscript(t *testing.T, env *testscript.Env) {
	heat := testkit.NewHeat(t, "{}")
	heat.Intercept(func(w http.ResponseWriter, r *http.Request) {
		metadata, _ := os.ReadFile(env.WorkDir + "/metadata.json")
		heat.SetMetadata(strings.ReplaceAll(string(metadata), "$HEAT", heat.URL))
		heat.Heat.ServeHTTP(w, r)
	})

	g := guest.In(t, env.WorkDir, "", "[DEFAULT]\ncollectors = cfn\n"+testkit.Section(heat.URL))
	g.Write("ca.pem", heat.CA.PEM())
	g.Write("ca.key", heat.CA.KeyPEM())

	env.Values["heat"] = heat
	env.Vars = append(env.Vars,
		"HOME="+env.WorkDir,
		"OS_REFRESH_CONFIG_BASE_DIR="+env.WorkDir+"/phases",
		"HEAT="+heat.URL,
		"SECRET="+testkit.Secret,
		"CASES="+testkit.Repo(t, "testdata/cases"),
		"GORACE=atexit_sleep_ms=0",
	)
}

// execWithExitCode is a transcript's `exits N PROGRAM ARGS...`: an exec that wants one exit code.
func execWithExitCode(ts *testscript.TestScript, _ bool, args []string) {
	got := fmt.Sprint(ts.Exec(args[1], args[2:]...))
	if got != "exit status "+args[0] {
		ts.Fatalf("%s, want exit status %s", got, args[0])
	}
}

// printSignals is a transcript's `signals`, which prints those that Heat has received.
func printSignals(ts *testscript.TestScript, _ bool, _ []string) {
	heat, _ := ts.Value("heat").(*testkit.Heat)
	fmt.Fprintln(ts.Stdout(), heat.Signals())
}
