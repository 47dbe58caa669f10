package deploy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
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
		exists(r.files("d4").log("stdout")) && exists(r.files("d5").result()),
		true,
	)

	revived := []string{withSecret(1), withSecret(5)}
	testkit.Equal(t, "states", r.states(revived...), "signalled signalled")
	r.run(0, 6, revived...)
	testkit.Equal(t, "runs", r.ran(), 6)

	// What is listed again has a marker again, and removing that works.
	testkit.Check(t, errors.Join(os.Remove(r.files("d1").marker()), os.Remove(r.files("d5").marker())))
	r.run(0, 8, revived...)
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
	testkit.Write(t, r.files("theirs").marker(), "")
	r.leave("released", record{State: Signalled})
	running := r.stillRunning()
	running.Started = r.now()
	r.leave("running", running)
	r.run(0, 1, item("ours", counted))

	// Heat's source is down and has no saved data, so only the boot metadata has a list.
	r.seen = listing.Listing{Document: "heat_local"}
	_, err := r.Run(t.Context(), r.seen)
	testkit.Check(t, err)
	testkit.Equal(t, "kept", exists(r.files("ours").marker()), true)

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
		r.seen = r.list(withSecret(n))
		r.seen.Document = "local-file"
		_, err := r.Run(t.Context(), r.seen)
		testkit.Check(t, err)
	}

	_, contents := r.disk()
	testkit.Lacks(t, contents, "secret-0.")
}

func TestWhatWasNeverStartedOrOnlyNotifiedLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.leave("unmarked", r.powerCut())
	testkit.Check(t, os.Remove(r.files("unmarked").marker()))
	theirs := item("theirs", "", `"group": "theirs"`)
	testkit.Check(t, r.Notify(t.Context(), r.list(theirs).Deployments[0], jsondoc.NewObject()))

	r.run(0, 1, theirs)
	testkit.Equal(t, "the note is kept", exists(r.files("theirs").notified()), true)

	r.run(0, 1)
	names, _ := r.disk()
	testkit.Equal(t, "files", fmt.Sprint(names), "[.ledger.json lock heat-config]")
	r.run(0, 2, item("unmarked", counted))
}

func TestTheLedgerIsBounded(t *testing.T) {
	var l ledger
	for n := range maxRemembered + 1 {
		l.remember(fmt.Sprint(n), n > 1)
	}

	testkit.Equal(t, "ledger", fmt.Sprint(len(l.Ran), " ", l.Ran[0], l.Unanswered), "1000 1[1]")
}

func TestDamagedStateRerunsNothing(t *testing.T) {
	r := newRig(t)
	a := item("a", counted)
	r.run(0, 1, a)

	for _, damage := range []string{"{", `{"format": 2, "state": "unsent"}`} {
		testkit.Write(t, ledgerPath(r.Dir), damage)
		testkit.Write(t, r.files("a").record(), damage)
		r.run(0, 1, a)
		testkit.Contains(t, r.Statuses(r.list(a).Deployments)[0].Error, "is damaged")
	}
}

func TestWorkIsClearedAwayAfterItsDeploymentHasGone(t *testing.T) {
	r := newRig(t)
	r.leave("killed", r.killed())
	r.leave("running", r.stillRunning())
	wantsKept := map[string]bool{
		stateDir(r.Dir) + "/gone.work":                        false,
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
		item     string
		notAlone bool
		prepare  func(*rig)
		code     problem.Code
	}{
		"a script": {item: item("a", counted, ungrouped), code: problem.DeploymentUngrouped},
		"a map":    {item: item("a", "", ungrouped, asMap), code: problem.DeploymentUnapplied},
		"os-apply-config": {
			item: item("a", "", `"group": "os-apply-config"`),
			code: problem.DeploymentUnapplied,
		},
		"a script, another command": {
			item: item("a", counted, ungrouped), notAlone: true,
			code: problem.DeploymentUngrouped,
		},
		"a map, another command": {item: item("a", "", ungrouped, asMap), notAlone: true},
		"no signal":              {item: item("a", counted, ungrouped, `"inputs": []`)},
		"ignored": {
			item:    item("a", counted, ungrouped),
			prepare: func(r *rig) { r.IgnoreGroups = []string{"Heat::Ungrouped"} },
		},
		"notified": {
			item:    item("a", counted, ungrouped),
			prepare: func(r *rig) { testkit.Write(t, r.files("a").notified(), "") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Alone = !c.notAlone
			if c.prepare != nil {
				c.prepare(r)
			}

			r.run(0, 0, c.item)
			r.run(0, 0, c.item)

			status := r.Statuses(r.list(c.item).Deployments)[0]
			warnings := strings.Count(r.logged.String(), "level=WARN")
			if c.code == "" {
				testkit.Equal(t, "problem and warnings", fmt.Sprint(status.Problem, warnings), "<nil> 0")

				return
			}

			testkit.Problem(t, status.Problem, c.code, "group: script", "ignore_groups")
			testkit.Equal(t, "stuck and warnings", fmt.Sprint(status.Stuck, warnings), fmt.Sprint(r.Alone, 1))
		})
	}
}
