package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// recalls has each run of the command leave recall, and exit with status.
func (r *rig) recalls(recall cache.Recall, status int) {
	data, err := json.Marshal(recall)
	testkit.Check(r.t, err)
	r.ends(fmt.Sprintf(`echo '%s' > "$DIR/cache/.state/recall.json"; exit %d`, data, status))
}

const copyHandover = `cp "$DIR/cache/.state/handover.json" "$DIR/handover"`

// handover returns what copyHandover saw.
func (r *rig) handover() cache.Handover {
	var handover cache.Handover
	testkit.Check(r.t, json.Unmarshal([]byte(testkit.Read(r.t, r.dir+"/handover")), &handover))

	return handover
}

func TestTheHandoverLastsAsLongAsTheCommand(t *testing.T) {
	for _, isService := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			up := &fake{name: "up", value: 1}
			r := newRig(t, &fake{name: "down", err: errors.New("down")}, &fake{name: "other", value: 2}, up)
			r.plan.Sources[0].Transport = true
			r.plan.Sources[2].Transport = true
			r.plan.Sources = append(r.plan.Sources, r.plan.Sources[2])
			r.plan.SourceSettings = testkit.JSON(t, `{"key": "secret"}`)
			r.ends(copyHandover)
			testkit.Check(t, r.plan.Cache.Save(t.Context(), r.plan.Sources[0], number("down", 3)))
			up.delay = time.Second

			began := process.Now()
			if isService {
				r.start(Controls{}).after(1500*time.Millisecond, "3211")
			} else {
				_, err := r.once(t.Context(), Apply)
				testkit.Check(t, err)
			}

			got := r.handover()
			testkit.Equal(t, "service", got.Service, isService)
			testkit.Equal(t, "stopping", got.Stopping, false)
			testkit.Equal(t, "settings", got.Settings, r.plan.SourceSettings)
			testkit.Equal(t, "transports", len(got.Transports), 2)
			testkit.Equal(t, "with only saved data", got.Transports[0].Name, "down")
			testkit.Equal(t, "its moment is zero", got.Transports[0].AsOf.IsZero(), true)
			testkit.Equal(t, "the other's poll began", got.Transports[1].AsOf.Wall, began.Wall)

			_, found := r.plan.Cache.Handover()
			testkit.Equal(t, "left behind", found, false)
		})
	}
}

// The command ends only once it has seen the word, which it could not if that came after its end.
func TestAStopIsAnnouncedToTheCommandAtOnce(t *testing.T) {
	for _, cause := range []error{context.Canceled, child.ErrInterrupt} {
		r := newRig(t, &fake{name: "a", value: 1})
		r.ends(`trap '' INT; : > "$DIR/started"
			while grep -q '"stopping":false' "$DIR/cache/.state/handover.json"; do sleep 0.01; done`)

		ctx, cancel := context.WithCancelCause(t.Context())
		ended := make(chan error)
		go func() {
			_, err := r.once(ctx, Apply)
			ended <- err
		}()
		testkit.Eventually(t, "the command", func() bool { return len(existing([]string{r.dir + "/started"})) > 0 })
		cancel(cause)

		testkit.Equal(t, "error", <-ended, cause)
		if errors.Is(cause, child.ErrInterrupt) {
			testkit.Equal(t, "the interrupted command lives", r.plan.Cache.CommandRunning(), false)
		}
		handover, found := r.plan.Cache.Handover()
		testkit.Equal(t, "stopping", found && handover.Stopping, true)

		unlock, err := r.plan.Cache.Lock(t.Context())
		testkit.Check(t, err)
		unlock()
		_, found = r.plan.Cache.Handover()
		testkit.Equal(t, "the next agent leaves it", found, false)
	}
}

func TestWhatARecallLeavesInTheCache(t *testing.T) {
	for _, c := range []struct {
		name     string
		status   int
		stale    bool
		wantErr  string
		wantLast string
		wantLog  string
	}{
		{name: "exit 0", status: 0, wantLast: "1", wantLog: "more to do: held"},
		{name: "exit 3", status: 3, wantErr: "the command failed with exit status 3", wantLog: "more to do: held"},
		{name: "exit 4", status: 4, wantErr: "the command failed with exit status 4"},
		{name: "left by an earlier command", stale: true, wantLast: "1", wantLog: "the command succeeded"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, &fake{name: "a", value: 1})
			if c.stale {
				testkit.Write(t, r.dir+"/cache/.state/recall.json", `{"reason": "held"}`)
			} else {
				r.recalls(cache.Recall{Reason: "held"}, c.status)
			}

			cycle, err := r.once(t.Context(), Apply)

			testkit.Equal(t, "ran", cycle.Ran, true)
			testkit.Equal(t, "error", fmt.Sprint(err), cmp.Or(c.wantErr, "<nil>"))
			testkit.Equal(t, "last", r.plan.Cache.Applied("a").Text(), c.wantLast)
			testkit.Equal(t, "unfinished", r.plan.Cache.Unfinished(), !c.stale)
			for _, line := range []string{"more to do: held", "the command succeeded"} {
				testkit.Equal(t, line, strings.Contains(r.logged.String(), line), line == c.wantLog)
			}
			_, found := r.plan.Cache.TakeRecall()
			testkit.Equal(t, "the recall is left", found, false)
		})
	}
}

