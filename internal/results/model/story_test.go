package model

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// set gives a resource a new config, in place if it exists.
func (g *guest) set(resource, transport string, s script) (c *config) {
	g.with(func() {
		if r := g.newestRow(resource); r != nil {
			c = g.start(r, "UPDATE", s, false)
		} else {
			c = g.start(g.addRow(resource, transport), "CREATE", s, false)
		}
	})

	return c
}

// want waits for c, and checks its outcome and about how long that took.
func (g *guest) want(c *config, outcome string, least, most time.Duration) {
	g.t.Helper()

	testkit.Equal(g.t, "outcome of "+c.id, g.await(c, c.created.Add(2*time.Hour)), outcome)
	if took := time.Since(c.created); took < least || took > most {
		g.t.Errorf("%s took %s, want %s to %s", c.id, took, least, most)
	}
}

func (g *guest) consoleText() (text string) {
	g.with(func() { text = strings.Join(g.console, "\n") })

	return text
}

func TestAReplacedScriptThatBlocksItsSuccessor(t *testing.T) {
	const waits = `"on_replace": "wait"`

	for name, c := range map[string]struct {
		old, successor script
		takes          time.Duration
	}{
		"is ended":                 {old: script{text: "old"}},
		"is killed if it resists":  {old: script{text: "old", ignoresTerm: true}, takes: 10 * time.Minute},
		"finishes the same work":   {takes: 59 * time.Minute},
		"finishes if it asks to":   {old: script{text: "old", options: waits}, takes: 59 * time.Minute},
		"finishes if the new asks": {successor: script{text: "new", options: waits}, takes: 59 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "heat", func(g *guest) {
				c.old.takes = time.Hour
				g.set("app", byCFN, c.old)
				time.Sleep(time.Minute)

				g.want(g.set("app", byCFN, c.successor), "COMPLETE", c.takes, c.takes+90*time.Second)
			})
		})
	}
}

func TestAWithdrawnScriptIsEndedOnlyIfTheTrueListAgrees(t *testing.T) {
	for collector, isEnded := range map[string]bool{"heat": true, "zaqar": true, "request": false} {
		simulate(t, collector, func(g *guest) {
			old := g.set("old", byCFN, script{takes: time.Hour})
			time.Sleep(time.Minute)
			g.with(func() { g.remove(old.row) })

			other := g.set("other", byCFN, script{})
			g.await(other, time.Now().Add(2*time.Hour))
			testkit.Equal(g.t, collector+": ended", time.Since(other.created) < 5*time.Minute, isEnded)
		})
	}
}

func TestWhatIsQueuedBehindALongRunIsNamed(t *testing.T) {
	simulate(t, "heat", func(g *guest) {
		g.set("long", byCFN, script{takes: time.Hour})
		queued := g.set("next", byCFN, script{})

		time.Sleep(9 * time.Minute)
		testkit.Lacks(g.t, g.consoleText(), "long-")
		testkit.Problem(g.t, g.status(queued).Problem, problem.DeploymentQueued, "behind deployment long-")

		time.Sleep(2 * time.Minute)
		testkit.Contains(g.t, g.consoleText(), "deployment long-")
	})
}

func TestARefusedRebootIsAskedForAgain(t *testing.T) {
	kernel := script{reboots: 1, options: fmt.Sprint(`"reboot_code": `, rebootCode)}

	simulate(t, "heat", func(g *guest) {
		g.with(func() { g.refusesReboots = 10 })
		g.want(g.set("kernel", byCFN, kernel), "COMPLETE", 5*time.Minute, 6*time.Minute)
	})

	simulate(t, "heat", func(g *guest) {
		g.with(func() { g.refusesReboots = 1000 })
		c := g.set("kernel", byCFN, kernel)

		g.want(c, "FAILED", 15*time.Minute, 16*time.Minute)
		testkit.Contains(g.t, c.result.Compact(), "reboot_command failed: operation inhibited")
	})
}

