package agent

import (
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhatTheConsoleIsTold(t *testing.T) {
	onlyOptional := planned{plan: planOf("optional")}

	for _, c := range []struct {
		name   string
		events []event
		want   string
	}{
		{name: "one failed poll", events: []event{fails("cfn")}},
		{name: "two", events: []event{fails("cfn"), fails("cfn")}, want: "cfn is down resource.other"},
		{name: "two, apart", events: []event{fails("cfn"), same("cfn"), fails("cfn")}},
		{name: "a good poll", events: []event{fails("cfn"), fails("cfn"), same("cfn")}, want: "cfn is back"},
		{name: "a source that is not needed", events: []event{fails("ec2"), fails("ec2")}},
		{name: "that one while Heat is down", events: []event{fails("cfn"), fails("ec2"), fails("ec2")}},
		{name: "one that nobody asked for", events: []event{onlyOptional, fails("optional"), fails("optional")}},

		{name: "one failed command", events: attempting(failed())},
		{
			name:   "two",
			events: attempting(failed(), pollAsked{}, tick{}, failed()),
			want:   "the metadata is not applied service.command-failed",
		},
		{name: "one that a stop has ended", events: attempting(failed(), pollAsked{}, tick{}, stopAsked{}, failed())},
		{name: "a success", events: attempting(succeeded()), want: "the command works again"},
		{name: "a hold", events: attempting(held()), want: "the command works again"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var told []string
			for _, notice := range resting().give(c.events...).notices {
				told = append(told, notice.Headline)
				if notice.Err != nil {
					told = append(told, string(problem.CodeOf(notice.Err)))
				}
			}

			testkit.Equal(t, "notices", strings.Join(told, " "), c.want)
		})
	}
}
