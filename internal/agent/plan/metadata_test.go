package plan

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestBootDataSuppliesSettingsWhetherOrNotItIsNamed(t *testing.T) {
	// One that is named beats one that is not, and a later one an earlier.
	for collectors, want := range map[string]string{
		"cfn":              "2s 3s 4s",
		"heat_local local": "2s 3s 4s",
		"local heat_local": "1s 3s 4s",
		"heat_local":       "1s 3s 4s",
	} {
		r := newRig(t, "collectors = "+collectors)
		r.write("user-data", heatsim.UserData("", offering(`{"polling_interval": 1, "splay": 3}`)))
		r.write("local-data/a", offering(`{"polling_interval": 2}`))
		r.write("local-data/b", offering(`{"cfn": {"timeout": 4}}`))
		r.write("local-data/c", offering(`"no object"`))
		planner, plan := r.start(Collect)

		got := fmt.Sprint(plan.Interval, plan.Splay, planner.Config().CFN.Timeout.Duration())
		testkit.Equal(t, collectors, got, want)
	}
}

func TestOwnSettingsBeatHeatsWhichBeatTheBootData(t *testing.T) {
	r := newRig(t, "collectors = cfn\nsplay = 9")
	r.write("cfn-init-data", offering(`{"polling_interval": 1, "splay": 1}`))
	planner, _ := r.start(Collect)

	plan, _ := r.learn(planner, "cfn", `{"polling_interval": 2, "splay": 2}`)
	testkit.Equal(t, "settings", fmt.Sprint(plan.Interval, plan.Splay), "2s 9s")
}

func TestOnlyNewSettingsMakeANewPlan(t *testing.T) {
	r := newRig(t, "collectors = heat_local cfn")
	planner, _ := r.start(Collect)

	steps := []struct {
		why      string
		from     string
		object   string
		interval time.Duration // of the new plan, if there is one
	}{
		{why: "facts supply none", from: "ec2", object: `{"polling_interval": 1}`},
		{why: "Heat's first", from: "cfn", object: `{"polling_interval": 2}`, interval: 2 * time.Second},
		{why: "the same again", from: "cfn", object: `{"polling_interval": 2}`},
		{why: "the same by another way", from: "heat", object: `{"polling_interval": 2}`},
		{why: "others by that way", from: "heat", object: `{"polling_interval": 3}`, interval: 3 * time.Second},
		{why: "the first way is behind", from: "cfn", object: `{"polling_interval": 2}`},
		{why: "metadata without any", from: "heat", object: `null`},
		{why: "another server", from: "heat_local", object: `{"polling_interval": 4}`, interval: 4 * time.Second},
		{why: "its boot data again", from: "heat_local", object: `{"polling_interval": 4}`},
		{why: "news to that server", from: "cfn", object: `{"polling_interval": 2}`, interval: 2 * time.Second},
		{why: "the boot data is gone", from: "heat_local", object: `null`, interval: 30 * time.Second},
	}
	for _, step := range steps {
		plan, isNew := r.learn(planner, step.from, step.object)

		testkit.Equal(t, step.why+": a new plan", isNew, step.interval != 0)
		testkit.Equal(t, step.why+": interval", plan.Interval, step.interval)
	}
	testkit.Lacks(t, r.log.String(), "ERROR", "not in use")
}

func TestHeatsSettingsSurviveARestartOfTheSameServer(t *testing.T) {
	r := newRig(t, "collectors = cfn")
	r.write("cfn-init-data", offering(`{"polling_interval": 1}`))
	afterRestart := func() time.Duration {
		_, plan := r.start(Collect)

		return plan.Interval
	}

	for _, purpose := range []Purpose{Preview, Inspect, Assist} {
		planner, _ := r.start(purpose)
		r.learn(planner, "cfn", `{"polling_interval": 2}`)
	}
	testkit.Equal(t, "after those that only look", afterRestart(), time.Second)

	waiting, _ := r.start(Collect)
	planner, _ := r.start(Collect)
	r.learn(planner, "cfn", `{"polling_interval": 2}`)
	testkit.Equal(t, "the same server", afterRestart(), 2*time.Second)
	testkit.Equal(t, "an agent that waited", waiting.Refresh().Interval, 2*time.Second)

	r.configure("collectors = cfn\n[zaqar]\nqueue_id = another")
	testkit.Equal(t, "another transport", afterRestart(), time.Second)

	r.configure("collectors = cfn")
	r.write("cfn-init-data", offering(`{"polling_interval": 3}`))
	testkit.Equal(t, "other boot data", afterRestart(), 3*time.Second)
}

