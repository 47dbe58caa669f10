package machine_test

import (
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestCloudInitRunsFromItsStatusToItsResult(t *testing.T) {
	dir := t.TempDir()
	cloudInit := machine.CloudInit(dir)
	testkit.Equal(t, "before", cloudInit.Running(), false)

	testkit.Write(t, dir+"/status.json", "{}")
	testkit.Equal(t, "during", cloudInit.Running(), true)

	// cloud-init leaves a link, whose other end need not be there.
	testkit.Check(t, os.Symlink("elsewhere", dir+"/result.json"))
	testkit.Equal(t, "after", cloudInit.Running(), false)
}

func TestCloudInitWaitsWhileItIsMarked(t *testing.T) {
	dir := t.TempDir()
	cloudInit := machine.CloudInit(dir)

	unmark, err := cloudInit.MarkWaiting()
	testkit.Check(t, err)
	testkit.Equal(t, "marked", cloudInit.Waiting(), true)

	unmark()
	testkit.Equal(t, "unmarked", cloudInit.Waiting(), false)

	_, err = machine.CloudInit(dir + "/absent").MarkWaiting()
	testkit.Equal(t, "fails without the folder", os.IsNotExist(err), true)
}

// Records of deployments hold the identity, so its form must not change.
func TestIdentityIsOfTheFilesThatSayAnything(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Write(t, "a", "a\n")
	testkit.Write(t, "b", " b")
	testkit.Write(t, "blank", "\n")

	testkit.Equal(t, "none", machine.Identity([]string{"absent", "blank"}), "")
	testkit.Equal(t, "one", machine.Identity([]string{"absent", "a", "blank"}), "ca978112ca1b")
	testkit.Equal(t, "two", machine.Identity([]string{"a", "b"}), "7e18f737311b")
}

func TestSSHIsALoginSession(t *testing.T) {
	variables := map[string]string{"SSH_CONNECTION": "192.0.2.1 1 192.0.2.2 22"}

	testkit.Equal(t, "session", machine.InLoginSession(func(name string) string { return variables[name] }), true)
}

func TestAScheduledShutdownCountsWhenItIsNear(t *testing.T) {
	tests := map[string]struct {
		in   time.Duration
		mode string
		due  bool
	}{
		"in ten minutes":  {in: 10 * time.Minute, mode: "reboot", due: true},
		"a little later":  {in: 10*time.Minute + time.Microsecond, mode: "reboot"},
		"just overdue":    {in: -time.Minute, mode: "poweroff", due: true},
		"long forgotten":  {in: -time.Hour, mode: "poweroff"},
		"only to warn of": {in: time.Minute, mode: "dry-reboot"},
	}
	for name, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			at := time.Now().Add(test.in).UnixMicro()
			testkit.Write(t, dir+"/shutdown/scheduled", fmt.Sprintf("USEC=%d\nWARN_WALL=1\nMODE=%s\n", at, test.mode))

			said := machine.Systemd(dir).Stopping(t.Context())
			testkit.Equal(t, name, said == "a shutdown is due within minutes", test.due)
		})
	}
}

func TestSystemdIsAskedWhetherItIsStopping(t *testing.T) {
	const stopping = "the system is stopping"
	const question = "get-property org.freedesktop.login1 /org/freedesktop/login1 " +
		"org.freedesktop.login1.Manager PreparingForShutdown"

	bin := t.TempDir()
	t.Setenv("PATH", bin)
	// The real systemctl also fails for every state but "running".
	testkit.Write(t, bin+"/systemctl", "#!/bin/sh\n[ \"$*\" = is-system-running ] && echo $STATE; exit 1")
	testkit.Write(t, bin+"/busctl", "#!/bin/sh\n[ \"$*\" = '"+question+"' ] && echo b $PREPARING")

	tests := map[string]struct {
		files     []string
		state     string
		preparing bool
		want      string
	}{
		"no systemd":         {files: []string{"inhibit/1"}, state: "stopping", preparing: true},
		"running":            {files: []string{"system/unit"}, state: "running"},
		"stopping":           {files: []string{"system/unit"}, state: "stopping", want: stopping},
		"a damaged schedule": {files: []string{"system/unit", "shutdown/scheduled"}, state: "degraded"},
		"nothing can delay":  {files: []string{"system/unit"}, state: "running", preparing: true},
		"nothing to delay":   {files: []string{"system/unit", "inhibit/1"}, state: "running"},
		"delayed": {
			files:     []string{"system/unit", "inhibit/1"},
			state:     "running",
			preparing: true,
			want:      stopping,
		},
	}
	for name, test := range tests {
		dir := t.TempDir()
		for _, file := range test.files {
			testkit.Write(t, dir+"/"+file, "")
		}
		t.Setenv("STATE", test.state)
		t.Setenv("PREPARING", fmt.Sprint(test.preparing))

		testkit.Equal(t, name, machine.Systemd(dir).Stopping(t.Context()), test.want)
	}
}

func TestWhichProcessIsCloudInitsLastStage(t *testing.T) {
	for name, c := range map[string]struct {
		comm, line, namespace string
		want                  bool
	}{
		"the last stage":  {comm: "cloud-init", line: "modules\x00--mode=final", namespace: "ours", want: true},
		"all stages":      {comm: "cloud-init", line: "--all-stages", namespace: "ours", want: true},
		"status --wait":   {comm: "cloud-init", line: "status\x00--wait", namespace: "ours"},
		"a container's":   {comm: "cloud-init", line: "--all-stages", namespace: "theirs"},
		"another program": {comm: "vi", line: "cloud-final.service", namespace: "ours"},
	} {
		proc := t.TempDir()
		testkit.Write(t, proc+"/7/comm", c.comm+"\n")
		testkit.Write(t, proc+"/7/cmdline", c.line)
		for dir, namespace := range map[string]string{"/self/ns": "ours", "/7/ns": c.namespace} {
			testkit.Check(t, os.MkdirAll(proc+dir, 0o700))
			testkit.Check(t, os.Symlink(namespace, proc+dir+"/pid"))
		}

		testkit.Equal(t, name, machine.HasCloudInitProcess(proc), c.want)
	}
}

func TestWhenSystemdSaysThatCloudInitHasDied(t *testing.T) {
	const loaded = "LoadState=loaded "

	for name, c := range map[string]struct {
		main, final string
		want        bool
	}{
		"it is at work":       {final: loaded + "ActiveState=activating Job=7"},
		"it has yet to start": {final: loaded + "ActiveState=inactive Job=7"},
		"it has failed":       {final: loaded + "ActiveState=failed Job=", want: true},
		"its job is gone":     {final: loaded + "ActiveState=inactive Job=", want: true},
		"its one process has": {main: "ActiveState=failed", final: loaded + "ActiveState=activating Job=7", want: true},
		"there is no unit":    {final: "LoadState=not-found ActiveState=inactive Job="},
		"there is no answer":  {},
	} {
		dir := t.TempDir()
		testkit.Write(t, dir+"/system/unit", "")
		testkit.Write(t, dir+"/systemctl", "#!/bin/sh\ncase $3 in *main*) set -- "+c.main+";; *) set -- "+c.final+
			";; esac\nprintf '%s\\n' \"$@\"\n")
		t.Setenv("PATH", dir)

		testkit.Equal(t, name, machine.Systemd(dir).CloudInitHasDied(t.Context()), c.want)
	}
}
