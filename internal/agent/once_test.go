package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhatEachModeDoes(t *testing.T) {
	for _, c := range []struct {
		name      string
		mode      Mode
		value     int
		wantDocs  int
		wantRuns  string
		wantSaved string
	}{
		{name: "no change", mode: Apply, value: 1, wantDocs: 2, wantRuns: "17", wantSaved: "1"},
		{name: "a change", mode: Apply, value: 2, wantDocs: 2, wantRuns: "17 27", wantSaved: "2"},
		{name: "forced", mode: Force, value: 1, wantDocs: 2, wantRuns: "17 17", wantSaved: "1"},
		{name: "a preview", mode: Preview, value: 2, wantDocs: 2, wantRuns: "17", wantSaved: "1"},
		{name: "printed", mode: Print, value: 2, wantDocs: 1, wantRuns: "17", wantSaved: "1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := &fake{name: "a", value: 1}
			b := &fake{name: "b", value: 7}
			r := newRig(t, a, b)
			cycle, err := r.once(t.Context(), Apply)
			testkit.Check(t, err)
			testkit.Equal(t, "failed", cycle.Failed(), false)

			a.value = c.value
			b.err = errors.New("down")
			cycle, err = r.once(t.Context(), c.mode)
			testkit.Check(t, err)

			saved, err := r.plan.Cache.Latest("a")
			testkit.Check(t, err)
			testkit.Equal(t, "saved", valueOf(saved), c.wantSaved)
			testkit.Equal(t, "documents", len(cycle.Documents), c.wantDocs)
			testkit.Equal(t, "those of the source that is down", cycle.Polls[1].Documents, c.wantDocs-1)
			testkit.Equal(t, "failed", cycle.Failed(), true)
			testkit.Equal(t, "runs", r.runs(), c.wantRuns)
			testkit.Equal(t, "ran", cycle.Ran, c.wantRuns != "17")
		})
	}
}

func TestWithNoDocumentsTheCommandRunsOnlyIfNoSourceIsDown(t *testing.T) {
	for _, c := range []struct {
		mode     Mode
		optional bool
		want     bool
	}{
		{mode: Apply, want: false},
		{mode: Apply, optional: true, want: true},
		{mode: Force, want: true},
	} {
		r := newRig(t, &fake{name: "a", err: errors.New("down")})
		r.plan.Sources[0].Optional = c.optional
		testkit.Write(t, r.plan.Cache.Path(source.ListName), `["older.json"]`)

		cycle, err := r.once(t.Context(), c.mode)

		testkit.Check(t, err)
		testkit.Equal(t, "ran", cycle.Ran, c.want)
	}
}

func TestHowLongAOneShotRunWaits(t *testing.T) {
	for _, c := range []struct {
		name     string
		optional bool
		deadline time.Duration
		locked   bool
		want     time.Duration
	}{
		{name: "a source that hangs", want: 5*time.Minute + 20*time.Second},
		{name: "with a deadline", deadline: time.Minute, want: time.Minute},
		{name: "an optional one", optional: true, want: 5 * time.Second},
		{name: "a lock", locked: true, deadline: time.Minute, want: time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			a := &fake{name: "a", delay: time.Hour}
			r := newRig(t, a)
			r.plan.Deadline = c.deadline
			r.plan.Sources[0].Timeout = time.Second
			r.plan.Sources[0].Optional = c.optional
			if c.locked {
				unlock, err := r.plan.Cache.Lock(t.Context())
				testkit.Check(t, err)
				defer unlock()
			}

			began := time.Now()
			_, err := r.once(t.Context(), Apply)

			testkit.Equal(t, c.name, time.Since(began), c.want)
			testkit.Equal(t, c.name+": busy", errors.Is(err, errBusy), c.locked)
			testkit.Equal(t, c.name+": retried", len(a.retries) > 0 && a.retries[0] > 0, !c.optional && !c.locked)
		})
	}
}

func TestMetadataThatAlwaysNamesAnotherSourceIsFollowedOnlySoFar(t *testing.T) {
	r := newRig(t, &fake{name: "a"})
	rounds := 1
	r.learn = func(string) (Plan, bool) {
		rounds++
		r.plan.Sources = []source.Spec{(&fake{name: "a", value: rounds}).spec()}

		return r.plan, true
	}

	_, err := r.once(t.Context(), Apply)

	testkit.Check(t, err)
	testkit.Equal(t, "runs", r.runs(), "5")
}

func TestAOneShotRunAppliesWhatAServiceSavedMeanwhile(t *testing.T) {
	r := newRig(t, &fake{name: "a", value: 1})
	r.learn = func(string) (Plan, bool) {
		testkit.Check(t, r.plan.Cache.Save(t.Context(), r.plan.Sources[0], number("a", 2)))
		return Plan{}, false
	}

	_, err := r.once(t.Context(), Apply)

	testkit.Check(t, err)
	testkit.Equal(t, "runs", r.runs(), "2")
}

