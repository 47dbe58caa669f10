package results_test

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// The records of runs that were cut short in each way.
func (r *rig) killed() results.Record {
	gone := process.ID{PID: os.Getpid(), Start: "another", Boot: process.Boot()}

	return results.Record{State: results.Running, Process: gone}
}

func (r *rig) powerCut() results.Record {
	return results.Record{State: results.Running, Process: process.ID{PID: 1, Boot: "earlier"}, Started: r.Now()}
}

func (r *rig) rebooted() results.Record {
	left := r.powerCut()
	left.Orderly = true

	return left
}

func (r *rig) rebootedUnderTheFirstRelease() results.Record {
	return results.Record{State: results.Running, Process: process.ID{PID: 1, Boot: "earlier"}}
}

func (r *rig) stillRunning() results.Record {
	return results.Record{State: results.Running, Process: process.Of(os.Getpid())}
}

func TestARunThatWasCutShort(t *testing.T) {
	for name, c := range map[string]struct {
		left    func(*rig) results.Record
		option  string
		setting string

		pending int
		signals int
		runs    int
		state   string
	}{
		"killed":             {left: (*rig).killed, signals: 1, state: "signalled 1"},
		"killed, rerun":      {left: (*rig).killed, option: "rerun", signals: 1, runs: 1, state: "signalled 0"},
		"killed, wait":       {left: (*rig).killed, option: "wait", state: "abandoned "},
		"killed, a typo":     {left: (*rig).killed, option: "retry", signals: 1, state: "signalled 1"},
		"rebooted":           {left: (*rig).rebooted, state: "abandoned "},
		"rebooted, fail":     {left: (*rig).rebooted, option: "fail", signals: 1, state: "signalled 1"},
		"rebooted, rerun":    {left: (*rig).rebooted, option: "rerun", signals: 1, runs: 1, state: "signalled 0"},
		"an earlier release": {left: (*rig).rebootedUnderTheFirstRelease, state: "abandoned "},
		"power cut":          {left: (*rig).powerCut, pending: 1, state: "interrupted "},
		"power cut, wait":    {left: (*rig).powerCut, option: "wait", state: "abandoned "},
		"power cut, fail":    {left: (*rig).powerCut, option: "fail", signals: 1, state: "signalled 1"},
		"the guest's choice": {left: (*rig).powerCut, setting: "rerun", signals: 1, runs: 1, state: "signalled 0"},
		"the option wins": {
			left: (*rig).rebooted, option: "fail", setting: "rerun",
			signals: 1, state: "signalled 1",
		},
		"still running": {left: (*rig).stillRunning, option: "rerun", pending: 1, state: "running "},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.OnInterrupt = c.setting
			r.leave("a", c.left(r))
			a := item("a", counted, `"options": {"on_interrupt": "`+c.option+`"}`)

			for range 2 {
				r.run(c.pending, c.signals, a)
			}

			status := r.show(a)[0]
			testkit.Equal(t, "state", status.State+" "+status.StatusCode, c.state)
			testkit.Equal(t, "runs", r.ran(), c.runs)

			if status.State == results.Running {
				testkit.Contains(t, r.logged.String(), "still running")
			} else {
				testkit.Contains(t, r.logged.String(), "cut short")
			}
			if c.option == "retry" {
				testkit.Contains(t, r.logged.String(), "on_interrupt is not")
			} else {
				testkit.Lacks(t, r.logged.String(), "on_interrupt is not")
			}
		})
	}
}

func TestAfterAPowerCutAScriptHasTimeToSignal(t *testing.T) {
	a := item("a", counted)
	b := item("b", counted)

	silent := newRig(t)
	silent.leave("a", silent.powerCut())
	silent.run(1, 1, a, b)
	testkit.Problem(t, silent.show(a)[0].Problem, problem.DeploymentInterrupted, "10m0s")

	silent.elapsed += 9 * time.Minute
	silent.run(1, 1, a, b)

	silent.elapsed += time.Minute
	silent.run(0, 2, a, b)
	testkit.Contains(t, silent.sent[1].Result.Compact(), "power cut", "within 10m0s", `"deploy_status_code":1`)

	answering := newRig(t)
	answering.leave("a", answering.powerCut())
	answering.run(1, 0, a)
	testkit.Check(t, answering.notify(a))
	answering.elapsed += time.Hour
	answering.run(0, 1, a)
	testkit.Equal(t, "state", answering.states(a), results.Signalled)

	unwanted := newRig(t)
	unwanted.leave("a", unwanted.powerCut())
	unwanted.run(0, 0, item("a", counted, `"inputs": []`))
}

func TestARunThatWasCutShortAndReplacedIsLetBe(t *testing.T) {
	r := newRig(t)
	r.OnInterrupt = "rerun"
	r.leave("a", r.killed())

	r.run(0, 1, item("a", counted, forResource(1)), item("b", "exit 7", forResource(2)))
	testkit.Equal(t, "runs and statuses", fmt.Sprint(r.ran(), " ", r.statuses()), "0 7")
}

func TestAnAbandonedRunIsStuckForAnHour(t *testing.T) {
	r := newRig(t)
	list := []string{item("a", counted), item("earlier", counted), item("quiet", counted, `"inputs": []`)}
	r.leave("a", r.rebooted())
	r.run(0, 0, item("a", counted))
	r.leave("quiet", results.Record{State: results.Abandoned})
	r.leave("earlier", results.Record{State: results.Abandoned})
	testkit.Check(t, os.Chtimes(r.RecordFile("earlier"), time.Time{}, r.Now().Wall))

	for _, stuck := range []bool{true, false} {
		r.elapsed += 30 * time.Minute
		statuses := r.show(list...)

		for _, status := range statuses[:2] {
			testkit.Problem(t, status.Problem, problem.DeploymentAbandoned, "notify", "on_interrupt")
			testkit.Equal(t, "stuck", status.Stuck, stuck)
		}
		testkit.Equal(t, "the problem of one that wants no signal", statuses[2].Problem, nil)
	}
}

func TestARunThatOutlivesItsDeployStillTimesOut(t *testing.T) {
	r := newRig(t)
	orphan := exec.Command("sleep", "600")
	orphan.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testkit.Check(t, orphan.Start())
	ended := make(chan error, 1)
	go func() { ended <- orphan.Wait() }()
	defer func() { _ = orphan.Process.Kill() }()

	script := process.Of(orphan.Process.Pid)
	r.leave("a", results.Record{State: results.Running, Process: script, Started: r.Now(), Timeout: time.Minute})
	testkit.Write(t, r.LogFile("a", "stdout"), "so far")
	all := []string{item("first", counted), item("a", counted)}

	r.elapsed += 59 * time.Second
	r.run(2, 0, all...)
	testkit.Problem(t, r.show(all...)[1].Problem, problem.DeploymentRunning, "running for 59s")

	r.elapsed += time.Second
	r.run(0, 1, all[1])
	testkit.Contains(t, r.sent[0].Result.Compact(), "so far", "timed out after 1m0s", `"deploy_status_code":124`)
	testkit.Contains(t, fmt.Sprint(<-ended), "terminated")
}

func TestWhatNotifyAnsweredIsNotAwaited(t *testing.T) {
	r := newRig(t)
	r.leave("running", r.stillRunning())
	for _, id := range []string{"running", "pending"} {
		testkit.Write(t, r.NotifiedFile(id), "")
	}

	statuses := r.show(item("running", ""), item("pending", ""))
	testkit.Equal(t, "awaited", fmt.Sprint(statuses[0].Awaited, statuses[1].Awaited), "false false")
}
