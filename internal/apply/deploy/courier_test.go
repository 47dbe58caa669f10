package deploy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// answerOf returns the error that a server's status becomes.
func answerOf(t *testing.T, status int) error {
	log, _ := testkit.Log()
	client := transport.New(transport.Options{Timeout: time.Minute, MaxBody: 1, Log: log})
	defer client.Close()

	_, err := client.Get(t.Context(), testkit.Serve(t, testkit.Answer(status, ""), nil))

	return err
}

func outputOf(signal signal.Signal) string { return signal.Result.Get("out").Text() }

func TestAResultIsSentAgainWithoutRunningAgain(t *testing.T) {
	r := newRig(t)
	a := item("a", counted+"echo once")
	b := item("b", counted)

	r.answerWith(errors.New("unreachable"))
	testkit.Equal(t, "a retry is asked for", r.run(2, 2, a, b).Recall.Retry, true)
	testkit.Equal(t, "polls for results on time", r.polls, 0)
	r.run(1, 3, a) // b has left the metadata, so its result would settle something else

	r.answerWith(nil)
	r.run(0, 4, a)
	r.run(0, 4, a)
	testkit.Equal(t, "result", r.sent[3].Result, r.sent[0].Result)

	r.run(0, 5, b)
	testkit.Equal(t, "runs and polls", fmt.Sprint(r.ran(), r.polls), "2 3")
}

func TestNoRefusalIsFinal(t *testing.T) {
	expired := problem.New(problem.SignalExpired, "%w", answerOf(t, 403)).WithFix("use HEAT_SIGNAL")

	for _, c := range []struct {
		answer error
		state  string
		code   problem.Code
		says   string
	}{
		{answer: answerOf(t, 400), state: Refused, code: problem.SignalRefused, says: "400"},
		{answer: answerOf(t, 401), state: Refused, code: problem.SignalRefused, says: "401"},
		{answer: answerOf(t, 403), state: Refused, code: problem.SignalRefused, says: "keeps trying"},
		{answer: answerOf(t, 404), state: Refused, code: problem.SignalRefused, says: "404"},
		{answer: answerOf(t, 498), state: Refused, code: problem.SignalRefused, says: "498"},
		{answer: answerOf(t, 503), state: Unsent, code: problem.SignalUnsent, says: "503"},
		{answer: expired, state: Refused, code: problem.SignalExpired, says: "use HEAT_SIGNAL"},
		{
			answer: problem.New(problem.SettingsInvalid, "bad proxy"),
			state:  Unsent, code: problem.SignalUnsent, says: "bad proxy",
		},
	} {
		r := newRig(t)
		r.Service = true
		a := item("a", counted+"exit 7")

		r.answerWith(c.answer)
		r.run(1, 1, a)
		status := r.Statuses(r.list(a).Deployments)[0]
		testkit.Equal(
			t,
			"status",
			fmt.Sprint(status.State, " ", status.StatusCode, " ", status.Stuck),
			c.state+" 7 true",
		)
		testkit.Problem(t, status.Problem, c.code, c.says)
		testkit.Equal(t, "undelivered", r.HasUnfinished(r.list(a).Deployments), true)

		r.answerWith(nil)
		r.run(0, 2, a)
		status = r.Statuses(r.list(a).Deployments)[0]
		testkit.Equal(
			t,
			"status",
			fmt.Sprint(status.State, " ", status.Error, status.Problem, r.ran()),
			"signalled <nil> 1",
		)
	}
}

func TestARefusedPollIsNotARefusedSignal(t *testing.T) {
	r := newRig(t)
	a := item("a", "")
	r.stale = true
	r.pollErr = fmt.Errorf("%w: %w", listing.ErrUnconfirmed, answerOf(t, http.StatusForbidden))

	r.run(1, 0, a)
	testkit.Equal(t, "state", r.states(a), Unsent)
}

func TestWhatTheFirstReleaseGaveUpIsSentIfItIsCurrent(t *testing.T) {
	r := newRig(t)
	all := []string{
		item("current", counted),
		item("old", counted, forResource(1)),
		item("new", counted, forResource(2)),
	}
	for _, id := range []string{"current", "old"} {
		testkit.Write(t, r.files(id).marker(), "")
		testkit.Write(t, r.files(id).result(), `{"out": "`+id+`"}`)
		testkit.Write(t, r.files(id).record(),
			`{"format":1,"state":"refused","process":{"pid":0,"start":"","boot":""},"code":"0","error":"403"}`)
	}
	r.leave("new", record{State: Signalled})
	testkit.Equal(t, "undelivered", r.HasUnfinished(r.list(all...).Deployments), true)

	r.run(0, 1, all...)
	testkit.Equal(t, "sent", outputOf(r.sent[0]), "current")
	testkit.Equal(t, "undelivered", r.HasUnfinished(r.list(all...).Deployments), false)
	testkit.Equal(t, "the old error stays", r.Statuses(r.list(all...).Deployments)[1].Error, "403")
}

func TestALostResultIsAFailure(t *testing.T) {
	r := newRig(t)
	r.leave("a", record{State: Unsent})
	r.leave("b", record{State: Unsent})
	testkit.Check(t, os.Symlink("b.notify.json", r.files("b").result()))

	r.run(1, 1, item("a", counted), item("b", counted))
	testkit.Contains(t, r.sent[0].Result.Compact(), "its result was lost", `"deploy_status_code":1`)
}

