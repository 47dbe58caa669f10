package diagnose

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A guestCase changes a guest whose service has applied the metadata, and whose one deployment, "step",
// is in the given state.
type guestCase struct {
	state string
	// unawaited says that Heat wants no signal from it.
	unawaited bool
	change    func(*guest)
	want      string
	says      []string
}

func checkGuests(t *testing.T, service string, tests map[string]guestCase) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := guest{
					service:    status.Report{Service: service, Applied: true},
					hasCommand: true,
					deployments: []results.Status{
						{ID: "id", Name: "step", State: test.state, Awaited: !test.unawaited},
					},
					given:     deployment.Rank(deployment.List(testkit.JSON(t, `[{"id": "id"}]`)), nil),
					markerDir: "/markers",
				}
				if test.change != nil {
					test.change(&g)
				}

				findings := g.findings()

				testkit.Equal(t, "findings", faults(findings), test.want)
				testkit.Contains(t, printed(findings), test.says...)
				for _, f := range findings {
					testkit.Equal(t, f.Message+" has a fix", f.Fix != "", true)
				}
			})
		})
	}
}

func hasProblem(code problem.Code, stuck bool) func(*guest) {
	return func(g *guest) {
		g.deployments[0].Problem = problem.New(code, "the cause").WithFix("the fix")
		g.deployments[0].Stuck = stuck
	}
}

func commandFailed(runningFor time.Duration) func(*guest) {
	return func(g *guest) {
		g.service.Command.LastError = "it exited with 7"
		if runningFor > 0 {
			g.service.Command.RunningSince = new(time.Now().Add(-runningFor))
		}
	}
}

func isHeld(g *guest)       { g.service.Command.Waiting = "cloud-init is running" }
func isUnfinished(g *guest) { g.unfinished = true }

func lacksMarkers(g *guest) {
	g.service.Applied = false
	g.markersErr = errors.New("read-only file system")
}

func TestAGuestWithAService(t *testing.T) {
	checkGuests(t, status.Running, map[string]guestCase{
		"all is signalled": {state: results.Signalled, unawaited: true},
		"a deployment is stuck": {
			state:  results.Refused,
			change: hasProblem(problem.SignalRefused, true),
			want:   "error signal.refused",
			says:   []string{"deployment step\n", "the cause", "the fix"},
		},
		"it is still running": {
			state:  results.Running,
			change: hasProblem(problem.DeploymentRunning, false),
			want:   "warning deployment.running",
		},
		"its signal is on its way": {state: results.Unsent},

		"it is held":                    {state: results.Pending, change: isHeld, want: "warning deployment.held"},
		"it is held, and nobody waits":  {state: results.Pending, unawaited: true, change: isHeld},
		"the command has yet to finish": {state: results.Pending, change: func(g *guest) { g.service.Applied = false }},
		"it is newer than the service's list": {
			state:  results.Pending,
			change: func(g *guest) { g.given = deployment.Rank(nil, nil) },
		},
		"the command passed it by": {
			state: results.Pending,
			want:  "error deployment.not-run",
			says:  []string{"succeeded without running it"},
		},
		"there is no command": {
			state:  results.Pending,
			change: func(g *guest) { g.hasCommand = false },
			want:   "error deployment.not-run",
			says:   []string{"no command is set"},
		},

		"its marker cannot be written": {
			state:  results.Pending,
			change: lacksMarkers,
			want:   "error deployment.markers-unusable",
			says:   []string{"/markers: read-only file system"},
		},
		"no marker needs writing": {state: results.Unsent, change: lacksMarkers},

		"the command failed": {
			change: commandFailed(0),
			want:   "error service.command-failed",
			says:   []string{"it exited with 7"},
		},
		"and has begun again": {change: commandFailed(time.Minute), want: "error service.command-failed"},
		"and is recovering":   {change: commandFailed(time.Minute + 1), want: "warning service.command-failed"},
	})
}

func TestAGuestWithNoService(t *testing.T) {
	const (
		warns = "warning service.stopped"
		fails = "error service.stopped"
	)

	checkGuests(t, status.Stopped, map[string]guestCase{
		"nothing is listed": {
			change: func(g *guest) { g.deployments = nil },
			want:   warns,
			says:   []string{"no service is running, so no change will be noticed"},
		},
		"pending": {
			state: results.Pending, want: fails, says: []string{"waiting for the deployment step"},
		},
		"interrupted":          {state: results.Interrupted, want: fails},
		"unsent":               {state: results.Unsent, want: fails},
		"refused":              {state: results.Refused, want: fails},
		"abandoned":            {state: results.Abandoned, want: warns},
		"pending, not awaited": {state: results.Pending, unawaited: true, want: warns},

		"a one-shot run is at work": {
			state: results.Pending,
			change: func(g *guest) {
				g.commandRunning = true
				g.unfinished = true
			},
			want: warns,
		},
		"another deployment is running": {
			state:  results.Pending,
			change: func(g *guest) { g.deployments = append(g.deployments, results.Status{State: results.Running}) },
			want:   warns,
		},

		"the last run failed":    {change: isUnfinished, want: warns + ", error service.command-failed"},
		"and left what is named": {state: results.Pending, change: isUnfinished, want: fails},
		"it cannot be asked": {
			state:  results.Pending,
			change: func(g *guest) { g.serviceErr = problem.New(problem.Unreadable, "denied").WithFix("be root") },
			want:   "warning resource.unreadable",
		},
	})

	checkGuests(t, status.Unresponsive, map[string]guestCase{
		"it does not answer": {state: results.Pending, want: fails, says: []string{"the service does not answer"}},
	})
}

func TestASourceThatOnlyTheServiceCannotReach(t *testing.T) {
	fault := &status.Fault{Code: problem.ProxyUnreachable, Message: "no proxy"}
	g := guest{service: status.Report{Service: status.Running, Sources: []status.Source{
		{Name: "cfn", Failing: true, LastError: fault, Needed: true},
		{Name: "request", Failing: true, LastError: fault},
		{Name: "heat", LastError: fault, Needed: true},
		{Name: "zaqar", Failing: true, LastError: fault, Needed: true},
	}}}
	reached := []string{"cfn", "request", "heat"}

	findings := g.sourcesDownInService(reached)
	testkit.Equal(t, "findings", faults(findings), "error service.source-down, warning service.source-down")
	testkit.Contains(t, findings[0].Message, "cfn answers this command", "[proxy.unreachable] no proxy")

	g.service.Service = status.Stopped
	testkit.Equal(t, "findings of a stopped service", faults(g.sourcesDownInService(reached)), "")
}

func TestACacheFolderNeedNotExistYet(t *testing.T) {
	file := testkit.Write(t, t.TempDir()+"/file", "")

	testkit.Equal(t, "a new folder", faults(examineCache(t.TempDir()+"/new/cache")), "")
	testkit.Equal(t, "below a file", faults(examineCache(file+"/cache")), "error cache.unusable")
}
