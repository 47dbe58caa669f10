package listing

import (
	"os"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheTrackerFollowsWhatAnAgentSaves(t *testing.T) {
	withRig(t, "since the command began", func(r *rig) {
		tracker := NewTracker(r.opts)
		r.wantNewest(tracker, "cfn: given")

		r.saveList("cfn", "given", "new")
		r.wantNewest(tracker, "cfn: given new")

		first, _ := tracker.Newest()
		again, _ := tracker.Newest()
		testkit.Equal(r, "the slice is the same", &again.Deployments[0], &first.Deployments[0])

		r.saveList("cfn")
		r.wantNewest(tracker, "cfn:")
		testkit.Equal(r, "polls", r.polls, 0)
	})

	withRig(t, "before the Tracker was made", func(r *rig) {
		r.saveList("cfn", "new")

		r.wantNewest(NewTracker(r.opts), "cfn: new")
	})

	withRig(t, "under a one-shot run", func(r *rig) {
		r.opts.Handover.Service = false
		r.service = status.Stopped
		r.saveList("cfn", "new")

		r.wantNewest(NewTracker(r.opts), "cfn: new")
	})

	withRig(t, "called by hand beside a service", func(r *rig) {
		r.opts.Handover = nil
		r.saveList("cfn", "new")

		r.wantNewest(NewTracker(r.opts), "cfn: new")
	})

	withRig(t, "but not what an agent left long ago", func(r *rig) {
		r.opts.Handover = nil
		r.service = status.Stopped
		r.saveList("cfn", "old")

		r.wantNewest(NewTracker(r.opts), "cfn: given")
	})

	withRig(t, "nor saved data with no document", func(r *rig) {
		r.save("cfn")

		r.wantNewest(NewTracker(r.opts), "cfn: given")
	})
}

func TestASwitchOfTransport(t *testing.T) {
	withRig(t, "counts once the old one has gone and the new one has answered", func(r *rig) {
		cfn := r.sources[0]
		heat := &polledSource{Source: status.Source{Name: "heat", Transport: true}, began: time.Now()}
		silent := &polledSource{Source: status.Source{Name: "zaqar", Transport: true}}
		ec2 := &polledSource{Source: status.Source{Name: "ec2"}, began: time.Now()}
		for _, name := range []string{"heat", "zaqar", "ec2"} {
			r.saveList(name, "new")
		}
		tracker := NewTracker(r.opts)

		r.sources = []*polledSource{heat, cfn}
		r.wantNewest(tracker, "cfn: given")

		r.sources = []*polledSource{silent, ec2}
		r.wantNewest(tracker, "cfn: given")

		r.sources = []*polledSource{heat, silent, ec2}
		r.wantNewest(tracker, "heat: new")
	})
}

func TestAListInTheGuestsOwnFiles(t *testing.T) {
	withRig(t, "follows its own document and is never stale", func(r *rig) {
		r.give(r.opts.Cache.Path("site"))
		r.sources = append(r.sources, &polledSource{Source: status.Source{Name: "local"}})
		tracker := NewTracker(r.opts)
		other := document(r.T, "other", metadata("other"))

		r.save("cfn", document(r.T, "site", metadata("heat")))
		r.save("local", other)
		r.wantNewest(tracker, "site: given")

		r.save("local", document(r.T, "site", metadata("new")), other)
		r.wantNewest(tracker, "site: new")

		time.Sleep(time.Hour)
		r.wantStale(tracker, false)
	})
}

func TestAFileThatIsGivenByHand(t *testing.T) {
	withRig(t, "is read again when it changes", func(r *rig) {
		path := r.TempDir() + "/cfn.json"
		r.give(path)
		r.saveList("cfn", "the-agent's")
		tracker := NewTracker(r.opts)

		same, _ := tracker.Newest()
		testkit.Equal(r, "the slice is the same", &same.Deployments[0], &r.opts.Given.Deployments[0])

		testkit.Write(r, path, `{"deployments": [`)
		r.wantNewest(tracker, "cfn: given")

		testkit.Write(r, path, metadata("new"))
		r.wantNewest(tracker, "cfn: new")

		testkit.Check(r, os.Remove(path))
		r.wantNewest(tracker, "cfn: new")
	})

	withRig(t, "has changed if its time, its size or its inode has", func(r *rig) {
		path := r.TempDir() + "/cfn.json"
		r.give(path)
		tracker := NewTracker(r.opts)
		wantAt := func(modified int64, want string) {
			testkit.Check(r, os.Chtimes(path, time.Time{}, time.Unix(modified, 0)))
			r.wantNewest(tracker, want)
		}

		testkit.Check(r, os.WriteFile(path, []byte(metadata("other")), 0o600))
		wantAt(1, "cfn: other")

		testkit.Check(r, os.WriteFile(path, []byte(metadata("a")), 0o600))
		wantAt(1, "cfn: a")

		testkit.Write(r, path, metadata("b"))
		wantAt(1, "cfn: b")
	})

	withRig(t, "is vouched for by the caller, and not by the service", func(r *rig) {
		r.give(r.TempDir() + "/cfn.json")
		r.heard("cfn", time.Hour)
		tracker := NewTracker(r.opts)

		time.Sleep(10 * time.Second)
		r.sources[0].began = time.Now()

		r.wantStaleAfter(tracker, 50*time.Second)
	})
}

func TestWhenAListIsStale(t *testing.T) {
	withRig(t, "a minute after the agent heard it", func(r *rig) {
		r.opts.Interval = time.Second
		r.heard("cfn", 20*time.Second)

		r.wantStaleAfter(NewTracker(r.opts), 40*time.Second)
	})

	withRig(t, "or two long intervals", func(r *rig) {
		r.opts.Interval = 5 * time.Minute

		r.wantStaleAfter(NewTracker(r.opts), 10*time.Minute)
	})

	withRig(t, "a minute after the service's last poll began", func(r *rig) {
		tracker := NewTracker(r.opts)
		time.Sleep(time.Hour)
		r.sources[0].began = time.Now().Add(-15 * time.Second)

		r.wantStaleAfter(tracker, 45*time.Second)
	})

	withRig(t, "unless we know of a later one", func(r *rig) {
		r.sources[0].began = time.Now().Add(-time.Hour)

		r.wantStaleAfter(NewTracker(r.opts), time.Minute)
	})

	withRig(t, "at once if the agent has only saved data", func(r *rig) {
		r.opts.Handover.Transports = []cache.Transport{{Name: "cfn"}}

		r.wantStale(NewTracker(r.opts), true)
	})

	withRig(t, "or has heard only from another transport", func(r *rig) {
		r.heard("heat", 0)

		r.wantStale(NewTracker(r.opts), true)
	})
}
