//go:build packages

package packages

import (
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// holdLock takes a lock as apt and dpkg do. Closing the file releases it.
func holdLock(t *testing.T, path string) *os.File {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o640)
	testkit.Check(t, err)
	t.Cleanup(func() { file.Close() })
	testkit.Check(t, syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))

	return file
}

func TestCFNInitWaitsForEachLockOfTheRealApt(t *testing.T) {
	t.Parallel()

	root := harness.Debian(t)
	testkit.Tool(t, "cp", harness.Binary(t), root+"/usr/bin/cfn-init")
	repository := testkit.Serve(t, http.FileServer(http.Dir(testkit.Repo(t, ".tools/repository"))), nil)
	testkit.Write(t, root+"/etc/apt/sources.list", "deb [trusted=yes] "+repository+" ./\n")
	testkit.Write(t, root+"/block",
		`{"AWS::CloudFormation::Init": {"config": {"packages": {"apt": ["libmnl0", "awk"]}}}}`)
	harness.Chroot(t, root, "rm -r /var/lib/apt/lists/*; ! dpkg -s libmnl0")

	// apt takes them in this order: to install, to update its empty lists, and to download.
	paths := []string{"/var/lib/dpkg/lock-frontend", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"}
	locks := map[string]*os.File{}
	for _, path := range paths {
		locks[path] = holdLock(t, root+path)
	}

	gaveUp := harness.Chroot(
		t,
		root,
		"cfn-init --metadata-file /block --cfntools-lock-timeout 0.1 2>&1 || echo status $?",
	)
	testkit.Contains(t, gaveUp, "another program holds the package manager's lock after 100ms", "\nstatus 1")

	run := guest.Launch(t, exec.Command("chroot", root, "env", "-i", "cfn-init", "--metadata-file", "/block"))
	for _, path := range paths {
		run.Await("Could not get lock " + path)
		testkit.Check(t, locks[path].Close())
	}

	result := run.Wait()
	testkit.Equal(t, "the exit code after\n"+result.Stderr, result.Code, 0)
	testkit.Contains(t, harness.Chroot(t, root, "dpkg -s libmnl0"), "install ok installed")
}

func TestCFNInitDoesWhatItsCasesSay(t *testing.T) {
	t.Parallel()

	root := harness.NewOverlay(t).WithOurTools()
	testkit.Write(t, root.Changes+"/usr/bin/systemctl",
		"#!/bin/sh\n[ $1 = is-active ] || echo $1 $3 >> /srv/systemctl\n")
	root.Run("rm -rf /srv /etc/apt/sources.list /etc/apt/sources.list.d /var/lib/apt/lists/*; mkdir /srv")
	apply := func(name string, want int) string {
		t.Helper()
		testkit.Write(t, root.Changes+"/case.json", testkit.Case(t, "cfn-init/"+name))
		out, code := root.Try("mkdir -p /run/systemd/system; cfn-init --metadata-file /case.json")
		testkit.Equal(t, "the exit code after\n"+out, code, want)

		return out
	}

	apply("failed-package.json", 1)
	testkit.Equal(t, "the later file", root.Run("cat /srv/after"), "x")

	apply("as-aws-does.json", 0)
	testkit.Equal(t, "the results", root.Run("id -Gn daemon; cat /srv/site.ini"), "daemon media\nport=8080\n")
	testkit.Lacks(t, apply("as-aws-does.json", 0), "the user", "the file")

	apply("owed-restart.json", 1)
	apply("owed-restart.json", 0)
	testkit.Equal(t, "systemctl's changes", root.Run("cat /srv/systemctl"), "restart site.service\n")
}
