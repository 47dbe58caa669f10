//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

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

	root := debian(t)
	testkit.Tool(t, "cp", binary(t), root+"/usr/bin/cfn-init")
	repository := testkit.Serve(t, http.FileServer(http.Dir(testkit.Repo(t, ".tools/repository"))), nil)
	testkit.Write(t, root+"/etc/apt/sources.list", "deb [trusted=yes] "+repository+" ./\n")
	testkit.Write(t, root+"/block",
		`{"AWS::CloudFormation::Init": {"config": {"packages": {"apt": ["libmnl0", "awk"]}}}}`)
	chroot(t, root, "rm -r /var/lib/apt/lists/*; ! dpkg -s libmnl0")

	// apt takes them in this order: to install, to update its empty lists, and to download.
	paths := []string{"/var/lib/dpkg/lock-frontend", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"}
	locks := map[string]*os.File{}
	for _, path := range paths {
		locks[path] = holdLock(t, root+path)
	}

	gaveUp := chroot(t, root, "cfn-init --metadata-file /block --cfntools-lock-timeout 0.1 2>&1 || echo status $?")
	testkit.Contains(t, gaveUp, "another program holds the package manager's lock after 100ms", "\nstatus 1")

	run := guest.Launch(t, exec.Command("chroot", root, "env", "-i", "cfn-init", "--metadata-file", "/block"))
	for _, path := range paths {
		run.Await("Could not get lock " + path)
		testkit.Check(t, locks[path].Close())
	}

	result := run.Wait()
	testkit.Equal(t, "the exit code after\n"+result.Stderr, result.Code, 0)
	testkit.Contains(t, chroot(t, root, "dpkg -s libmnl0"), "install ok installed")
}

func TestCFNInitDoesWhatItsCasesSay(t *testing.T) {
	t.Parallel()

	root := newOverlay(t).withOurTools()
	testkit.Write(t, root.changes+"/usr/bin/systemctl",
		"#!/bin/sh\n[ $1 = is-active ] || echo $1 $3 >> /srv/systemctl\n")
	root.run("rm -rf /srv /etc/apt/sources.list /etc/apt/sources.list.d /var/lib/apt/lists/*; mkdir /srv")
	apply := func(name string, want int) string {
		t.Helper()
		testkit.Write(t, root.changes+"/case.json", testkit.Case(t, "cfn-init/"+name))
		out, code := root.try("mkdir -p /run/systemd/system; cfn-init --metadata-file /case.json")
		testkit.Equal(t, "the exit code after\n"+out, code, want)

		return out
	}

	apply("failed-package.json", 1)
	testkit.Equal(t, "the later file", root.run("cat /srv/after"), "x")

	apply("as-aws-does.json", 0)
	testkit.Equal(t, "the results", root.run("id -Gn daemon; cat /srv/site.ini"), "daemon media\nport=8080\n")
	testkit.Lacks(t, apply("as-aws-does.json", 0), "the user", "the file")

	apply("owed-restart.json", 1)
	apply("owed-restart.json", 0)
	testkit.Equal(t, "systemctl's changes", root.run("cat /srv/systemctl"), "restart site.service\n")
}

// units is a block for the real systemd. Its one-shot unit calls cfn-init, and its other unit notes VERSION.
const units = `{"AWS::CloudFormation::Init": {"configSets": {"default": ["outer"], "inner": ["inner"]},
	"inner": {"files": {"/srv/inner": {"content": "inner VERSION\n"}}},
	"outer": {
		"files": {
			"/etc/systemd/system/once.service": {"content":
				"[Service]\nType=oneshot\nExecStart=cfn-init --metadata-file /units.json -c inner\n"},
			"/etc/systemd/system/site.service": {"content":
				"[Service]\nExecStartPre=sh -c 'echo site VERSION >> /srv/site'\nExecStart=sleep 1000\n"}},
		"services": {"systemd": {
			"once": {"ensureRunning": true},
			"site": {"ensureRunning": true, "files": ["/etc/systemd/system/site.service"]},
			"none": {"ensureRunning": false, "enabled": false}}}}}}`

func TestAFailedPackageFailsTheStack(t *testing.T) {
	t.Parallel()

	w := createWebStack(t, "hello")
	m, root := w.bootWithRepository(t, t.TempDir())

	testkit.Contains(t, w.await("CREATE_FAILED"), "steps failed, and the first was: cannot install nginx")
	testkit.Equal(t, "a later file", testkit.Read(t, root+"/var/www/html/index.html"), "hello")

	t.Run("and the same systemd takes new units", func(t *testing.T) {
		for _, version := range []string{"1", "2"} {
			testkit.Write(t, root+"/units.json", strings.ReplaceAll(units, "VERSION", version))
			m.run("timeout 30 cfn-init --metadata-file /units.json")
		}

		testkit.Equal(t, "what ran", m.run("cat /srv/site /srv/inner"), "site 1\nsite 2\ninner 2")
	})
}