func TestTheServiceHoldsDeploymentsForCloudInit(t *testing.T) {
	for name, c := range map[string]struct {
		then    results.CloudInit
		after   time.Duration
		console string
	}{
		"it ends":         {after: 20 * time.Minute},
		"it waits for us": {then: results.CloudInit{Running: true, Waiting: true}, after: 20 * time.Minute},
		"it dies":         {then: results.CloudInit{Died: true}, after: 20 * time.Minute, console: "has died"},
		"it fails":        {then: results.CloudInit{Errors: 2}, after: 20 * time.Minute, console: "has failed"},
		"it never ends":   {then: results.CloudInit{Running: true}, after: 30 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "heat", func(g *guest) {
				g.with(func() { g.cloudInit.Running = true })
				held := g.set("app", byCFN, script{})

				time.Sleep(20 * time.Minute)
				g.with(func() { g.cloudInit = c.then })

				g.want(held, "COMPLETE", c.after, c.after+15*time.Second)
				testkit.Contains(g.t, g.consoleText(), "is held: cloud-init has been running", c.console)
			})
		})
	}
}

func TestASuccessOutlivesAFullDiskAndARestart(t *testing.T) {
	simulate(t, "heat", func(g *guest) {
		c := g.set("app", byCFN, script{takes: time.Minute})
		time.Sleep(30 * time.Second)
		g.with(func() { g.isFull, g.signalsFail = true, true })

		time.Sleep(time.Minute)
		g.restart(false, func() { g.signalsFail = false })
		g.want(c, "COMPLETE", 0, 3*time.Minute)
	})
}

func TestALostReplyFromZaqarSettlesNoLaterUpdate(t *testing.T) {
	simulate(t, "zaqar", func(g *guest) {
		g.with(func() { g.losesReplies = 1 })
		g.want(g.set("app", byZaqar, script{}), "COMPLETE", 0, 5*time.Second)

		time.Sleep(45 * time.Second)
		g.want(g.set("app", byZaqar, script{status: 7}), "FAILED", 0, time.Minute)
	})
}

func TestWhatAnOldDiskLeftInZaqarSettlesNoDelete(t *testing.T) {
	simulate(t, "heat", func(g *guest) {
		// Heat has given up by the time that the result is in the queue.
		old := g.set("app", byZaqar, script{takes: 20 * time.Second, status: 7})
		testkit.Equal(g.t, "outcome", g.await(old, time.Now().Add(10*time.Second)), "TIMEOUT")
		time.Sleep(15 * time.Second)

		var successor, deletion *config
		g.restart(false, func() {
			g.newDisk()
			successor = g.start(g.addRow("app", byZaqar), "CREATE", script{}, false)
		})
		g.want(successor, "COMPLETE", 0, time.Minute)

		g.with(func() { deletion = g.start(old.row, "DELETE", script{}, true) })
		g.want(deletion, "COMPLETE", 0, time.Minute)
	})
}

func TestAResultWaitsUntilASecondCopyIsOutOfZaqar(t *testing.T) {
	for status, outcome := range map[int]string{0: "COMPLETE", 7: "FAILED"} {
		simulate(t, "heat", func(g *guest) {
			g.with(func() { g.losesReplies = 1 })
			repeated := g.set("a", byZaqar, script{})
			last := g.set("b", byCFN, script{takes: 12 * time.Second, status: status})
			g.want(repeated, "COMPLETE", 0, 5*time.Second)
			g.want(last, outcome, 0, time.Minute)

			var next *config
			g.with(func() { next = g.start(repeated.row, "UPDATE", script{}, true) })
			g.want(next, "COMPLETE", 0, time.Minute)
		})
	}
}

func TestAnOlderResultAndASecondCopyDoNotWaitForEachOther(t *testing.T) {
	simulate(t, "heat", func(g *guest) {
		g.with(func() { g.losesReplies = 1 })
		g.want(g.set("a", byZaqar, script{}), "COMPLETE", 0, 5*time.Second)

		// It is listed only once the newer result has gone.
		older := g.set("b", byCFN, script{takes: 15 * time.Second})
		g.with(func() {
			older.created = older.created.Add(-time.Minute)
			g.publish()
		})

		g.want(older, "COMPLETE", 0, 2*time.Minute)
	})
}

