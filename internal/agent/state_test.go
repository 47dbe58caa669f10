package agent

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhatFollowsAnEvent(t *testing.T) {
	refused := failsWith("cfn", problem.New(problem.CredentialsRefused, "no"))
	const pollLimit = wait(6*time.Minute + 20*time.Second)

	for _, c := range []struct {
		name   string
		events []event
		want   string
	}{
		{name: "a tick too early", events: []event{wait(30*time.Second - 1), tick{}}},
		{
			name:   "a tick on time",
			events: []event{wait(30 * time.Second), tick{}},
			want:   "poll cfn with 0 retries; poll ec2 with 0 retries",
		},
		{name: "a tick during the polls", events: []event{wait(30 * time.Second), tick{}, wait(time.Hour), tick{}}},
		{name: "a wake", events: []event{woken{name: "ec2"}, tick{}}, want: "poll ec2 with 0 retries"},
		{
			name:   "a poll while a change is expected",
			events: []event{gives("ec2"), woken{name: "ec2"}, tick{}},
			want:   "poll ec2 with 1 retries; apply",
		},
		{
			name:   "a wake in an outage",
			events: []event{cacheTouched{}, tick{}, fails("ec2"), woken{name: "ec2"}, tick{}},
			want:   "poll ec2 with 0 retries",
		},

		{name: "the same data", events: []event{same("cfn")}, want: "check"},
		{name: "the same data, during an attempt", events: attempting(same("cfn"))},
		{name: "a change", events: []event{gives("cfn")}, want: "changed; learn; check"},
		{name: "a change is applied", events: []event{gives("cfn"), tick{}}, want: "apply"},
		{name: "one attempt at a time", events: attempting(gives("cfn"), tick{})},
		{name: "an outage", events: []event{fails("cfn")}, want: "ERROR cfn: down; changed; check"},
		{name: "the same fault again", events: []event{fails("cfn"), fails("cfn")}, want: "check"},
		{name: "another fault", events: []event{fails("cfn"), refused}, want: "ERROR cfn: no; changed; check"},
		{
			name:   "a recovery",
			events: []event{fails("cfn"), fails("cfn"), same("cfn")},
			want:   "INFO cfn: recovered after 2 failed polls; changed; check",
		},
		{
			name:   "a source that nobody asked for",
			events: []event{planned{plan: planOf("optional")}, fails("optional")},
			want:   "INFO optional: down; changed; check",
		},
		{
			name:   "a first answer that is what was saved",
			events: []event{planned{plan: planOf("local")}, same("local")},
			want:   "changed; learn; check",
		},

		{name: "a touched cache", events: []event{cacheTouched{}, tick{}}, want: "apply"},
		{name: "a look that finds nothing", events: []event{cacheTouched{}, tick{}, applied{}}},
		{name: "a look that runs", events: []event{cacheTouched{}, tick{}, succeeded()}, want: "changed; reload"},
		{
			name:   "a look that fails",
			events: []event{cacheTouched{}, tick{}, applied{runResult: runResult{err: errors.New("full")}}},
			want:   "ERROR full; it will be tried again; changed",
		},
		{name: "the command starts", events: attempting(commandStarted{}), want: "changed"},
		{name: "the command ends", events: attempting(commandStarted{}, commandEnded{}), want: "changed"},
		{name: "news that needed no run", events: attempting(applied{}), want: "changed"},
		{name: "a rest", events: attempting(applied{}, tick{}), want: "idle"},
		{name: "one rest", events: attempting(applied{}, tick{}, tick{})},
		{name: "no rest with work to do", events: attempting(gives("cfn"), applied{}, tick{}), want: "apply"},
		{
			name:   "a failure",
			events: attempting(failed()),
			want:   "ERROR exit 5; it will be tried again; changed; reload",
		},
		{
			name:   "a success after it",
			events: attempting(failed(), pollAsked{}, tick{}, succeeded()),
			want:   "INFO recovered: the metadata is applied; failures=1; changed; reload",
		},

		{name: "a hold", events: attempting(held()), want: "changed; reload"},
		{name: "other news of the results", events: []event{waitingChanged{}}, want: "changed"},

		{name: "SIGHUP", events: []event{reloadAsked{}}, want: "reload"},
		{name: "SIGHUP during the command", events: attempting(commandStarted{}, reloadAsked{})},
		{
			name:   "SIGHUP is remembered",
			events: attempting(commandStarted{}, reloadAsked{}, applied{}),
			want:   "changed; reload",
		},
		{
			name:   "SIGHUP, done",
			events: []event{reloadAsked{}, reloaded(nil)},
			want:   "INFO reloaded the settings; changed",
		},
		{name: "SIGHUP, done once", events: []event{reloadAsked{}, reloaded(nil), reloaded(nil)}, want: "changed"},
		{
			name:   "bad settings",
			events: []event{reloadFailed{err: errors.New("typo")}},
			want:   "ERROR keeping the old settings, because the new ones are bad: typo",
		},

		{name: "nothing starts after a stop", events: []event{gives("cfn"), pollAsked{}, stopAsked{}, tick{}}},
		{name: "nothing starts after a move", events: []event{gives("cfn"), pollAsked{}, cacheMoved{}, tick{}}},
		{name: "a stop is no failure", events: attempting(stopAsked{}, failed()), want: "changed"},

		{name: "a heartbeat", events: []event{wait(time.Hour), heartbeat{}}, want: "alive"},
		{name: "a long command", events: attempting(commandStarted{}, wait(time.Hour), heartbeat{}), want: "alive"},
		{name: "a slow write", events: attempting(wait(writeLimit), heartbeat{}), want: "alive"},
		{name: "a write that ended", events: attempting(applied{}, wait(time.Hour), heartbeat{}), want: "alive"},
		{
			name:   "a stuck write",
			events: attempting(wait(writeLimit+1), heartbeat{}),
			want:   "ERROR stuck writing the cache; for=10m0s",
		},
		{
			name:   "a stuck commit",
			events: attempting(commandStarted{}, commandEnded{}, wait(time.Hour), heartbeat{}),
			want:   "ERROR stuck writing the cache; for=1h0m0s",
		},
		{name: "a slow poll", events: []event{pollAsked{}, tick{}, pollLimit, heartbeat{}}, want: "alive"},
		{
			name:   "a stuck poll",
			events: []event{pollAsked{}, tick{}, pollLimit + 1, heartbeat{}},
			want:   "ERROR cfn: stuck in a poll; for=6m20s",
		},
	} {
		testkit.Equal(t, c.name, resting().give(c.events...).String(), c.want)
	}
}

