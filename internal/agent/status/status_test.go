package status

import (
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestSummary(t *testing.T) {
	fault := &Fault{Message: "no route"}
	up := Source{Name: "heat", Needed: true, LastError: fault}
	down := Source{Name: "cfn", Needed: true, Failing: true, LastError: fault}
	spare := Source{Name: "ec2", Failing: true, LastError: fault}
	running := Command{RunningSince: new(time.Now())}
	waiting := Command{Waiting: "held"}
	failed := Command{LastError: "exit 5"}

	for want, report := range map[string]Report{
		"waiting for metadata":        {Sources: []Source{up}},
		"the metadata is applied":     {Sources: []Source{up}, Applied: true},
		"running the command (why)":   {Sources: []Source{down}, Command: running, Pending: "why"},
		"exit 5":                      {Sources: []Source{up}, Command: failed},
		"cfn is down: no route":       {Sources: []Source{spare, up, down}, Command: failed},
		"ec2 is down: no route":       {Sources: []Source{spare, up}, Applied: true},
		"held":                        {Sources: []Source{spare, up}, Command: waiting},
		"held; cfn is down: no route": {Sources: []Source{spare, down}, Command: waiting},
	} {
		testkit.Equal(t, "summary", report.Summary(), want)
	}
}
