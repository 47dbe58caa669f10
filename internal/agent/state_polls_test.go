package agent

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestThePausesBetweenPolls(t *testing.T) {
	busy := func(after time.Duration) polled { return failsWith("cfn", retry.Retryable(errors.New("busy"), after)) }
	unsaved := fails("cfn")
	unsaved.changed = true
	eager := func(more ...event) []event {
		return append(attempting(succeeded(), reloaded(nil), signalled{}), more...)
	}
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
		{name: "a hold", events: attempting(held(), reloaded(nil)), want: "30 30"},

		{name: "a signal", events: eager(), want: strings.Repeat("0.25 ", 16) + "1 2"},
		{name: "a signal and a poll that takes time", events: eager(pollOf(100 * time.Millisecond)...), want: "0.15"},
		{name: "a signal and a slow poll", events: eager(pollOf(time.Second)...), want: "0.05"},
		{name: "a signal counts once", events: eager(gives("cfn"), reloaded(nil)), want: "1 2"},
		{name: "a signal and an outage", events: eager(fails("cfn")), want: "1 2"},
		{
			name:   "a signal while the command runs",
			events: attempting(signalled{}, held(), reloaded(nil)),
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

		testkit.Equal(t, c.name, m.pauses("cfn", len(strings.Fields(c.want))), c.want)
	}
}

// pauses returns the seconds before each of the named source's next polls, which find no change.
func (m *machine) pauses(name string, count int) string {
	var pauses []string
	for range count {
		pause := m.source(name).nextPoll.Sub(m.now)
		pauses = append(pauses, fmt.Sprint(pause.Seconds()))
		m.give(wait(pause), tick{}, same(name))
	}

	return strings.Join(pauses, " ")
}

func TestOnlyANewServerExpectsItsFirstDeployment(t *testing.T) {
	const none = `{"deployments": []}`

	for name, c := range map[string]struct {
		source, metadata string
		hadData          bool
		want             string
	}{
		"a new server":      {source: "cfn", metadata: none, want: strings.Repeat("0.25 ", 8) + "1 2"},
		"one that had data": {source: "cfn", metadata: none, hadData: true, want: "1 2"},
		"one that has work": {source: "cfn", metadata: `{"deployments": [{}]}`, want: "1 2"},
		"no list":           {source: "cfn", metadata: `{}`, want: "1 2"},
		"a queue":           {source: "zaqar", metadata: none, want: "1 2"},
		"a file":            {source: "local", metadata: none, want: "1 2"},
	} {
		m := starting(c.source)
		if c.hadData {
			m.source(c.source).held = same(c.source).held
		}

		first := gives(c.source)
		first.held.Documents = source.One(c.source, testkit.JSON(t, c.metadata)).Documents
		m.give(tick{}, first)

		testkit.Equal(t, name, m.pauses(c.source, len(strings.Fields(c.want))), c.want)
	}
}

func TestJitterIsEvenAndWithinAFifth(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 1000 {
		seen[jitter(10)] = true
	}

	testkit.Equal(t, "pauses", fmt.Sprint(seen), "map[8ns:true 9ns:true 10ns:true 11ns:true 12ns:true]")
}
