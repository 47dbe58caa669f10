package results_test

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
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/results"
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
	r.run(2, 2, a, b)
	r.run(1, 3, a) // b has left the metadata, so its result would settle something else

	r.answerWith(nil)
	r.run(0, 4, a)
	r.run(0, 4, a)
	testkit.Equal(t, "result", r.sent[3].Result, r.sent[0].Result)

	r.run(0, 5, b)
	testkit.Equal(t, "runs", r.ran(), 2)
}

func TestNoRefusalIsFinal(t *testing.T) {
	expired := problem.New(problem.SignalExpired, "%w", answerOf(t, 403)).WithFix("use HEAT_SIGNAL")

	for _, c := range []struct {
		answer error
		state  string
		code   problem.Code
		says   string
	}{
		{answer: answerOf(t, 400), state: results.Refused, code: problem.SignalRefused, says: "400"},
		{answer: answerOf(t, 401), state: results.Refused, code: problem.SignalRefused, says: "401"},
		{answer: answerOf(t, 403), state: results.Refused, code: problem.SignalRefused, says: "keeps trying"},
		{answer: answerOf(t, 404), state: results.Refused, code: problem.SignalRefused, says: "404"},
		{answer: answerOf(t, 498), state: results.Refused, code: problem.SignalRefused, says: "498"},
		{answer: expired, state: results.Refused, code: problem.SignalExpired, says: "use HEAT_SIGNAL"},
		{
			answer: problem.New(problem.SettingsInvalid, "bad proxy"),
			state:  results.Unsent, code: problem.SignalUnsent, says: "bad proxy",
		},
	} {
		r := newRig(t)
		a := item("a", counted+"exit 7")

		r.answerWith(c.answer)
		r.run(1, 1, a)
		status := r.show(a)[0]
		testkit.Equal(
			t,
			"status",
			fmt.Sprint(status.State, " ", status.StatusCode, " ", status.Stuck),
			c.state+" 7 true",
		)
		testkit.Problem(t, status.Problem, c.code, c.says)

		r.answerWith(nil)
		r.run(0, 2, a)
		status = r.show(a)[0]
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
	r.pollErr = answerOf(t, http.StatusForbidden)

	r.run(1, 0, a)
	testkit.Equal(t, "state", r.states(a), results.Unsent)
	testkit.Problem(t, r.show(a)[0].Problem, problem.SignalUnconfirmed, "only because polls fail", "403")
}

func TestWhatTheFirstReleaseGaveUpIsSentIfItIsCurrent(t *testing.T) {
	r := newRig(t)
	all := []string{
		item("current", counted),
		item("old", counted, forResource(1)),
		item("new", counted, forResource(2)),
	}
	for _, id := range []string{"current", "old"} {
		testkit.Write(t, r.Marker(id), "")
		testkit.Write(t, r.ResultFile(id), `{"out": "`+id+`"}`)
		testkit.Write(t, r.RecordFile(id),
			`{"format":1,"state":"refused","process":{"pid":0,"start":"","boot":""},"code":"0","error":"403"}`)
	}
	r.leave("new", results.Record{State: results.Signalled})

	r.run(0, 1, all...)
	testkit.Equal(t, "sent", outputOf(r.sent[0]), "current")
	testkit.Equal(t, "the old error stays", r.show(all...)[1].Error, "403")
}

func TestALostResultIsAFailure(t *testing.T) {
	r := newRig(t)
	r.leave("a", results.Record{State: results.Unsent})
	r.leave("b", results.Record{State: results.Unsent})
	testkit.Check(t, os.Symlink("b.notify.json", r.ResultFile("b")))

	r.run(1, 1, item("a", counted), item("b", counted))
	testkit.Contains(t, r.sent[0].Result.Compact(), "its result was lost", `"deploy_status_code":1`)
}

func TestNotifyAnswersForAResultThatIsRefused(t *testing.T) {
	r := newRig(t)
	a := item("a", counted)
	r.answerWith(errors.New("unreachable"))
	r.run(1, 1, a)

	r.answerWith(nil)
	testkit.Check(t, r.notify(a))
	testkit.Equal(t, "state", r.states(a), results.Signalled)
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

func TestTheLatestRefusalIsTheOneShown(t *testing.T) {
	r := newRig(t)
	a := item("a", "")

	for i, answer := range []string{"first", "second"} {
		r.answerWith(errors.New(answer))
		r.run(1, i+1, a)
		testkit.Equal(t, "error", r.show(a)[0].Error, answer)
	}
}

func TestAResultThatWantsNoSignalIsFinishedWithNoPoll(t *testing.T) {
	r := newRig(t)
	r.leave("a", results.Record{State: results.Unsent})
	testkit.Write(t, r.ResultFile("a"), "{}")
	a := item("a", "", `"inputs": []`)
	r.pollErr = errors.New("Heat is down")

	r.run(0, 0, a)
	testkit.Equal(t, "state", r.states(a), results.Signalled)
}

func TestAResultThatCannotBeKeptIsStillSent(t *testing.T) {
	r := newRig(t)
	r.run(0, 1, item("kept", ""))
	testkit.Lacks(t, r.logged.String(), "cannot be kept")

	r.run(0, 2, item("a", "mkdir $DIR/heat-config/deployed/a.notify.json; exit 7"))
	testkit.Equal(t, "statuses", r.statuses(), "0 7")
	testkit.Contains(t, r.logged.String(), "cannot be kept")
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

func TestNotifyEmptiesTheQueueThatItsResultWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		byZaqar := inputs(input("deploy_signal_id", ""), input("deploy_queue_id", "q"),
			input("deploy_auth_url", "https://keystone.test"))
		older := item("older", "", byZaqar, `"creation_time": "2026-01-01T00:00:00Z"`)
		newer := item("newer", "", `"creation_time": "2026-01-01T01:00:00Z"`)

		r := newRig(t)
		r.given = r.list(older, newer)
		r.leave("older", results.Record{State: results.Signalled, Sent: r.Now(), QueuedFor: time.Minute})

		began := time.Now()
		testkit.Check(t, r.notify(newer))
		testkit.Equal(t, "wait", time.Since(began).Round(time.Second), 10*time.Second)
	})
}