func TestAHoldThatEndsLeavesNoReplayedResultInZaqar(t *testing.T) {
	// The replay of b ends just before the five minutes for which a's result is held, or at the same moment.
	for _, takes := range []time.Duration{295 * time.Second, 300 * time.Second} {
		simulate(t, "heat", func(g *guest) {
			g.want(g.set("a", byCFN, script{}), "COMPLETE", 0, time.Minute)
			replayed := g.set("b", byZaqar, script{takes: takes})
			g.want(replayed, "COMPLETE", 0, 6*time.Minute)
			time.Sleep(2 * time.Minute)

			var first, second *config
			g.restart(false, func() {
				g.newDisk()
				first = g.start(g.newestRow("a"), "UPDATE", script{}, false)
			})
			g.want(first, "COMPLETE", 0, 6*time.Minute)

			g.with(func() { second = g.start(replayed.row, "UPDATE", script{}, true) })
			g.want(second, "COMPLETE", 0, time.Minute)
		})
	}
}

func TestAReplayIsKnownByAReplacedResourceToo(t *testing.T) {
	simulate(t, "heat", func(g *guest) {
		replayed := g.set("a", byZaqar, script{})
		g.want(replayed, "COMPLETE", 0, 5*time.Second)
		failed := g.set("b", byCFN, script{status: 7})
		g.want(failed, "FAILED", 0, 5*time.Second)

		// Heat replaces a resource that has failed, so the list has no UPDATE, and its configs are only seconds apart.
		var first, second *config
		g.restart(false, func() {
			g.newDisk()
			first = g.start(g.addRow("b", byCFN), "CREATE", script{takes: time.Second}, false)
		})
		g.want(first, "COMPLETE", 0, time.Minute)

		g.with(func() {
			g.remove(failed.row)
			second = g.start(replayed.row, "UPDATE", script{}, true)
		})
		g.want(second, "COMPLETE", 0, time.Minute)
	})
}

func TestANewHostSendsNoSecondCopyIntoARollback(t *testing.T) {
	simulate(t, "heat", func(g *guest) {
		g.with(func() { g.losesReplies = 1 })
		first := g.set("a", byHeat, script{})
		g.want(first, "COMPLETE", 0, 5*time.Second)
		g.want(g.set("b", byHeat, script{status: 7}), "FAILED", 0, 5*time.Second)

		// The agent still waits for the first reply, so it has recorded no attempt.
		g.with(func() { g.kill("agent") })
		time.Sleep(10 * time.Second)

		var rollback *config
		g.with(func() { rollback = g.start(first.row, "UPDATE", script{}, true) })
		g.want(rollback, "COMPLETE", 0, time.Minute)
		g.with(func() { testkit.Equal(g.t, "copies of the first result", g.arrivals[first], 1) })
	})
}

func TestARunOutlivesTheLossOfItsAgentAndItsMarkers(t *testing.T) {
	simulate(t, "heat", func(g *guest) {
		c := g.set("app", byCFN, script{takes: time.Minute})
		time.Sleep(30 * time.Second)
		g.with(func() {
			g.kill("agent")
			g.loseMarkers()
		})

		g.want(c, "COMPLETE", time.Minute, 2*time.Minute)
	})
}

func TestAResultIsRetriedDuringALongRunWithNoPollOfItsOwn(t *testing.T) {
	simulate(t, "heat", func(g *guest) {
		g.with(func() { g.signalsFail = true })
		first := g.set("a", byCFN, script{})
		g.set("b", byCFN, script{takes: 3 * time.Hour})

		time.Sleep(time.Hour)
		g.with(func() {
			g.signalsFail = false
			if g.polls > 140 {
				g.t.Errorf("%d polls in an hour, at an interval of 30 s", g.polls)
			}
		})
		g.want(first, "COMPLETE", 0, time.Hour+5*time.Minute)
	})
}

func TestNoPollIsAddedAtRest(t *testing.T) {
	simulate(t, "heat", func(g *guest) {
		g.want(g.set("app", byZaqar, script{}), "COMPLETE", 0, 5*time.Second)
		time.Sleep(10 * time.Minute)
		g.with(func() { g.given = nil })

		time.Sleep(10 * time.Hour)
		g.with(func() {
			if polls := len(g.given); polls > 1220 {
				g.t.Errorf("%d polls in ten hours, at an interval of 30 s", polls)
			}
		})
	})
}
