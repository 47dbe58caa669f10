package harness

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/cfntools"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// An Overlay is a root that looks like this machine's. What is changed in it lands in a scratch folder.
type Overlay struct {
	t *testing.T
	// changes holds each file that has been written.
	Changes string
	dir     string
}

// NewOverlay returns an Overlay with no changes.
func NewOverlay(t *testing.T) Overlay {
	o := Overlay{t: t, dir: t.TempDir()}
	o.Changes = o.dir + "/changes"

	// The kernel refuses a folder for the changes that is itself part of the root.
	testkit.Check(t, syscall.Mount("none", o.dir, "tmpfs", 0, ""))
	t.Cleanup(func() { testkit.Check(t, syscall.Unmount(o.dir, syscall.MNT_DETACH)) })
	for _, name := range []string{"changes", "work", "root"} {
		testkit.Check(t, os.Mkdir(o.dir+"/"+name, 0o755))
	}

	return o
}

// WithOurTools installs the binary under heat-cfntools' names.
func (o Overlay) WithOurTools() Overlay {
	testkit.Tool(o.t, "install", "-D", Binary(o.t), o.Changes+"/usr/bin/os-collect-config")
	for _, name := range cfntools.Names() {
		testkit.Check(o.t, os.Symlink("os-collect-config", o.Changes+"/usr/bin/"+name))
	}

	return o
}

// WithPythonTools installs Debian's heat-cfntools.
func (o Overlay) WithPythonTools() Overlay {
	testkit.Tool(o.t, "dpkg-deb", "-x", testkit.Repo(o.t, ".tools/heat-cfntools.deb"), o.Changes)

	return o
}

// Try runs script in the root, and returns its output and exit code. The root has no /proc, an empty /run and a
// /dev of its own, so nothing in it can reach this machine's services.
func (o Overlay) Try(script string) (string, int) {
	const enter = `cd "$0"; mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work none root
		mount -t tmpfs none root/run; mount -t tmpfs none root/dev; cp -a /dev/null /dev/urandom root/dev
		exec env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root PYTHONDONTWRITEBYTECODE=1 \
			/usr/sbin/chroot root sh -ec "$1"`

	cmd := exec.Command("unshare", "--mount", "sh", "-ec", enter, o.dir, script)
	out, _ := cmd.CombinedOutput()

	return string(out), cmd.ProcessState.ExitCode()
}

// Run runs script in the root, wants it to succeed, and returns its output.
func (o Overlay) Run(script string) string {
	o.t.Helper()
	out, code := o.Try(script)
	if code != 0 {
		o.t.Fatalf("%s: exit code %d\n%s", script, code, out)
	}

	return out
}

// Give makes block the Init block of the boot metadata.
func (o Overlay) Give(block string) {
	testkit.Check(o.t, os.RemoveAll(o.Changes+"/var/cache/heat-cfntools"))
	testkit.Write(o.t, o.Changes+"/var/lib/heat-cfntools/cfn-init-data", `{"AWS::CloudFormation::Init": `+block+`}`)
}
