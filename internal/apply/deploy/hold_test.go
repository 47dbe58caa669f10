package deploy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func (r *rig) startCloudInit() { testkit.Write(r.t, string(r.CloudInit)+"/status.json", "{}") }

func TestAMissingHookIsAwaitedWhileCloudInitRuns(t *testing.T) {
	r := newRig(t)
	late := item("a", "", `"group": "late"`)
	never := item("b", "", `"group": "never"`)

	r.startCloudInit()
	recall := r.run(2, 0, late, never).Recall
	testkit.Equal(
		t,
		"recall",
		fmt.Sprint(recall.Retry, recall.Until),
		fmt.Sprint(true, []string{r.CloudInit.ResultFile()}),
	)

	testkit.Write(t, r.dir+"/hooks/late", "#!/bin/sh\n")
	r.run(1, 1, late, never)

	testkit.Write(t, r.CloudInit.ResultFile(), "{}")
	r.run(0, 2, late, never)
	testkit.Equal(t, "statuses", r.statuses(), "0 127")
}

func TestTheServiceHoldsDeploymentsForCloudInit(t *testing.T) {
	for name, release := range map[string]func(*rig){
		"it ends":         func(r *rig) { testkit.Write(t, r.CloudInit.ResultFile(), "{}") },
		"it waits for us": func(r *rig) { testkit.Write(t, r.CloudInit.WaitingFile(), "") },
		"it never ends":   func(r *rig) { r.elapsed += 10 * time.Minute },
		"a one-shot run":  func(r *rig) { r.Service = false },
		"no wait is set":  func(r *rig) { r.CloudInitWait = 0 },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Service = true
			r.startCloudInit()
			a := item("a", counted)

			r.run(1, 0, a)
			r.elapsed += 20 * time.Minute
			recall := r.run(1, 0, a).Recall
			testkit.Contains(t, recall.Reason, "cloud-init")
			testkit.Equal(t, "time left", recall.Within.Round(time.Second), 10*time.Minute)
			testkit.Equal(t, "files", fmt.Sprint(recall.Until),
				fmt.Sprint([]string{r.CloudInit.ResultFile(), r.CloudInit.WaitingFile()}))
			testkit.Lacks(t, r.logged.String(), "level=WARN")

			release(r)
			r.run(0, 1, a)
			gaveUp := strings.Contains(r.logged.String(), "waits no longer")
			testkit.Equal(t, "a warning", gaveUp, name == "it never ends")
		})
	}
}

func TestEachBootWaitsForCloudInitAfresh(t *testing.T) {
	r := newRig(t)
	r.Service = true
	r.startCloudInit()
	r.run(1, 0, item("a", counted))

	kept, err := readLedger(r.Dir)
	testkit.Check(t, err)
	kept.HeldSince.Boot = "earlier"
	testkit.Check(t, kept.write(r.Dir))

	r.elapsed += time.Hour
	r.run(1, 0, item("a", counted))
}

func TestARecallSatisfiesEveryWait(t *testing.T) {
	var recall cache.Recall
	for i, w := range []*wait{
		{within: time.Hour, until: []string{"a"}},
		{retry: true},
		{within: time.Minute, until: []string{"a", "b"}},
		{within: 2 * time.Minute},
		{},
	} {
		recall = addTo(recall, w, fmt.Sprint("reason ", i))
	}

	testkit.Equal(t, "recall", fmt.Sprint(recall), "{reason 0 true 1m0s [a b]}")
}
