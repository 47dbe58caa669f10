package cfnhup

import (
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// age makes the last try of the first hook's action that much older.
func (r *rig) age(by time.Duration) {
	p := &pass{Watcher: r.Watcher, checkpoints: map[string]checkpoint{}}
	path := p.checkpointDir() + "/" + checkpointName(r.Config.Hooks[0])

	known, err := textfile.ReadJSON[checkpoint](path, maxStateSize)
	testkit.Check(r.t, err)
	known.Tries.Last.Wall = known.Tries.Last.Wall.Add(-by)
	known.Tries.Last.Uptime -= by
	testkit.Check(r.t, p.saveCheckpoint(r.Config.Hooks[0], known))
}

func TestAnActionThatKeepsFailingIsTriedLessOften(t *testing.T) {
	r := newRig(t)
	r.hook("h", "post.update", "R.Metadata.v", "exit 1")

	r.expectFailure(`{"v": 1}`, "h >1")
	r.expectFailure(`{"v": 1}`, "h >1")
	testkit.Contains(t, r.expectFailure(`{"v": 1}`, ""), "has failed 2 times, and is not tried again for")

	r.age(2 * time.Minute)
	r.expectFailure(`{"v": 1}`, "h >1")
	r.age(2 * time.Minute)
	r.expectFailure(`{"v": 1}`, "")

	// A new value is tried at once, and so is a new action.
	r.expectFailure(`{"v": 2}`, "h >2")
	r.expectFailure(`{"v": 2}`, "h >2")
	r.Config.Hooks = nil
	r.hook("h", "post.update", "R.Metadata.v", "")
	r.expect(`{"v": 2}`, "h >2")
}

func TestThePausesStopGrowingAtAnHour(t *testing.T) {
	for count, want := range map[int]time.Duration{1: 0, 2: 2, 3: 4, 6: 32, 7: 60, 1000: 60} {
		wait := tries{Count: count, Last: process.Now()}.wait()

		testkit.Equal(t, "the pause", wait.Round(time.Minute), want*time.Minute)
	}
}

func TestTheMarksOfAnEarlierReleaseAreKept(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"done", "behind", "cut"} {
		r.hook(name, "post.update", "R.Metadata.v", "")
	}
	r.cache("R", `{"v": 2}`)
	testkit.Write(t, r.dir+"/cache/cfn-hup.json", `{"format": 1, "hooks": {
		"done":   {"stack": "stack", "path": "Resources.R.Metadata.v", "value": "2"},
		"behind": {"stack": "stack", "path": "Resources.R.Metadata.v", "value": "1"},
		"cut":    {"stack": "stack", "path": "Resources.R.Metadata.v", "value": "2", "unfinished": true}}}`)

	r.expect(`{"v": 2}`, "behind 1>2; cut 2>2")
	r.expect(`{"v": 2}`, "")
}

func TestAnotherServersServicesAreNotStarted(t *testing.T) {
	r := newRig(t)
	r.hook("h", "post.update", "R.Metadata.v", "")
	r.cache("", `{}`)
	testkit.Check(t, r.Store.SetOwn("Web"))
	testkit.Write(t, r.dir+"/bin/systemctl", "#!/bin/sh\necho $* >> $HOME/ran; exit 3")

	r.expect(`{"AWS::CloudFormation::Init": {"config": {"services": {"systemd":
		{"db": {"ensureRunning": true}}}}}}`, "")
}
