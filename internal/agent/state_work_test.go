package agent

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhenTheCommandRunsAgain(t *testing.T) {
	const long = 210 * time.Second
	held := recalled(cache.Recall{Until: []string{"a", "b"}})
	within := func(limit time.Duration) applied { return recalled(cache.Recall{Within: limit}) }
	sees := func(paths ...string) filesSeen { return filesSeen{present: paths} }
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

		{name: "a recall", events: []event{held, reloaded(nil), same("cfn"), cacheTouched{}}, want: long},
		{name: "a near limit", events: []event{within(time.Minute)}, want: time.Minute},
		{name: "a far limit", events: []event{within(time.Hour)}, want: long},
		{name: "a change", events: []event{held, gives("ec2")}, want: 0},
		{name: "a change meanwhile", events: []event{gives("ec2"), held}, want: 0},
		{name: "a change counts once", events: []event{gives("ec2"), held, tick{}, held}, want: long},
		{name: "an outage", events: []event{held, fails("cfn")}, want: long},
		{name: "an outage meanwhile", events: []event{fails("cfn"), held}, want: long},
		{name: "a transport recovers", events: []event{held, fails("cfn"), same("cfn")}, want: 0},
		{name: "a transport recovers meanwhile", events: []event{fails("cfn"), same("cfn"), held}, want: 0},
		{name: "another source recovers", events: []event{held, fails("ec2"), same("ec2")}, want: long},
		{name: "SIGUSR1", events: []event{held, pollAsked{}}, want: 0},
		{name: "SIGUSR1 meanwhile", events: []event{pollAsked{}, held}, want: 0},
		{name: "SIGHUP, even with bad settings", events: []event{held, reloadAsked{}, badSettings}, want: 0},

		{name: "no file", events: []event{held, sees()}, want: long},
		{name: "a file", events: []event{held, sees("b")}, want: 0},
		{name: "a file that stays", events: []event{held, sees("a"), tick{}, held, sees("a")}, want: long},
		{name: "a second file", events: []event{held, sees("a"), tick{}, held, sees("a", "b")}, want: 0},
		{
			name:   "a file that goes",
			events: []event{held, sees("a", "b"), tick{}, held, sees("b"), sees("b")},
			want:   long,
		},
		{name: "a file that comes back", events: []event{held, sees("a"), tick{}, held, sees(), sees("a")}, want: 0},
		{
			name:   "a file that ended an earlier wait",
			events: []event{held, sees("a"), tick{}, succeeded(), gives("cfn"), tick{}, held, sees("a")},
			want:   0,
		},
	} {
		m := resting()
		m.give(attempting(c.events...)...)

		testkit.Equal(t, c.name, m.untilAttempt(m.now), c.want)
	}
}

func TestThePausesBetweenRuns(t *testing.T) {
	endings := map[rune]applied{
		'f': failed(),
		'r': recalled(cache.Recall{Retry: true}),
		'w': recalled(cache.Recall{Retry: true, Within: 3 * time.Second}),
		's': succeeded(),
	}

	for _, c := range []struct {
		// runs has a letter for how each run ends, and a "+" for a change of data.
		runs   string
		jitter time.Duration
		want   string
	}{
		{runs: "fffffff", want: "1 2 4 8 16 30 30"},
		{runs: "rrrrrrrrrr", want: "1 2 4 8 16 32 64 128 210 210"},
		{runs: "fffff", jitter: 20 * time.Second, want: "21 22 24 28 30"},
		{runs: "rrrrr", jitter: 200 * time.Second, want: "201 202 204 208 210"},
		{runs: "wwww", want: "1 2 3 3"},
		{runs: "ff+frr+r", want: "1 2 1 1 2 1"},
		{runs: "ffrrfr", want: "1 2 1 2 1 1"},
		{runs: "ffsfrrsr", want: "1 2 0 1 1 2 0 1"},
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

func TestOutstandingIsAskedUntilItHasHadItsChance(t *testing.T) {
	for _, c := range []struct {
		name   string
		result runResult
		want   bool
	}{
		{name: "there was no data", result: runResult{}, want: true},
		{name: "the cache could not be used", result: runResult{err: os.ErrInvalid}, want: true},
		{name: "it said no", result: runResult{upToDate: true}, want: false},
		{name: "the command ran", result: runResult{ran: true}, want: false},
	} {
		m := starting()
		m.give(tick{}, applied{runResult: c.result})

		testkit.Equal(t, c.name, m.attempt().askOutstanding, c.want)
	}
}

func TestAFailureThatRepeatsIsOnlySummarised(t *testing.T) {
	var failures repeats
	began := time.Unix(1_000_000_000, 0)

	for _, c := range []struct {
		at      time.Duration
		message string
		want    string
	}{
		{at: 0, message: "down req-0123456789ab", want: "ERROR down req-0123456789ab"},
		{at: summaryInterval - 1, message: "down req-1123456789ab", want: "DEBUG down req-1123456789ab"},
		{at: summaryInterval, message: "down", want: "ERROR down (repeated 2 times in 10m0s)"},
		{at: summaryInterval, message: "down", want: "DEBUG down"},
		{at: summaryInterval, message: "down short-123456789", want: "ERROR down short-123456789"},
		{at: summaryInterval, message: "down", want: "ERROR down"},
		{at: summaryInterval, message: "down /a/path/0123456789", want: "ERROR down /a/path/0123456789"},
		{at: summaryInterval, message: "down", want: "ERROR down"},
		{at: summaryInterval, message: "down with-no-digit-in-it", want: "ERROR down with-no-digit-in-it"},
	} {
		line := failures.failed(began.Add(c.at), slog.LevelError, c.message)

		testkit.Equal(t, "line", fmt.Sprint(line.level, " ", line.message), c.want)
	}

	testkit.Equal(t, "failures", failures.recovered(), 9)
	testkit.Equal(t, "failures since", failures.recovered(), 0)
}
