package app

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// scratchSettings keep an Applier away from all of this machine's setup. They end in [DEFAULT].
const scratchSettings = `[heat_local]
path = %[1]s/cfn-init-data
[tls]
trust = none
user_data = %[1]s/user-data
[deploy]
deployed_dir = %[1]s/deployed
run_dir = %[1]s/run
cloud_init_dir = %[1]s/cloud-init
systemd_dir = %[1]s/systemd
reboot_command = false
[DEFAULT]
collectors = cfn
cachedir = %[1]s/cache
status_dir = %[1]s/status
config_drive = none
instance_id_file = /dev/null
`

// A guest is a folder with the settings of one.
type guest struct {
	*testing.T
	dir      string
	settings string
	env      process.Env
	logged   testkit.Buffer
}

func newGuest(t *testing.T) *guest {
	return &guest{T: t, dir: t.TempDir()}
}

func (g *guest) program() plan.Program {
	settings := fmt.Sprintf(scratchSettings, g.dir) + g.settings + "\n[deploy]\nhooks_dir = " + g.dir + "/hooks\n"
	args := []config.Argument{{Name: config.ConfigFile, Value: testkit.Write(g, g.dir+"/config", settings)}}
	logs := logging.New(&g.logged)

	return plan.Program{
		Loader: &config.Loader{Args: args, LookupEnv: g.env.Lookup},
		Env:    g.env,
		Logs:   logs,
		Log:    logs.Logger(),
	}
}

func (g *guest) applier() *Applier {
	a, err := New(g.program())
	testkit.Check(g, err)

	return a
}

// recordSignals returns the URL of a server that writes down the token and the body of each request.
func recordSignals(t *testing.T) (url string, seen *testkit.Buffer) {
	seen = &testkit.Buffer{}
	url = testkit.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(seen, "%s %s\n", r.Header.Get("X-Auth-Token"), body)
	}), nil)

	return url, seen
}

func self(t *testing.T) string {
	path, err := os.Executable()
	testkit.Check(t, err)

	return path
}
