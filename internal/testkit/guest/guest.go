// Package guest runs the real program in a scratch folder that stands for a guest. A Guest reads
// nothing of the machine's own setup, and its ec2 collector points at a loopback server of its own.
package guest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// Count is a command that adds a line to the file that Runs reads.
const Count = `echo "$$OS_CONFIG_FILES" >> runs`

// Deploy is Count followed by deploy.
const Deploy = Count + "; os-collect-config deploy"

// A Guest is a folder with a config, a cache and a home.
type Guest struct {
	t      testing.TB
	Dir    string
	Binary string
	Env    []string
	// Prefix is a program, with its arguments, that the binary is run through.
	Prefix []string
	// EC2 is the URL of its metadata service.
	EC2 string
}

// New returns a Guest that runs binary with the given config file.
func New(t testing.TB, binary, config string) *Guest {
	t.Helper()
	return In(t, t.TempDir(), binary, config)
}

// In is New in a folder that the caller made.
func In(t testing.TB, dir, binary, config string) *Guest {
	t.Helper()
	g := &Guest{
		t:      t,
		Dir:    dir,
		Binary: binary,
		Env: []string{
			"HOME=" + dir,
			"PATH=" + filepath.Dir(binary) + ":/usr/sbin:/usr/bin:/sbin:/bin",
			"OS_REFRESH_CONFIG_BASE_DIR=" + dir + "/phases",
			"OS_CONFIG_APPLIER_TEMPLATES=" + dir + "/templates",
			"GORACE=atexit_sleep_ms=0",
		},
		EC2: testkit.Serve(t, http.HandlerFunc(answerAsEC2), nil) + "/latest/meta-data",
	}

	g.Write("os-collect-config.conf.d/00-guest.conf", fmt.Sprintf(confinement, g.EC2))
	testkit.Check(t, os.MkdirAll(g.Path("local-data"), 0o700))
	g.Configure(config)
	t.Cleanup(g.endCommand)

	return g
}

// endCommand ends a command that has outlived the guest's agent, so that the folder can be removed.
func (g *Guest) endCommand() {
	var command process.ID
	if json.Unmarshal([]byte(g.Read("cache/.state/command.json")), &command) != nil || command.Start == "" {
		return
	}

	if command.Alive() {
		_ = syscall.Kill(-command.PID, syscall.SIGKILL)
	}
	testkit.Eventually(g.t, "the command to end", func() bool { return !command.Alive() })
}

// confinement is the config that keeps the program inside the guest. It takes the URL for ec2.
const confinement = `[DEFAULT]
cachedir = @/cache
backup_cachedir = @/backup
status_dir = @/run
config_drive = @/drive
instance_id_file = @/instance-id
[ec2]
metadata_url = %s
[tls]
ca_dirs = @/certs
user_data = @/user-data
[cfn]
heat_metadata_hint = @/hint
[heat_local]
path = @/cfn-init-data
[local]
path = @/local-data
[cfntools]
data_dir = @/heat-cfntools
cache_dir = @/cfn-cache
config_dir = @/cfn
log_dir = @/.
link_dir = @/aws
[deploy]
deployed_dir = @/deployed
hooks_dir = @/hooks
cloud_init_dir = @/cloud-init
script_dir = @/scripts
run_dir = @/heat-config
completed_dir = @/completed
systemd_dir = @/systemd
reboot_command = echo reboot >> @/reboots
`

func answerAsEC2(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/latest/meta-data/":
		fmt.Fprint(w, "instance-id")
	case "/latest/meta-data/instance-id":
		fmt.Fprint(w, "i-1")
	}
}

// Of returns a Guest that polls heat quickly by cfn, trusts its CA, and runs command.
func Of(t testing.TB, binary string, heat *testkit.Heat, command string) *Guest {
	t.Helper()
	g := New(t, binary, Quick+"collectors = cfn\ncommand = "+command+"\n"+testkit.Section(heat.URL))
	g.Write("certs/ca.pem", heat.CA.PEM())

	return g
}

// Quick starts a config whose service polls many times a second.
const Quick = "[DEFAULT]\npolling_interval = 0.05\nmin_polling_interval = 0.02\n"

// Path returns the path of a file in the guest.
func (g *Guest) Path(name string) string { return filepath.Join(g.Dir, name) }

// Write writes a file in the guest. " @/" in contents stands for the guest's folder.
func (g *Guest) Write(name, contents string) string {
	g.t.Helper()
	return testkit.Write(g.t, g.Path(name), strings.ReplaceAll(contents, " @/", " "+g.Dir+"/"))
}

// Configure replaces the config file.
func (g *Guest) Configure(config string) { g.Write("os-collect-config.conf", config) }

// Boot gives the guest user_data as Heat makes it, with a CA in cloud-config.
func (g *Guest) Boot(caPEM, bootMetadata string) {
	cloudConfig := fmt.Sprintf("#cloud-config\nca_certs:\n  trusted: [%q]\n", caPEM)
	g.Write("user-data", heatsim.UserData(cloudConfig, bootMetadata))
}

// Read returns a file in the guest, or "" if there is none.
func (g *Guest) Read(name string) string {
	data, _ := os.ReadFile(g.Path(name))

	return string(data)
}

// Has reports whether a file exists in the guest.
func (g *Guest) Has(name string) bool {
	_, err := os.Lstat(g.Path(name))

	return err == nil
}

// Runs returns how many times Count has run.
func (g *Guest) Runs() int { return strings.Count(g.Read("runs"), "\n") }

// AwaitFile waits until a file in the guest holds text.
func (g *Guest) AwaitFile(name, text string) {
	g.t.Helper()
	testkit.Eventually(g.t, fmt.Sprintf("%q in %s", text, name), func() bool {
		return g.Has(name) && strings.Contains(g.Read(name), text)
	})
}

// Command returns the program, ready to run in the guest.
func (g *Guest) Command(args ...string) *exec.Cmd {
	argv := slices.Concat(g.Prefix, []string{g.Binary}, args)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = g.Dir
	cmd.Env = g.Env

	return cmd
}

// Try runs the program to its end.
func (g *Guest) Try(args ...string) Result {
	g.t.Helper()
	return g.Start(args...).Wait()
}

// Run runs the program to its end, and wants the given exit code.
func (g *Guest) Run(code int, args ...string) Result {
	g.t.Helper()
	r := g.Try(args...)
	if r.Code != code {
		g.t.Fatalf("%s: exit code %d, want %d\n%.4000s%s", strings.Join(args, " "), r.Code, code, r.Stdout, r.Stderr)
	}

	return r
}

// Start starts the program. It is killed when the test ends, and its log is shown if the test failed.
func (g *Guest) Start(args ...string) *Process {
	g.t.Helper()
	return Launch(g.t, g.Command(args...))
}
