package model

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

var (
	seeds     = flag.Int("seeds", 100, "how many stacks to try")
	firstSeed = flag.Int("first-seed", 0, "the seed of the first")
)

const (
	// stackTimeout is how long Heat waits for one action. Faults come only in the first faultTime of that.
	stackTimeout = time.Hour
	faultTime    = 5 * time.Minute
)

// simulate runs story on a guest that has booted, and shows the trace if it fails.
func simulate(t *testing.T, collector string, story func(*guest)) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuest(newHeat(t), collector)
		g.arrivals = map[*config]int{}
		g.judge = g.checkVerdict
		defer func() {
			g.power <- struct{}{}
			g.halt(false)
			g.checkRuns()

			if t.Failed() {
				t.Log("\n" + strings.Join(g.trace, "\n"))
			}
		}()

		g.boot()
		story(g)
	})
}

func (g *guest) fail(format string, args ...any) {
	g.note("WRONG: "+format, args...)
	g.t.Errorf(format, args...)
}

// checkVerdict wants c to end with the result of its own run.
func (g *guest) checkVerdict(c *config, m message) {
	if m.from != c {
		if excuse := m.excuse + g.excuseForQueue(c, m); excuse != "" {
			g.note("excused: %s", excuse)
			g.excusedAt = time.Now()
		} else {
			g.fail("%s (%s, %s) is settled by the result of %s (%s)",
				c.id, c.action, c.row.transport, m.from.id, m.from.action)
		}

		return
	}

	status := deployment.StatusOf(m.result)
	isOwn := m.result.Get("ran").Text() == c.id && status == fmt.Sprint(c.status)
	if !isOwn && (status == "0" || g.wasHandedOver(c)) {
		g.fail("%s is settled by a result that its run did not give: %s", c.id, m.result.Compact())
	}
}

// excuseForQueue is for a replacement while a message is on offer in Zaqar, which is its way to Heat. A guest that is
// at work takes back a first copy after a minute, and any other after ten seconds.
func (g *guest) excuseForQueue(c *config, m message) string {
	offer := 65 * time.Second
	if g.arrivals[m.from] > 1 && m.from.from == m.from {
		offer = 25 * time.Second
	}

	isOnOffer := c.created.Sub(m.at) < offer || g.lastFault.After(m.at)
	wasNotWaiting := m.from.from != nil && m.from.from != m.from // an earlier excuse has settled it
	if c.row.transport == byZaqar && m.at.Before(c.created) && isOnOffer && (!c.byOurSignal || wasNotWaiting) {
		return "it was replaced while its message was on offer"
	}

	return ""
}

// wasHandedOver reports whether c's script came to its end, and no process was killed before its result was safe.
func (g *guest) wasHandedOver(c *config) bool {
	runs := g.runs[c]
	if len(runs) == 0 || !runs[0].isWhole || c.reboots > 0 {
		return false
	}

	return !slices.ContainsFunc(g.kills, func(at time.Time) bool {
		hadNoMarkers := at.After(g.markersLost) && at.Sub(g.markersLost) < time.Minute
		wasOnlyInMemory := hadNoMarkers || at.Sub(runs[0].ended) < time.Second

		return !at.Before(runs[0].ended) && wasOnlyInMemory
	})
}

func (g *guest) checkRuns() {
	for c, runs := range g.runs {
		if len(runs) > 1+c.reboots {
			g.fail("%s has run %d times", c.id, len(runs))
		}
	}
}

// checkNamed is for a config that Heat has waited for in vain, long after the last fault.
func (g *guest) checkNamed(c *config) {
	status := g.status(c)

	g.with(func() {
		// Heat itself sends the signal of an old resource's DELETE to its successor.
		isMisrouted := g.newestRow(c.row.resource) != c.row
		isAbandoned := len(g.runs[c]) > 0 && !g.runs[c][0].isWhole

		switch {
		case isMisrouted:
		case status.Problem == nil:
			g.fail("%s still waits, and status shows only %q", c.id, status.State)
		case !isAbandoned && len(g.kills) == 0:
			g.fail("%s still waits, although nothing was cut short: %v", c.id, status.Problem)
		}
	})
}

