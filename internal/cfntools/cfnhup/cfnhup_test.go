package cfnhup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnmeta"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A rig is a Watcher in a scratch folder, which is its actions' HOME.
type rig struct {
	Watcher
	t   *testing.T
	dir string
	log *testkit.Buffer
	// metadata is Heat's, by resource. Heat is down for any other.
	metadata map[string]string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir(), metadata: map[string]string{}}
	r.Log, r.log = testkit.Log()
	r.Config.Stack = "stack"
	r.Store = cfnmeta.Store{DataDir: r.dir, CacheDir: r.dir + "/cache", MaxSize: 1 << 20}
	r.Machine = cfninit.Machine{Env: process.Env{"PATH=" + r.dir + "/bin", "HOME=" + r.dir}, Log: r.Log}
	r.Configs = func(string) []string { return []string{"config"} }
	r.Fetch = func(_ context.Context, resource string) (jsondoc.Value, error) {
		if r.metadata[resource] == "" {
			return jsondoc.Value{}, errors.New("down")
		}

		return testkit.JSON(t, r.metadata[resource]), nil
	}

	return r
}

// hook adds one that notes its name and its variables, and then runs more.
func (r *rig) hook(name, triggers, path, more string) {
	me, err := user.Current()
	testkit.Check(r.t, err)

	action := fmt.Sprintf(`cd; echo "%s ${CFN_OLD_METADATA-unset}>${CFN_NEW_METADATA-unset}" >> ran; %s`, name, more)
	hook := Hook{Name: name, Triggers: triggers, Path: "Resources." + path, RunAs: me.Username, Action: action}
	r.Config.Hooks = append(r.Config.Hooks, hook)
}

// ran returns what has been noted since it was last called.
func (r *rig) ran() string {
	data, _ := os.ReadFile(r.dir + "/ran")
	os.Remove(r.dir + "/ran")

	return strings.ReplaceAll(strings.TrimSpace(string(data)), "\n", "; ")
}

// expect makes a pass with metadata as that of the resource R.
func (r *rig) expect(metadata, want string) {
	r.t.Helper()
	r.metadata["R"] = metadata
	testkit.Check(r.t, r.Pass(r.t.Context()))
	testkit.Equal(r.t, "hooks that ran", r.ran(), want)
}

// expectFailure is expect for a pass that fails, and returns why.
func (r *rig) expectFailure(metadata, want string) string {
	r.t.Helper()
	r.metadata["R"] = metadata
	err := r.Pass(r.t.Context())
	testkit.Equal(r.t, "the pass fails", err != nil, true)
	testkit.Equal(r.t, "hooks that ran", r.ran(), want)

	return err.Error()
}

// cache does what cfn-init and cfn-get-metadata do.
func (r *rig) cache(resource, metadata string) {
	testkit.Check(r.t, r.Store.Save(resource, testkit.JSON(r.t, metadata)))
}

func TestAHookRunsOnlyForAChangeUnderItsPath(t *testing.T) {
	r := newRig(t)
	r.hook("a", "post.add, post.update", "R.Metadata.a", "")
	r.hook("b", "post.update", "R.Metadata.b", "")
	r.hook("other", "service.restarted", "R.Metadata", "")
	r.hook("never", "post.remove", "R.Metadata", "")
	r.cache("", `{"a": 1, "c": 1}`)

	r.expect(`{"c": 2, "a": 1.0}`, "")
	r.expect(`{"a": "x"}`, `a 1>"x"`)
	r.expect(`{"a": "x"}`, "")
	r.expect(`{"b": {"k": NaN}}`, `a "x">; b >{"k": NaN}`)
	testkit.Contains(t, r.log.String(), `never\" never runs`)
	testkit.Equal(t, "warnings of an empty path", strings.Count(r.log.String(), "nothing at its path"), 1)
}

func TestWithNoCopyAllIsAChange(t *testing.T) {
	r := newRig(t)
	r.hook("h", "post.update", "R.Metadata", "/bin/cat cache/last_metadata_R >> ran")

	r.expect(`{"a": 1}`, `h >{"a": 1}; {"a": 1}`)
	r.expect(`{"a": 1}`, "")
}

func TestAnotherReaderSwallowsNoChange(t *testing.T) {
	r := newRig(t)
	r.hook("r", "post.update", "R.Metadata.v", "")
	r.hook("s", "post.update", "S.Metadata.v", "")
	r.cache("R", `{"v": 1}`)
	r.cache("S", `{"v": 5}`)
	r.metadata["S"] = `{"v": 5}`
	r.expect(`{"v": 1}`, "")

	r.cache("R", `{"v": 2}`)

	r.expect(`{"v": 2}`, "r 1>2")
}

