package agent

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestThePausesBetweenPolls(t *testing.T) {
	busy := func(after time.Duration) polled { return failsWith("cfn", retry.Later(errors.New("busy"), after)) }
	unsaved := fails("cfn")
	unsaved.changed = true
	eager := func(more ...event) []event { return append(attempting(signalled(succeeded()), reloaded(nil)), more...) }
	pollOf := func(took time.Duration) []event { return []event{wait(time.Second), tick{}, wait(took), same("cfn")} }

	for _, c := range []struct {
		name   string
		events []event
		// want is the pause before the next poll, and those after the polls that follow it.
		want string
	}{
		{name: "at rest", want: "30 30"},
		{name: "a change", events: []event{gives("cfn")}, want: "1 2 4 8 16 30 30"},
		{name: "another source's change", events: []event{gives("ec2")}, want: "30 30"},
		{name: "a change that could not be saved", events: []event{unsaved}, want: "30 30"},
		{name: "an outage", events: []event{fails("cfn")}, want: "30 30"},
		{name: "Retry-After", events: []event{gives("cfn"), busy(9 * time.Second)}, want: "9 4"},
		{name: "a long Retry-After", events: []event{gives("cfn"), busy(time.Hour)}, want: "30 4"},
		{name: "SIGUSR1", events: []event{pollAsked{}}, want: "0 30"},
		{name: "SIGUSR1 during a poll", events: []event{pollAsked{}, tick{}, pollAsked{}, same("cfn")}, want: "0 30"},
		{name: "SIGHUP", events: []event{reloadAsked{}, reloaded(nil)}, want: "0 30"},
		{
			name:   "SIGHUP and a plan from metadata",
			events: []event{reloadAsked{}, planned{plan: planOf("cfn")}},
			want:   "30",
		},

		{name: "a success", events: attempting(succeeded(), reloaded(nil)), want: "1 2 4"},
		{
			name:   "a success and bad settings",
			events: attempting(succeeded(), reloadFailed{err: os.ErrInvalid}),
			want:   "1 2",
		},
		{name: "a success in an outage", events: attempting(fails("cfn"), succeeded(), reloaded(nil)), want: "30 30"},
		{name: "no need to run", events: attempting(applied{}, reloaded(nil)), want: "30 30"},
		{name: "a failure", events: attempting(failed(), reloaded(nil)), want: "30 30"},
		{name: "a recall", events: attempting(recalled(cache.Recall{}), reloaded(nil)), want: "30 30"},

		{name: "a signal", events: eager(), want: strings.Repeat("0.25 ", 16) + "1 2"},
		{name: "a signal and a poll that takes time", events: eager(pollOf(100 * time.Millisecond)...), want: "0.15"},
		{name: "a signal and a slow poll", events: eager(pollOf(time.Second)...), want: "0.05"},
		{name: "a signal counts once", events: eager(gives("cfn"), reloaded(nil)), want: "1 2"},
		{name: "a signal and an outage", events: eager(fails("cfn")), want: "1 2"},
		{
			name:   "a signal and a recall",
			events: attempting(signalled(recalled(cache.Recall{})), reloaded(nil)),
			want:   "0.25",
		},

		{
			name:   "a shorter interval",
			events: []event{reloaded(func(p *Plan) { p.Interval = 10 * time.Second })},
			want:   "10 10",
		},
		{name: "a longer interval", events: []event{reloaded(func(p *Plan) { p.Interval = time.Hour })}, want: "30 60"},
	} {
		m := resting()
		m.give(c.events...)

		var pauses []string
		for range strings.Fields(c.want) {
			pause := m.source("cfn").nextPoll.Sub(m.now)
			pauses = append(pauses, fmt.Sprint(pause.Seconds()))
			m.give(wait(pause), tick{}, same("cfn"))
		}

		testkit.Equal(t, c.name, strings.Join(pauses, " "), c.want)
	}
}

func TestJitterIsEvenAndWithinAFifth(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 1000 {
		seen[jitter(10)] = true
	}

	testkit.Equal(t, "pauses", fmt.Sprint(seen), "map[8ns:true 9ns:true 10ns:true 11ns:true 12ns:true]")
}
