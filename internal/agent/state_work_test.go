package agent

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhenTheCommandRunsAgain(t *testing.T) {
	hidden := applied{runResult: runResult{ran: true, failure: "killed"}}
	newCommand := reloaded(func(p *Plan) { p.Command = "another" })
	badSettings := reloadFailed{err: os.ErrInvalid}

	for _, c := range []struct {
		name   string
		events []event
		want   time.Duration
	}{
		{name: "a success", events: []event{succeeded()}, want: forever},
		{name: "a success, and a change meanwhile", events: []event{gives("cfn"), succeeded()}, want: 0},

		{name: "a failure", events: []event{failed(), reloaded(nil)}, want: time.Second},
		{name: "a failure, and a change meanwhile", events: []event{gives("cfn"), failed()}, want: 0},
		{name: "a failure and a change", events: []event{failed(), gives("cfn")}, want: 0},
		{name: "a failure and SIGUSR1", events: []event{failed(), pollAsked{}}, want: 0},
		{name: "a failure and SIGHUP", events: []event{failed(), reloadAsked{}, reloaded(nil)}, want: 0},
		{name: "a failure and bad settings", events: []event{failed(), reloadAsked{}, badSettings}, want: time.Second},
		{name: "a failure and a new command", events: []event{failed(), newCommand}, want: 0},
		{name: "a failure and a recovery", events: []event{failed(), fails("cfn"), same("cfn")}, want: time.Second},

		{name: "a failure and a deployment that is ready", events: []event{failed(), runAsked{}}, want: time.Second},
		{name: "a failure that the command hides", events: []event{hidden, reloaded(nil)}, want: time.Second},

		{name: "a hold", events: []event{held(), reloaded(nil), same("cfn"), cacheTouched{}}, want: forever},
		{name: "its end", events: []event{held(), runAsked{}}, want: 0},
		{name: "its end meanwhile", events: []event{runAsked{}, held()}, want: 0},
		{name: "a change", events: []event{held(), gives("ec2")}, want: 0},
		{name: "a change meanwhile", events: []event{gives("ec2"), held()}, want: 0},
		{name: "a change counts once", events: []event{gives("ec2"), held(), tick{}, held()}, want: forever},
		{name: "an outage", events: []event{held(), fails("cfn"), same("cfn")}, want: forever},
		{name: "SIGUSR1", events: []event{held(), reloaded(nil), pollAsked{}}, want: 0},
	} {
		m := resting()
		m.give(attempting(c.events...)...)

		testkit.Equal(t, c.name, m.untilAttempt(m.now), c.want)
	}
}

func TestThePausesBetweenRuns(t *testing.T) {
	endings := map[rune]applied{
		'f': failed(),
		's': succeeded(),
	}

	for _, c := range []struct {
		// runs has a letter for how each run ends, and a "+" for a change of data.
		runs   string
		jitter time.Duration
		want   string
	}{
		{runs: "fffffff", want: "1 2 4 8 16 30 30"},
		{runs: "fffff", jitter: 20 * time.Second, want: "21 22 24 28 30"},
		{runs: "ff+f", want: "1 2 1"},
		{runs: "ffsf", want: "1 2 0 1"},
	} {
		m := resting()
		m.jitter = func(pause time.Duration) time.Duration { return pause + c.jitter }
		m.give(reloaded(nil))

		var pauses []string
		for _, letter := range c.runs {
			if letter == '+' {
				m.give(gives("cfn"))
				continue
			}

			m.give(wait(m.untilAttempt(m.now)), tick{}, endings[letter], reloaded(nil))
			pauses = append(pauses, fmt.Sprint(m.untilAttempt(m.now).Seconds()))
		}

		testkit.Equal(t, c.runs, strings.Join(pauses, " "), c.want)
	}
}

func TestAFailureThatRepeatsIsOnlySummarised(t *testing.T) {
	var failures repeats
	began := time.Unix(1_000_000_000, 0)

	down := func(text string) error { return problem.New(problem.ConnectionFailed, "%s", text) }

	for _, c := range []struct {
		at   time.Duration
		err  error
		want string
	}{
		{at: 0, err: down("down req-0123456789ab"), want: "ERROR down req-0123456789ab"},
		{at: summaryInterval - 1, err: down("down req-1123456789ab"), want: "DEBUG down req-1123456789ab"},
		{at: summaryInterval, err: down("down"), want: "ERROR down (repeated 2 times in 10m0s)"},
		{at: summaryInterval, err: down("down"), want: "DEBUG down"},
		{at: summaryInterval, err: problem.New(problem.Rejected, "down"), want: "ERROR down"},
		{at: summaryInterval, err: problem.New(problem.Rejected, "down").WithFix("ask"), want: "ERROR down"},
		{at: summaryInterval, err: problem.New(problem.Rejected, "again").WithFix("ask"), want: "ERROR again"},
		{at: summaryInterval, err: errors.New("exit 1"), want: "ERROR exit 1"},
		{at: summaryInterval, err: errors.New("exit 1"), want: "DEBUG exit 1"},
		{at: summaryInterval, err: errors.New("exit 2"), want: "ERROR exit 2"},
	} {
		line := failures.failed(began.Add(c.at), slog.LevelError, c.err, c.err.Error())

		testkit.Equal(t, "line", fmt.Sprint(line.level, " ", line.message), c.want)
	}

	testkit.Equal(t, "failures", failures.recovered(), 10)
	testkit.Equal(t, "failures since", failures.recovered(), 0)
}