func TestAFailedActionIsTriedAgain(t *testing.T) {
	r := newRig(t)
	r.hook("bad", "post.update", "R.Metadata.v", `echo the cause $CFN_NEW_METADATA; test -e mended`)
	r.hook("good", "post.update", "R.Metadata.v", "")
	r.cache("R", `{"v": 1}`)

	r.expectFailure(`{"v": "hush"}`, `bad 1>"hush"; good 1>"hush"`)
	failure := r.expectFailure(`{"v": "hush"}`, `bad 1>"hush"`)
	testkit.Contains(t, failure, "failed with status 1: the cause")
	testkit.Lacks(t, failure+r.log.String(), "hush")

	// It may have got half way, so going back is a change too.
	testkit.Write(t, r.dir+"/mended", "")
	r.expect(`{"v": 1}`, `bad 1>1; good "hush">1`)
	r.expect(`{"v": 1}`, "")
}

func TestADamagedStateLosesNoChange(t *testing.T) {
	r := newRig(t)
	r.hook("h", "post.update", "R.Metadata.v", "")
	r.cache("R", `{"v": 1}`)
	testkit.Write(t, r.dir+"/cache/cfn-hup.json", "{")

	r.expect(`{"v": 1}`, "h 1>1")
	r.expect(`{"v": 1}`, "")
}

func TestAValueTooLargeForAVariable(t *testing.T) {
	large := `{"v": "` + strings.Repeat("x", 128<<10) + `"}`
	r := newRig(t)
	r.hook("h", "post.update", "R.Metadata.v", "")
	usesIt := r.Config.Hooks[0].Action

	testkit.Contains(t, r.expectFailure(large, ""), "CFN_NEW_METADATA would pass Linux's limit")

	r.Config.Hooks[0].Action = `cd; echo other >> ran`
	r.expect(large, "other")
	r.expect(large, "")
	testkit.Contains(t, r.log.String(), "CFN_NEW_METADATA is not set")

	r.Config.Hooks[0].Action = usesIt
	r.expect(`{"v": 1}`, "h unset>1")
}

func TestAnUnknownUserRunsNothing(t *testing.T) {
	r := newRig(t)
	r.hook("h", "post.update", "R.Metadata", "")
	r.Config.Hooks[0].RunAs = "cfn-none"

	testkit.Contains(t, r.expectFailure(`{}`, ""), "there is no user")
}

func TestStoppedServicesAreStarted(t *testing.T) {
	const metadata = `{"v": 1, "AWS::CloudFormation::Init": {"config": {"services": {"systemd": {
		"up": {"ensureRunning": "true"}, "down": {"ensureRunning": "true"}, "broken": {"ensureRunning": "true"},
		"off": {"ensureRunning": "false"}}}}}}`
	const want = "start down.service; h 1>1; start broken.service; h 1>1"
	r := newRig(t)
	r.hook("h", "service.restarted", "R.Metadata.v", "")
	testkit.Write(t, r.dir+"/bin/systemctl", `#!/bin/sh
		if [ $1 = is-active ]; then test $3 = up.service; else echo $1 $3 >> $HOME/ran; test $3 != broken.service; fi`)

	testkit.Contains(t, r.expectFailure(metadata, want), `cannot start the service "broken"`)

	const heatIsDown = ""
	testkit.Contains(t, r.expectFailure(heatIsDown, want), "down\n")
}

func TestABadNameDoesNotKeepOtherServicesDown(t *testing.T) {
	r := newRig(t)
	r.hook("h", "service.restarted", "R.Metadata.v", "")
	r.metadata["R"] = `{"v": 1, "AWS::CloudFormation::Init": {"config": {"services": {"systemd": {
		"-bad": {"ensureRunning": "true"}, "down": {"ensureRunning": "true"}}}}}}`
	testkit.Write(t, r.dir+"/bin/systemctl", "#!/bin/sh\ntest $1 = start")

	testkit.Contains(t, fmt.Sprint(r.Pass(t.Context())), "is not a name")
	testkit.Equal(t, "hooks that ran", r.ran(), "h 1>1")
}

func TestAnActionCannotLogAFileFromBeyondItsPath(t *testing.T) {
	r := newRig(t)
	r.hook("h", "post.update", "R.Metadata.v", "echo bad line: password=hush-hush; exit 1")

	failure := r.expectFailure(
		`{"v": 1, "AWS::CloudFormation::Init": {"c": {"files": {"f": {"content": "password=hush-hush"}}}}}`, "h >1")

	testkit.Contains(t, failure, "bad line")
	testkit.Lacks(t, failure+r.log.String(), "hush")
}

func TestOnePassAtATime(t *testing.T) {
	r := newRig(t)
	r.hook("h", "post.update", "R.Metadata.v", ": > began; until [ -e go ]; do /bin/sleep 0.05; done")
	r.metadata["R"] = `{"v": 1}`

	first := make(chan error)
	go func() { first <- r.Pass(t.Context()) }()
	testkit.Eventually(t, "the action", func() bool {
		_, err := os.Stat(r.dir + "/began")

		return err == nil
	})

	testkit.Check(t, r.Pass(t.Context()))
	testkit.Write(t, r.dir+"/go", "")
	testkit.Check(t, <-first)

	testkit.Equal(t, "hooks that ran", r.ran(), "h >1")
	testkit.Contains(t, r.log.String(), "another cfn-hup is still at work")
}
