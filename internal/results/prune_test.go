package results_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// disk returns the names and contents of all that deploy has written.
func (r *rig) disk() (names []string, contents string) {
	for _, top := range []string{filepath.Dir(r.Dir), r.RunDir} {
		testkit.Check(r.t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				names = append(names, entry.Name())
				contents += testkit.Read(r.t, path)
			}

			return err
		}))
	}

	return names, contents
}

func withSecret(n int) string {
	secret := fmt.Sprintf("secret-%d.", n)

	return item(fmt.Sprint("d", n), counted+"# "+secret, inputs(input("password", secret)))
}

func TestWhatIsGoneLeavesTheDiskAndStillNeverRunsAgain(t *testing.T) {
	r := newRig(t)
	var counts []int
	for n := 1; n <= 6; n++ {
		r.elapsed += time.Second
		r.run(0, n, withSecret(n))

		names, contents := r.disk()
		counts = append(counts, len(names))
		testkit.Contains(t, contents, fmt.Sprintf("secret-%d.", n))
		testkit.Lacks(t, contents, fmt.Sprintf("secret-%d.", n-1))
	}
	testkit.Equal(t, "numbers of files", fmt.Sprint(counts), "[9 13 17 17 17 17]")
	testkit.Equal(
		t,
		"the latest have logs",
		exists(r.LogFile("d4", "stdout")) && exists(r.ResultFile("d5")),
		true,
	)

	revived := []string{withSecret(1), withSecret(5), withSecret(6)}
	testkit.Equal(t, "states", r.states(revived...), "signalled signalled signalled")
	r.run(0, 6, revived...)
	testkit.Equal(t, "runs", r.ran(), 6)

	// What is listed again has a marker again, and removing that works.
	testkit.Check(t, errors.Join(os.Remove(r.Marker("d1")), os.Remove(r.Marker("d5"))))
	r.run(0, 6, revived...)
	testkit.Equal(t, "runs", r.ran(), 8)
}

func TestAnUndeliveredResultThatComesBackIsAnswered(t *testing.T) {
	for keep, want := range map[int]string{1: "7 7", 0: "7 1"} {
		r := newRig(t)
		r.KeepResults = keep
		a := item("a", counted+"exit 7")

		r.answerWith(errors.New("unreachable"))
		r.run(1, 1, a)
		r.run(0, 1)
		r.answerWith(nil)
		r.run(0, 2, a)

		testkit.Equal(t, "statuses", r.statuses(), want)
		testkit.Equal(t, "runs", r.ran(), 1)
	}
}

func TestOnlyWhatIsGoneForCertainAndOursIsRemoved(t *testing.T) {
	r := newRig(t)
	r.KeepResults = 0
	testkit.Write(t, r.Marker("theirs"), "")
	r.leave("released", results.Record{State: results.Signalled})
	r.run(0, 1, item("ours", counted))
	running := r.stillRunning()
	running.Started = r.Now()
	r.leave("running", running)

	// Heat's source is down and has no saved data, so only the boot metadata has a list.
	_, err := r.deploy(results.List{Document: "heat_local"})
	testkit.Check(t, err)
	testkit.Equal(t, "kept", exists(r.Marker("ours")), true)

	r.run(0, 1)
	markers, _ := filepath.Glob(r.Dir + "/[^.]*")
	testkit.Equal(
		t,
		"files",
		strings.ReplaceAll(fmt.Sprint(markers), r.Dir+"/", ""),
		"[released.json running.json theirs.json]",
	)
}

func TestAListInALocalFileIsPrunedToo(t *testing.T) {
	r := newRig(t)
	for n := range 2 {
		list := r.list(withSecret(n))
		list.Document = "local-file"
		_, err := r.deploy(list)
		testkit.Check(t, err)
	}

	_, contents := r.disk()
	testkit.Lacks(t, contents, "secret-0.")
}

func TestWhatWasNeverStartedOrOnlyNotifiedLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.leave("unmarked", r.powerCut())
	testkit.Check(t, os.Remove(r.Marker("unmarked")))
	theirs := item("theirs", "", `"group": "theirs"`)
	testkit.Check(t, r.notify(theirs))

	r.run(0, 1, theirs)
	testkit.Equal(t, "the note is kept", exists(r.NotifiedFile("theirs")), true)

	r.run(0, 1)
	names, _ := r.disk()
	testkit.Equal(t, "files", fmt.Sprint(names), "[.ledger.json lock heat-config]")
	r.run(0, 2, item("unmarked", counted))
}

func TestDamagedStateRerunsNothing(t *testing.T) {
	r := newRig(t)
	a := item("a", counted)
	r.run(0, 1, a)

	for _, damage := range []string{"{", `{"format": 2, "state": "unsent"}`} {
		testkit.Write(t, r.LedgerFile(), damage)
		testkit.Write(t, r.RecordFile("a"), damage)
		r.run(0, 1, a)
		testkit.Contains(t, r.show(a)[0].Error, "is damaged")
	}
}

func TestWorkIsClearedAwayAfterItsDeploymentHasGone(t *testing.T) {
	r := newRig(t)
	r.leave("killed", r.killed())
	r.leave("running", r.stillRunning())
	wantsKept := map[string]bool{
		r.StateDir() + "/gone.work":                           false,
		r.RunDir + "/heat-config-script/killed.work123":       false,
		r.RunDir + "/heat-config-script/running.work123":      true,
		r.RunDir + "/heat-config-script/another-agents.work1": true,
	}
	for dir := range wantsKept {
		testkit.Write(t, dir+"/script", counted)
	}

	r.run(0, 0)
	for dir, kept := range wantsKept {
		testkit.Equal(t, dir, exists(dir), kept)
	}
}

func TestDeploymentsThatNothingWillSignal(t *testing.T) {
	const ungrouped = `"group": "Heat::Ungrouped"`
	const asMap = `"config": {"a": 1}`

	for name, c := range map[string]struct {
		item    string
		prepare func(*rig)
		code    problem.Code
	}{
		"a script": {item: item("a", counted, ungrouped), code: problem.DeploymentUngrouped},
		"a map":    {item: item("a", "", ungrouped, asMap), code: problem.DeploymentUnapplied},
		"os-apply-config": {
			item: item("a", "", `"group": "os-apply-config"`),
			code: problem.DeploymentUnapplied,
		},
		"no signal": {item: item("a", counted, ungrouped, `"inputs": []`)},
		"ignored": {
			item:    item("a", counted, ungrouped),
			prepare: func(r *rig) { r.IgnoreGroups = []string{"Heat::Ungrouped"} },
		},
		"notified": {
			item:    item("a", counted, ungrouped),
			prepare: func(r *rig) { testkit.Write(t, r.NotifiedFile("a"), "") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if c.prepare != nil {
				c.prepare(r)
			}

			r.run(0, 0, c.item)
			r.run(0, 0, c.item)

			status := r.show(c.item)[0]
			warnings := strings.Count(r.logged.String(), "level=WARN")
			if c.code == "" {
				testkit.Equal(t, "problem and warnings", fmt.Sprint(status.Problem, warnings), "<nil> 0")

				return
			}

			testkit.Problem(t, status.Problem, c.code, "group: script", "ignore_groups")
			testkit.Equal(t, "stuck and warnings", fmt.Sprint(status.Stuck, warnings), fmt.Sprint(true, 1))
		})
	}
}