// A user creates one stack, and changes it at random.
type user struct {
	*guest
	random *rand.Rand
	// resources are in the order of their dependencies. isChain is false if they have none.
	resources []string
	isChain   bool
	transport map[string]string
	// background holds the faults, and the deletions of old resources.
	background sync.WaitGroup
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (u *user) upTo(limit time.Duration) time.Duration {
	return time.Duration(u.random.Int64N(int64(limit)))
}

func (u *user) script() script {
	return script{
		takes:    u.upTo(pick(u.random, time.Millisecond, time.Second, time.Second, 20*time.Second, 4*time.Minute)),
		status:   pick(u.random, 0, 0, 0, 0, 0, 0, 7),
		notifies: u.random.IntN(6) == 0,
		text:     fmt.Sprint(u.random.Int()),
	}
}

// A step is one resource's part in an update. All its choices are made beforehand, so that a seed stands for a story.
type step struct {
	resource       string
	script, delete script
	// replaces makes a new resource, and deletesOld gives the old one a DELETE action.
	replaces, deletesOld bool
	delay                time.Duration
}

func (u *user) steps(isWhole bool) (steps []step) {
	for _, resource := range u.resources {
		if isWhole || u.random.IntN(4) > 0 {
			steps = append(steps, step{
				resource:   resource,
				script:     u.script(),
				delete:     u.script(),
				replaces:   !isWhole && u.random.IntN(5) == 0,
				deletesOld: u.random.IntN(2) == 0,
				delay:      u.upTo(pick(u.random, 200*time.Millisecond, 3*time.Second)),
			})
		}
	}

	return steps
}

// act takes one step, and reports whether it is complete.
func (u *user) act(s step, isDelete, byOurSignal bool, deadline time.Time) bool {
	time.Sleep(s.delay)

	var c *config
	var old *row
	u.with(func() {
		r := u.newestRow(s.resource)

		switch {
		case isDelete:
			c = u.start(r, "DELETE", s.script, byOurSignal)
		case r == nil || s.replaces || r.config.outcome != "COMPLETE":
			old = r
			c = u.start(u.addRow(s.resource, u.transport[s.resource]), "CREATE", s.script, byOurSignal)
		default:
			c = u.start(r, "UPDATE", s.script, byOurSignal)
		}
	})

	outcome := u.await(c, deadline)
	if outcome == "TIMEOUT" && time.Since(c.created) > stackTimeout/2 {
		u.checkNamed(c)
	}
	if old != nil {
		u.background.Go(func() { u.cleanUp(old, s) })
	}

	return outcome == "COMPLETE"
}

// cleanUp deletes a resource that has been replaced. The next update need not wait for that.
func (u *user) cleanUp(old *row, s step) {
	if s.deletesOld {
		var c *config
		u.with(func() { c = u.start(old, "DELETE", s.delete, true) })
		u.await(c, time.Now().Add(10*time.Minute))
	}

	u.with(func() { u.remove(old) })
}

// update takes the steps, and reports whether all are complete.
func (u *user) update(steps []step, isDelete, byOurSignal bool, patience time.Duration) bool {
	if u.isChain {
		for i, s := range steps {
			if !u.act(s, isDelete, byOurSignal || i > 0, time.Now().Add(patience)) {
				return false
			}
		}

		return true
	}

	var all sync.WaitGroup
	isComplete := make([]bool, len(steps))
	for i, s := range steps {
		all.Go(func() { isComplete[i] = u.act(s, isDelete, byOurSignal, time.Now().Add(patience)) })
	}
	all.Wait()

	return !slices.Contains(isComplete, false)
}

// addFault has something go wrong soon.
func (u *user) addFault() {
	after := u.upTo(pick(u.random, 3*time.Second, 30*time.Second, faultTime/2))
	lasts := u.upTo(pick(u.random, 5*time.Second, faultTime/2))
	count := 1 + u.random.IntN(8)

	once := func(name string, change func()) func() {
		return func() {
			u.with(func() {
				u.note("fault: %s", name)
				change()
			})
		}
	}
	during := func(name string, flags ...*bool) func() {
		set := func(value bool) {
			u.lastFault = time.Now()
			for _, flag := range flags {
				*flag = value
			}
		}

		return func() {
			once(name, func() { set(true) })()
			time.Sleep(lasts)
			once(name+" no more", func() { set(false) })()
		}
	}

	fault := pick(u.random,
		during("the network is down", &u.pollsFail, &u.signalsFail),
		during("polls fail", &u.pollsFail),
		during("signals fail", &u.signalsFail),
		during("the disk is full", &u.isFull),
		once("replies are lost", func() { u.losesReplies = 1 + count/5 }),
		once("a reply is lost", func() { u.losesReplies = 1 }),
		once("lists lag", func() { u.lag = lasts / 5 }),
		once("the agent is killed", func() { u.kill("agent") }),
		once("deploy is killed", func() { u.kill("deploy") }),
		once("a writer is killed", func() { u.writesToLive = count }),
		once("the markers are lost", func() { u.loseMarkers() }),
		func() { u.restart(count%2 == 0, func() {}) },
	)

	u.background.Go(func() {
		retry.Sleep(u.t.Context(), after)
		fault()
	})
}

func (u *user) play() {
	for round := range 2 + u.random.IntN(3) {
		kind := pick(u.random, "update", "update", "update", "cancel", "rebuild", "delete")
		if round == 0 && kind != "cancel" {
			kind = "create"
		}
		u.with(func() { u.note("user: %s", kind) })

		for range pick(u.random, 0, 1, 1, 2) {
			u.addFault()
		}

		steps, rollback := u.steps(kind != "update"), u.steps(true)
		patience := stackTimeout
		switch kind {
		case "cancel":
			patience = 30*time.Second + u.upTo(time.Minute)
		case "rebuild":
			u.restart(false, func() {
				u.checkRuns()
				u.newDisk()
			})
		case "delete":
			slices.Reverse(steps)
			u.with(func() {
				steps = slices.DeleteFunc(steps, func(s step) bool { return u.newestRow(s.resource) == nil })
			})
		}

		rollsBack := u.random.IntN(2) == 0
		if !u.update(steps, kind == "delete", false, patience) && rollsBack && kind != "delete" {
			u.with(func() { u.note("user: rollback") })
			u.update(rollback, false, kind != "cancel", stackTimeout)
		}
		if kind == "delete" {
			break
		}

		// Heat dates a config in whole seconds.
		time.Sleep(time.Second + u.upTo(pick(u.random, time.Second, time.Minute, 10*time.Minute)))
	}

	u.background.Wait()
}

func TestHeatsVerdictIsTheTrueOne(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))

			simulate(t, pick(random, "heat", "request", "zaqar"), func(g *guest) {
				u := &user{guest: g, random: random, isChain: random.IntN(3) > 0, transport: map[string]string{}}
				for _, i := range random.Perm(1 + random.IntN(4)) {
					name := string(rune('a' + i))
					u.resources = append(u.resources, name)
					u.transport[name] = pick(random, byCFN, byHeat, bySwift, byZaqar)
				}

				u.play()
			})
		})
	}
}