func TestARecallIsNoFailure(t *testing.T) {
	for _, status := range []int{0, exitUnfinished} {
		synctest.Test(t, func(t *testing.T) {
			a := &fake{name: "a", value: 1}
			r := newRig(t, a)
			r.recalls(cache.Recall{Reason: "cloud-init is running"}, status)

			r.start(Controls{}).after(209*time.Second, "1")
			r.after(2*time.Second, "1 1")

			report := r.Report()
			testkit.Equal(t, "waiting", report.Command.Waiting, "cloud-init is running")
			testkit.Equal(t, "pending", report.Pending, "cloud-init is running")
			testkit.Equal(t, "summary", report.Summary(), "cloud-init is running")
			testkit.Equal(t, "error", report.Command.LastError, "")
			testkit.Equal(t, "status", *report.Command.LastStatus, status)
			testkit.Equal(t, "applied", report.Applied, false)

			r.ends("true")
			r.after(210*time.Second, "1 1 1")
			near(t, a.pauses(), 1, 2, 4, 8, 16, 30, 30, 30, 30, 30, 30, 30, 30, 30, 30)
			testkit.Equal(t, "applied", r.Report().Applied, true)
			testkit.Equal(t, "lines with the reason", strings.Count(r.logged.String(), "cloud-init"), 1)
			testkit.Lacks(t, r.logged.String(), "level=ERROR", "level=WARN", "did not succeed")
		})
	}
}

func TestARecallEndsWhenItsFileAppears(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, &fake{name: "a", value: 1})
		r.recalls(cache.Recall{Until: []string{r.dir + "/never", r.dir + "/done"}}, 0)
		r.start(Controls{}).after(time.Minute, "1")
		testkit.Equal(t, "waiting", r.Report().Command.Waiting, recalledReason)

		testkit.Check(t, os.Symlink("nowhere", r.dir+"/done"))
		r.after(time.Second, "1 1")
		r.after(3*time.Minute, "1 1")
	})
}

func TestOutstandingIsAskedOnce(t *testing.T) {
	for _, c := range []struct {
		outstanding bool
		noCommand   bool
		wantAsked   int32
		wantRuns    []string
	}{
		{outstanding: false, wantAsked: 2, wantRuns: []string{"1", "1"}},
		{outstanding: true, wantAsked: 2, wantRuns: []string{"1 1", "1 1 1"}},
		{outstanding: true, noCommand: true, wantAsked: 0, wantRuns: []string{"1", "1"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var asked atomic.Int32
			r := newRig(t, &fake{name: "a", value: 1})
			r.plan.Outstanding = func(docs []source.Document) bool {
				asked.Add(1)
				return c.outstanding && len(docs) == 1
			}
			r.start(Controls{}).after(time.Minute, "1")
			r.halt()
			testkit.Equal(t, "asked although the command ran", asked.Load(), 0)
			if c.noCommand {
				r.plan.Command = ""
			}

			_, err := r.once(t.Context(), Apply)
			testkit.Check(t, err)
			r.after(0, c.wantRuns[0])

			r.start(Controls{}).after(time.Minute, c.wantRuns[1])
			testkit.Write(t, r.dir+"/cache/a.json", "damage that has the cache compared again")
			r.after(time.Minute, c.wantRuns[1])
			testkit.Equal(t, "asked", asked.Load(), c.wantAsked)
		})
	}
}

func TestAppliedDoesNotWaitForASourceThatIsNotNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfn := &fake{name: "cfn", value: 1, delay: 2 * time.Second}
		r := newRig(t, &fake{name: "ec2", err: errors.New("down")}, cfn)
		r.plan.Sources[1].Transport = true
		r.start(Controls{}).after(time.Second, "")
		testkit.Equal(t, "age during the first poll", r.Report().Sources[1].Age, nil)

		r.after(1500*time.Millisecond, "1")
		report := r.Report()
		testkit.Equal(t, "applied", report.Applied, true)
		testkit.Equal(t, "needed", fmt.Sprint(report.Sources[0].Needed, report.Sources[1].Needed), "false true")
		testkit.Equal(t, "age", *report.Sources[1].Age, 2.5)
	})
}

func TestAPollIsNotShownAsSuccessfulUntilItIsSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, &fake{name: "a", value: 1})
		unlock, err := r.plan.Cache.LockState(t.Context())
		testkit.Check(t, err)

		r.start(Controls{}).after(time.Second, "")
		testkit.Equal(t, "age", r.Report().Sources[0].Age, nil)

		unlock()
		r.after(100*time.Millisecond, "1")
		testkit.Equal(t, "age", *r.Report().Sources[0].Age, 1.1)
	})
}