// The settings and the first hash are those of testdata/transcripts/format-1.txtar.
func TestSettingsThatTheFirstReleaseSavedAreFound(t *testing.T) {
	const (
		transports = "[cfn]\nmetadata_url = https://heat.test/v1/\nstack_name = demo\npath = server.Metadata\n" +
			"[heat]\nauth_url = https://id.test/v3\nstack_id = name/uuid\nresource_name = server\n" +
			"[zaqar]\nauth_url = https://id.test/v3\nproject_id = project\nqueue_id = q\n"
		identities = "https://heat.test/v1/ demo[server.Metadata]\nhttps://id.test/v3 name/uuid server\n\n" +
			"\nhttps://id.test/v3 project q\n\n"
		withoutBoot = "70b2ffe5f27e5012cea7067327acde3d3e04049c4f9a9142f491de51c8164ecb"
		boot        = `{"splay": 1}`
	)
	withBoot := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%x%s", testkit.JSON(t, boot).Digest(), identities)))

	tests := map[string]struct {
		collectors string
		boot       string
		server     string
		found      bool
	}{
		"no boot data":          {collectors: "cfn", boot: "null", server: withoutBoot, found: true},
		"it was not named":      {collectors: "cfn", boot: boot, server: withoutBoot, found: true},
		"it was named":          {collectors: "heat_local cfn", boot: boot, server: withBoot, found: true},
		"it is no longer named": {collectors: "cfn", boot: boot, server: withBoot, found: true},
		"it is new":             {collectors: "heat_local cfn", boot: boot, server: withoutBoot},
	}
	for name, test := range tests {
		r := newRig(t, "collectors = "+test.collectors+"\n"+transports)
		r.write("cfn-init-data", offering(test.boot))
		r.write("cache/.state/settings.json",
			`{"format":1,"server":"`+test.server+`","settings":{"polling_interval":7}}`)
		_, plan := r.start(Collect)

		testkit.Equal(t, name, plan.Interval == 7*time.Second, test.found)
	}
}

func TestSettingsThatCannotBeSavedAreStillUsed(t *testing.T) {
	r := newRig(t, "collectors = cfn")
	r.write("cfn-init-data", offering(`{"splay": 1}`))
	testkit.Check(t, os.MkdirAll(r.dir+"/cache/.state/settings.json/in-the-way", 0o700))

	r.start(Preview)
	testkit.Equal(t, "warnings of a preview", r.logged("are not in use"), 0)

	planner, _ := r.start(Collect)
	testkit.Equal(t, "warnings", r.logged("are not in use"), 1)

	plan, _ := r.learn(planner, "cfn", `{"polling_interval": 2}`)
	testkit.Equal(t, "interval", plan.Interval, 2*time.Second)
	testkit.Equal(t, "errors", r.logged("will not survive a restart"), 1)
}

func TestSavedDataIsTiedToTheBootMetadataExceptAQueues(t *testing.T) {
	r := newRig(t, "collectors = cfn zaqar")
	r.write("local-data/a", offering(`{"splay": 2}`))
	_, plan := r.start(Collect)
	testkit.Equal(t, "without boot metadata", specOf(t, plan, "cfn").Server, "")

	r.write("cfn-init-data", offering(`{"splay": 1}`))
	_, plan = r.start(Collect)
	digest := testkit.JSON(t, `{"splay": 1}`).Digest()
	testkit.Equal(t, "cfn", specOf(t, plan, "cfn").Server, fmt.Sprintf("%x", digest))
	testkit.Equal(t, "zaqar", specOf(t, plan, "zaqar").Server, "")
}

func TestAnEditThatComesWithTheUpgradeKeepsWhatTheFirstReleaseSaved(t *testing.T) {
	const (
		boot         = `{"cfn": {"stack_name": "demo"}}`
		noTransports = " []\n  \n\n\n  \n\n"
	)
	server := sha256.Sum256(fmt.Appendf(nil, "%x%s", testkit.JSON(t, boot).Digest(), noTransports))

	for stack, isFound := range map[string]bool{"demo": true, "another": false} {
		r := newRig(t, "[cfn]\nstack_name = "+stack)
		r.write("cfn-init-data", offering(boot))
		r.write("cache/.state/settings.json",
			fmt.Sprintf(`{"format":1,"server":"%x","settings":{"polling_interval":7}}`, server))
		_, plan := r.start(Collect)

		testkit.Equal(t, stack, plan.Interval == 7*time.Second, isFound)
	}
}