func TestWhenTheNextTickIsDue(t *testing.T) {
	for _, c := range []struct {
		name   string
		events []event
		want   time.Duration
	}{
		{name: "at rest", events: []event{wait(time.Second)}, want: 29 * time.Second},
		{name: "overdue", events: []event{wait(time.Hour)}, want: 0},
		{name: "during the polls", events: []event{pollAsked{}, tick{}}, want: forever},
		{name: "after a stop", events: []event{stopAsked{}}, want: forever},
		{name: "after a change", events: []event{gives("cfn")}, want: 0},
		{name: "before a rest", events: attempting(applied{}), want: 0},
		{name: "after a hold", events: attempting(held(), tick{}), want: 30 * time.Second},
	} {
		m := resting()
		m.give(c.events...)

		testkit.Equal(t, c.name, m.untilTick(m.now), c.want)
	}
}

func TestWhenTheFirstAttemptStarts(t *testing.T) {
	m := starting()
	m.give(planned{plan: planOf("cfn", "ec2"), delay: time.Minute})
	testkit.Equal(t, "first poll", m.untilTick(m.now), time.Minute)

	m.give(wait(time.Minute), tick{}, gives("cfn"), wait(time.Second))
	testkit.Equal(t, "while a source has not answered", m.untilAttempt(m.now), 4*time.Second)
	testkit.Equal(t, "incomplete", m.attempt().incomplete, true)

	m.give(fails("ec2"))
	testkit.Equal(t, "once it has", m.untilAttempt(m.now), 0)
	testkit.Equal(t, "incomplete", m.attempt().incomplete, true)

	m.give(gives("ec2"))
	testkit.Equal(t, "incomplete", m.attempt().incomplete, false)
}

func TestANewPlanKeepsOnlyTheSourcesThatAreTheSame(t *testing.T) {
	m := resting()
	next := reloaded(func(p *Plan) { p.Sources[1].Source = source.Down{Err: os.ErrClosed} })
	next.saved = map[string]snapshot{"ec2": {Snapshot: source.Snapshot{Documents: number("ec2", 7)}}}

	do := m.give(next, tick{})

	testkit.Equal(t, "actions", do.String(), "poll ec2 with 1 retries")
	testkit.Equal(t, "what it starts from", do.polls[0].Documents[0].Value.Text(), "7")
}
