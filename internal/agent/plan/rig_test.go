package plan

import (
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// scratch keeps a rig away from the machine's own files, and from its metadata service.
const scratch = `[DEFAULT]
cachedir = @/cache
backup_cachedir = @/backup
config_drive = @/drive
instance_id_file = @/instance-id
[ec2]
metadata_url = http://127.0.0.1:1/latest
[tls]
ca_dirs = @/certs
user_data = @/user-data
[cfn]
heat_metadata_hint = @/hint
[heat_local]
path = @/cfn-init-data
[local]
path = @/local-data
[DEFAULT]
`

// A rig is a Program in a folder of its own.
type rig struct {
	Program
	t   *testing.T
	dir string
	log *testkit.Buffer
}

// newRig takes settings that start in [DEFAULT], and in which " @/" stands for the rig's folder.
func newRig(t *testing.T, settings string) *rig {
	r := &rig{t: t, dir: t.TempDir(), log: &testkit.Buffer{}}
	args := []config.Argument{
		{Name: config.ConfigFile, Value: r.configure(settings)},
		{Name: config.ConfigDir, Value: r.dir},
	}

	logs := logging.New(r.log)
	t.Cleanup(logs.Close)

	r.Program = Program{
		Loader:   &config.Loader{Args: args, LookupEnv: process.Env{}.Lookup},
		Env:      process.Env{"SSL_CERT_FILE=" + r.write("system.pem", "")},
		Version:  "1.2.3",
		UserData: userdata.NewCache(logs.Logger()),
		Logs:     logs,
		Log:      logs.Logger(),
	}

	return r
}

func (r *rig) write(name, contents string) string {
	return testkit.Write(r.t, r.dir+"/"+name, contents)
}

func (r *rig) configure(settings string) string {
	return r.write("settings", strings.ReplaceAll(scratch+settings, " @/", " "+r.dir+"/"))
}

func (r *rig) start(purpose Purpose) (*Planner, agent.Plan) {
	r.t.Helper()
	settings, err := r.ReadSettings()
	testkit.Check(r.t, err)

	planner := New(r.Program, purpose)

	return planner, planner.Start(r.t.Context(), settings)
}

func (r *rig) reload(planner *Planner, settings string) agent.Plan {
	r.t.Helper()
	r.configure(settings)
	plan, err := planner.Reload(r.t.Context())
	testkit.Check(r.t, err)

	return plan
}

// learn gives planner metadata that has the settings in object.
func (r *rig) learn(planner *Planner, name, object string) (agent.Plan, bool) {
	docs := source.One(name, testkit.JSON(r.t, offering(object))).Documents

	return planner.Learn(r.t.Context(), name, docs)
}

func (r *rig) logged(text string) int { return strings.Count(r.log.String(), text) }

func offering(object string) string { return `{"os-collect-config": ` + object + `}` }

func specOf(t *testing.T, plan agent.Plan, name string) source.Spec {
	t.Helper()
	for _, spec := range plan.Sources {
		if spec.Name == name {
			return spec
		}
	}
	t.Fatalf("%s is not among %s", name, SourceNames(plan))

	return source.Spec{}
}

func fetch(t *testing.T, plan agent.Plan, name string) error {
	t.Helper()
	_, err := specOf(t, plan, name).Source.Fetch(t.Context())

	return err
}