func TestNotifyAnswersForAResultThatIsRefused(t *testing.T) {
	r := newRig(t)
	a := item("a", counted)
	r.answerWith(errors.New("unreachable"))
	r.run(1, 1, a)

	r.answerWith(nil)
	testkit.Check(t, r.Notify(t.Context(), r.seen.Deployments[0], jsondoc.NewObject()))
	testkit.Equal(t, "state", r.states(a), Signalled)
	r.run(0, 2, a)
}

func TestASignalThatHangsHoldsUpNoOtherDeployment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		began := time.Now()

		var starts []time.Duration
		r.useHook(func(hook.Job) { starts = append(starts, time.Since(began)) })
		r.answer = func(ctx context.Context, signal signal.Signal) error {
			if outputOf(signal) != "d" {
				retry.Sleep(ctx, time.Hour)
			}

			return nil
		}

		r.run(0, 4, item("a", ""), item("b", ""), item("c", ""), item("d", ""))
		testkit.Equal(t, "starts", fmt.Sprint(starts), "[0s 2s 2s 2s]")
	})
}

func TestASignalThatHangsGivesWayToNewDeployments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.Service = true
		r.useHook(func(hook.Job) {})
		r.answer = func(ctx context.Context, _ signal.Signal) error {
			retry.Sleep(ctx, time.Hour)

			return ctx.Err()
		}
		time.AfterFunc(time.Minute-time.Millisecond, func() {
			r.with(func() { r.seen = r.list(item("a", ""), item("b", "")) })
		})

		began := time.Now()
		testkit.Contains(t, r.run(1, 1, item("a", "")).Recall.Reason, "new deployments can start")
		testkit.Equal(t, "time", time.Since(began), time.Minute+3*time.Second)
	})
}

func TestDeliveryGoesOnDuringALongRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.Service = true
		r.MinPause = time.Second
		r.Interval = 30 * time.Second
		r.useHook(func(job hook.Job) {
			if job.Deployment.ID == "long" {
				time.Sleep(2 * time.Hour)
			}
		})

		var attempts []time.Time
		r.answer = func(_ context.Context, signal signal.Signal) error {
			if outputOf(signal) == "long" {
				return nil
			}

			attempts = append(attempts, time.Now())
			if time.Since(attempts[0]) < time.Hour {
				return errors.New("refused")
			}

			return nil
		}

		outcome, err := r.deploy(t.Context(), item("a", ""), item("long", ""))
		testkit.Check(t, err)
		testkit.Equal(t, "pending", outcome.Pending, 0)
		testkit.Equal(t, "polls", r.polls, len(attempts)-1)

		for i := 1; i < len(attempts); i++ {
			least := min(time.Second<<(i-1), 7*r.Interval)
			most := min(least*6/5, 7*r.Interval)
			if pause := attempts[i].Sub(attempts[i-1]); pause < least || pause > most {
				t.Errorf("pause %d is %s, want %s to %s", i, pause, least, most)
			}
		}
	})
}

func TestOnlyADeployWithNoServiceRetriesAPassingFault(t *testing.T) {
	for service, attempts := range map[bool]int{false: 3, true: 1} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.Service = service
			r.useHook(func(hook.Job) {})
			r.answerWith(retry.Later(errors.New("busy"), 24*time.Hour))

			began := time.Now()
			r.run(1, attempts, item("a", ""))
			testkit.Equal(t, "time", time.Since(began), time.Duration(attempts-1)*2*time.Second)
		})
	}
}

func TestTheLatestRefusalIsTheOneShown(t *testing.T) {
	r := newRig(t)
	a := item("a", "")

	for i, answer := range []string{"first", "second"} {
		r.answerWith(errors.New(answer))
		r.run(1, i+1, a)
		testkit.Equal(t, "error", r.Statuses(r.list(a).Deployments)[0].Error, answer)
	}
}

func TestAResultThatWantsNoSignalIsFinishedWithNoPoll(t *testing.T) {
	r := newRig(t)
	r.leave("a", record{State: Unsent})
	testkit.Write(t, r.files("a").result(), "{}")
	a := item("a", "", `"inputs": []`)

	r.run(0, 0, a)
	testkit.Equal(t, "state and polls", fmt.Sprint(r.states(a), " ", r.polls), "signalled 0")
}

func TestAResultThatCannotBeKeptIsStillSent(t *testing.T) {
	r := newRig(t)
	r.run(0, 1, item("kept", ""))
	testkit.Lacks(t, r.logged.String(), "cannot be kept")

	r.run(0, 2, item("a", "mkdir $DIR/heat-config/deployed/a.notify.json; exit 7"))
	testkit.Equal(t, "statuses", r.statuses(), "0 7")
	testkit.Contains(t, r.logged.String(), "cannot be kept")
}

func TestAScriptThatCalledNotifyStillGetsItsOwnResultSentOnce(t *testing.T) {
	r := newRig(t)
	r.answerWith(errors.New("refused"))
	r.useHook(func(job hook.Job) { testkit.Write(t, r.files(job.Deployment.ID).notified(), "") })

	r.run(1, 1, item("a", "", forResource(1)))
	r.run(0, 1, item("a", "", forResource(1)))
	testkit.Lacks(t, r.logged.String(), "is not kept")
}

func TestASignalThatTimedOutIsGivenLongerByTheNextDeploy(t *testing.T) {
	r := newRig(t)
	a := item("a", counted)

	var slow []bool
	r.answer = func(ctx context.Context, _ signal.Signal) error {
		slow = append(slow, retry.From(ctx).Slow)

		return problem.New(problem.ConnectionTimeout, "timed out")
	}
	r.run(1, 1, a)
	r.run(1, 2, a)

	testkit.Equal(t, "taken for slow", fmt.Sprint(slow), "[false true]")
}
