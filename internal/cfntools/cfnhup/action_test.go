package cfnhup

import (
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAnotherUsersActionGetsNoMetadata(t *testing.T) {
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("only root can run an action as another user")
	}

	r := newRig(t)
	r.Machine.Env = r.Machine.Env.With("OS_CFN__SECRET_ACCESS_KEY", "key")
	r.hook("h", "post.update", "R.Metadata", "")
	r.Config.Hooks[0].RunAs = "nobody"
	r.Config.Hooks[0].Action = `echo $USER $(/usr/bin/env | /bin/grep -c ^CFN_) ${OS_CFN__SECRET_ACCESS_KEY-no}; false`

	// The action fails, so that its output is reported.
	testkit.Contains(t, r.expectFailure(`{"password": "hunter2"}`, ""), "nobody 0 no")
}

func TestAnotherUsersActionThatNeedsTheMetadataFails(t *testing.T) {
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("only root can run an action as another user")
	}

	r := newRig(t)
	r.hook("h", "post.update", "R.Metadata", "")
	r.Config.Hooks[0].RunAs = "nobody"

	testkit.Contains(t, r.expectFailure("{}", ""), "only root's actions get the metadata")
}
