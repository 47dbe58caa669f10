package agent

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhichSourcesAreNeeded(t *testing.T) {
	empty := func(name string) polled { return polled{name: name} }
	dead := func(name string) polled { return polled{name: name, err: errors.New("down")} }

	for _, c := range []struct {
		sources     string
		polls       []event
		wantNeeded  string
		wantApplied bool
	}{
		{sources: "cfn", polls: []event{gives("cfn")}, wantNeeded: "cfn", wantApplied: true},
		{sources: "cfn", polls: []event{fails("cfn")}, wantNeeded: "cfn"},
		{sources: "local", polls: []event{empty("local")}, wantNeeded: "local"},
		{
			sources:     "cfn local",
			polls:       []event{gives("cfn"), empty("local")},
			wantNeeded:  "cfn local",
			wantApplied: true,
		},
		{sources: "cfn local", polls: []event{gives("cfn"), dead("local")}, wantNeeded: "cfn local"},
		{sources: "cfn ec2", polls: []event{gives("cfn")}, wantNeeded: "cfn", wantApplied: true},
		{sources: "cfn ec2", polls: []event{gives("cfn"), fails("ec2")}, wantNeeded: "cfn", wantApplied: true},
		{sources: "cfn ec2", polls: []event{fails("cfn"), gives("ec2")}, wantNeeded: "cfn ec2"},
		{sources: "local ec2", polls: []event{gives("local"), dead("ec2")}, wantNeeded: "local ec2"},
		{sources: "local optional", polls: []event{gives("local")}, wantNeeded: "local", wantApplied: true},
		{sources: "cfn zaqar", polls: []event{gives("cfn"), dead("zaqar")}, wantNeeded: "cfn", wantApplied: true},
		{sources: "cfn zaqar", polls: []event{gives("cfn"), empty("zaqar")}, wantNeeded: "cfn", wantApplied: true},
		{sources: "cfn zaqar", polls: []event{gives("cfn"), fails("zaqar")}, wantNeeded: "cfn zaqar"},
		{sources: "cfn zaqar", polls: []event{dead("cfn"), empty("zaqar")}, wantNeeded: "cfn zaqar"},
		{sources: "cfn zaqar", polls: []event{dead("cfn"), gives("zaqar")}, wantNeeded: "zaqar", wantApplied: true},
		{sources: "cfn ec2", polls: []event{empty("cfn"), gives("ec2")}, wantNeeded: "cfn", wantApplied: true},
		{sources: "local zaqar", polls: []event{gives("local"), empty("zaqar")}, wantNeeded: "local zaqar"},
	} {
		m := starting(strings.Fields(c.sources)...)
		m.give(c.polls...)
		m.give(wait(5*time.Second), tick{}, applied{})

		report := m.report(m.now)
		var needed []string
		for _, shown := range report.Sources {
			testkit.Equal(t, "transport", shown.Transport, spec(shown.Name).Transport)
			if shown.Needed {
				needed = append(needed, shown.Name)
			}
		}

		name := fmt.Sprint(c.sources, c.polls)
		testkit.Equal(t, name+": needed", strings.Join(needed, " "), c.wantNeeded)
		testkit.Equal(t, name+": applied", report.Applied, c.wantApplied)
	}
}

func TestWhatIsPending(t *testing.T) {
	const uncompared = "the metadata has yet to be compared with the cache"
	started := commandStarted{reason: "why"}

	for _, c := range []struct {
		name        string
		events      []event
		wantPending string
		wantError   string
	}{
		{name: "at rest"},
		{name: "a look at the cache", events: []event{cacheTouched{}, tick{}}},
		{name: "a look that runs", events: []event{cacheTouched{}, tick{}, started}, wantPending: "why"},
		{name: "a change", events: []event{gives("cfn")}, wantPending: uncompared},
		{name: "an attempt", events: attempting(), wantPending: uncompared},
		{name: "a success", events: attempting(started, commandEnded{}, succeeded()), wantPending: uncompared},
		{name: "and its reload", events: attempting(succeeded(), reloaded(nil), tick{}, applied{})},
		{name: "or bad settings", events: attempting(succeeded(), reloadFailed{err: errors.New("bad")})},
		{name: "the next change", events: attempting(started, succeeded(), gives("cfn")), wantPending: uncompared},
		{
			name:        "a failure",
			events:      attempting(started, commandEnded{}, failed()),
			wantPending: "why",
			wantError:   "exit 5",
		},
		{name: "a hold", events: attempting(failed(), pollAsked{}, tick{}, held()), wantPending: uncompared},
		{name: "the run after it", events: attempting(held(), runAsked{}, tick{}, started), wantPending: "why"},
		{
			name:   "its success",
			events: attempting(held(), runAsked{}, tick{}, succeeded(), reloaded(nil), tick{}, applied{}),
		},
		{
			name:        "its failure",
			events:      attempting(held(), pollAsked{}, tick{}, failed()),
			wantPending: uncompared,
			wantError:   "exit 5",
		},
	} {
		m := resting()
		m.give(c.events...)

		report := m.report(m.now)
		testkit.Equal(t, c.name+": pending", report.Pending, c.wantPending)
		testkit.Equal(t, c.name+": applied", report.Applied, c.wantPending == "")
		testkit.Equal(t, c.name+": error", report.Command.LastError, c.wantError)
	}
}

func TestTheTimesInAReport(t *testing.T) {
	m := starting("cfn")
	began := m.now
	at := func(moment *time.Time) string {
		if moment == nil {
			return "never"
		}

		return moment.Sub(began).String()
	}

	report := m.report(m.now)
	testkit.Equal(t, "pending with no data", report.Pending, "")
	testkit.Equal(t, "age", report.Sources[0].Age, nil)
	testkit.Equal(t, "status", report.Command.LastStatus, nil)

	m.give(tick{}, wait(2*time.Second), gives("cfn"), tick{}, commandStarted{}, wait(time.Second), tick{}, fails("cfn"))
	report = m.report(m.now)
	shown := report.Sources[0]
	testkit.Equal(t, "age", *shown.Age, 3)
	testkit.Equal(t, "last success", at(shown.LastSuccess), "2s")
	testkit.Equal(t, "last error", at(&shown.LastError.Time), "3s")
	testkit.Equal(t, "next poll", at(shown.NextPoll), "5s")
	testkit.Equal(t, "running since", at(report.Command.RunningSince), "2s")

	m.give(commandEnded{}, failed(), tick{}, failed())
	command := m.report(m.now).Command
	testkit.Equal(t, "running since", at(command.RunningSince), "never")
	testkit.Equal(t, "last ended", at(command.LastEnded), "3s")
	testkit.Equal(t, "next try", at(command.NextTry), "4s")

	m.give(wait(time.Hour), tick{}, applied{})
	command = m.report(m.now).Command
	testkit.Equal(t, "last ended, after no run", at(command.LastEnded), "3s")
	testkit.Equal(t, "next try", at(command.NextTry), "never")
}
