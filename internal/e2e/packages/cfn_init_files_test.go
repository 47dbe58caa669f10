//go:build packages

package packages

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// Templates write passwords to /tmp, where any user can get there first.
func TestCFNInitInAFolderThatAnyoneCanWriteTo(t *testing.T) {
	t.Parallel()

	root := harness.Debian(t)
	testkit.Tool(t, "cp", harness.Binary(t), root+"/usr/bin/cfn-init")
	harness.Chroot(
		t,
		root,
		`cd /tmp; echo safe > /etc/victim; ln -s /etc/victim link; ln -s /etc folder; ln -s real ours
		touch file; chmod 666 file; chown -h nobody link folder file`,
	)

	write := func(path string) string {
		files := `{"` + path + `": {"content": "x"}}`
		testkit.Write(t, root+"/block", `{"AWS::CloudFormation::Init": {"config": {"files": `+files+`}}}`)

		return harness.Chroot(t, root, "umask 022; cfn-init --metadata-file /block 2>&1 || echo status $?")
	}

	for _, path := range []string{"/tmp/link", "/tmp/folder/victim"} {
		testkit.Contains(t, write(path), "another user's link", "status 1")
	}
	testkit.Contains(t, write("/tmp/ours")+write("/tmp/file"), "write the file")
	testkit.Lacks(t, write("/tmp/ours")+write("/tmp/file"), "write the file", "status")

	state := harness.Chroot(t, root, "cat /etc/victim; stat -c '%U %a %s' /tmp/file /tmp/real")
	testkit.Equal(t, "files", state, "safe\nroot 644 1\nroot 644 1\n")
}