// deploy would take the older data for the newest, and pass over what the command was given.
func TestTheCommandIsNotGivenWhatCannotBeSaved(t *testing.T) {
	for _, isService := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			inTheWay := r.dir + "/cache/.state/source-s.json"
			down := false
			r.plan.Sources = []source.Spec{{Name: "s", Source: &scripted{answer: func() (source.Result, error) {
				if down {
					return source.Result{}, errors.New("down")
				}
				down = true

				return whole("1"), os.MkdirAll(inTheWay, 0o700)
			}}}}

			if !isService {
				_, err := r.once(t.Context(), Apply)
				testkit.Problem(t, err, problem.CacheUnusable)
				r.after(0, "")

				return
			}

			r.start(Controls{}).after(time.Minute, "")
			testkit.Check(t, os.Remove(inTheWay))
			r.ends(`cp "$DIR/cache/.state/source-s.json" "$DIR/saved"`)
			r.after(time.Minute, `"1"`)
			testkit.Contains(t, testkit.Read(t, r.dir+"/saved"), `"value":"1"`)
		})
	}
}

func TestOldInputsGoOnlyAfterTheCommand(t *testing.T) {
	for _, c := range []struct {
		name      string
		end       string
		noCommand bool
		wantLeft  string
	}{
		{name: "a success", end: "true"},
		{name: "a failure", end: "false", wantLeft: ".last"},
		{name: "no command", noCommand: true, wantLeft: ".last"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			list := `{"deployments": [{"id": "1", "name": "web", "config": "secret"}]}`
			lists := func() (source.Result, error) { return source.One("s", testkit.JSON(t, list)), nil }
			spec := source.Spec{Name: "s", Source: &scripted{answer: lists}, DeploymentKeys: []string{"deployments"}}
			r.plan.Sources = []source.Spec{spec}
			_, err := r.once(t.Context(), Apply)
			testkit.Check(t, err)

			list = `{"deployments": []}`
			r.ends(`cat "$DIR/cache/web.json.last" > "$DIR/seen"; ` + c.end)
			if c.noCommand {
				r.plan.Command = ""
			}
			_, err = r.once(t.Context(), Apply)
			testkit.Equal(t, "failed", err != nil, c.end == "false")

			web := r.plan.Cache.Path("web")
			copies, _ := filepath.Glob(web + "*")
			left := strings.Join(copies, " ")
			testkit.Equal(t, "left", strings.TrimPrefix(left, web), c.wantLeft)
			testkit.Equal(t, "web.json is left", left == web, false)
			testkit.Lacks(t, testkit.Read(t, r.plan.Cache.Path("s")), "secret")
			if !c.noCommand {
				testkit.Equal(t, "what the command saw", testkit.Read(t, r.dir+"/seen"), `"secret"`)
			}
		})
	}
}

func TestACacheThatFailsAtAnyStepIsAnError(t *testing.T) {
	for _, c := range []struct {
		blocked     string
		byCommand   bool
		withCommand bool
	}{
		{blocked: "a.json"},
		{blocked: "a.json", withCommand: true},
		{blocked: "a.json.last", withCommand: true},
		{blocked: ".state/claims.json", withCommand: true},
		{blocked: "a.json.last", withCommand: true, byCommand: true},
		{blocked: ".state/pending.json", withCommand: true, byCommand: true},
	} {
		r := newRig(t, &fake{name: "a", value: 1})
		if c.byCommand {
			r.ends(fmt.Sprintf(`cd "$DIR/cache"; rm -f %s; mkdir -p %[1]s/inside`, c.blocked))
		} else {
			testkit.Write(t, r.dir+"/cache/"+c.blocked+"/inside", "")
		}
		if !c.withCommand {
			r.plan.Command = ""
		}

		cycle, err := r.once(t.Context(), Apply)

		testkit.Problem(t, err, problem.CacheUnusable, c.blocked)
		testkit.Equal(t, c.blocked+": ran", cycle.Ran, c.byCommand)
	}
}

func TestTheListIsLeftOutOfTheEnvironmentOnlyIfItCannotFit(t *testing.T) {
	r := newRig(t)
	fixed := len("OS_CONFIG_FILES=" + r.plan.Cache.Path(""))

	for size, want := range map[int]int{child.MaxVariable: 1, child.MaxVariable + 1: 0} {
		docs := number(strings.Repeat("x", size-fixed), 1)
		env := run{Agent: r.agent(), plan: r.plan, docs: docs}.environment(t.Context())

		testkit.Equal(t, "variables", strings.Count(strings.Join(env, " "), "OS_CONFIG_FILES="), want)
	}
	testkit.Equal(t, "warnings", strings.Count(r.logged.String(), "too many files"), 1)
}

func TestAStopBeforeTheCommandStartsRunsNothing(t *testing.T) {
	r := newRig(t, &fake{name: "a", value: 1})
	ctx, stop := context.WithCancel(t.Context())
	r.plan.Environment = func(context.Context) []string {
		stop()
		return nil
	}

	cycle, err := r.once(ctx, Apply)

	testkit.Equal(t, "error", err, context.Canceled)
	testkit.Equal(t, "ran", cycle.Ran, false)
}
