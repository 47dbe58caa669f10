package plan

import (
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func (r *rig) environment() process.Env {
	_, plan := r.start(Collect)

	return plan.Environment(r.t.Context())
}

func TestTheCommandHasOurEnvironmentWithoutSystemdsWords(t *testing.T) {
	r := newRig(t, "collectors = cfn\n"+testkit.Section("https://heat.test"))
	r.Env = append(r.Env, "OWN=1", "NOTIFY_SOCKET=x", "WATCHDOG_USEC=1", "WATCHDOG_PID=1")
	env := r.environment()

	testkit.Equal(t, "ours", env.Get("OWN"), "1")
	testkit.Equal(t, "notifier", env.Get("HEAT_CONFIG_NOTIFY"), r.dir+"/cache/.state/"+NotifierName)
	testkit.Contains(t, env.Get(config.HandoverVariable), r.dir+"/cache")
	testkit.Lacks(t, strings.Join(env, "\n"), "NOTIFY_SOCKET", "WATCHDOG", testkit.Secret)
}

func TestTheCommandGetsABundle(t *testing.T) {
	system := testkit.Issue(t, pki.CA("System"), nil).PEM()
	cloud := testkit.Issue(t, pki.CA("Cloud"), nil).PEM()
	const inCache = "/cache-trust/ca-bundle.pem"

	tests := map[string]struct {
		settings string
		path     string
		adds     bool
		warning  string
	}{
		"with nothing to add": {path: inCache},
		"with our CA":         {settings: "ca_file = @/cloud.pem", path: inCache, adds: true},
		"with a source's own": {settings: "[cfn]\nca_certificate = @/cloud.pem", path: inCache, adds: true},
		"turned on":           {settings: "export_bundle = true", path: inCache},
		"turned off":          {settings: "ca_file = @/cloud.pem\nexport_bundle = false"},
		"moved":               {settings: "export_bundle = @/new/bundle", path: "/new/bundle"},
		"ours is unreadable":  {settings: "ca_file = @/absent", path: inCache, warning: "only the system's CAs"},
		"it has no folder":    {settings: "export_bundle = @/cloud.pem/bundle", warning: "gets no CA bundle"},
		"a folder is there":   {settings: "export_bundle = @/cache", warning: "gets no CA bundle"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "collectors = local\ncommand = run\n[tls]\n"+test.settings)
			r.write("system.pem", system)
			r.write("cloud.pem", cloud)
			env := r.environment()

			path := env.Get("OS_CONFIG_CA_BUNDLE")
			testkit.Equal(t, "bundle", strings.TrimPrefix(path, r.dir), test.path)
			testkit.Equal(t, "warns", r.log.String() != "", test.warning != "")
			testkit.Contains(t, r.log.String(), test.warning)

			want := system
			forOthers := ""
			if test.adds {
				want += cloud
				forOthers = path
			}
			testkit.Equal(t, "for Python", env.Get("REQUESTS_CA_BUNDLE"), forOthers)
			testkit.Equal(t, "for curl", env.Get("CURL_CA_BUNDLE"), forOthers)
			if path != "" {
				testkit.Equal(t, "contents", testkit.Read(t, path), want)
			}
		})
	}
}

func TestTheBundleAndTheLinkAreWrittenOnlyIfTheyDiffer(t *testing.T) {
	r := newRig(t, "collectors = local")
	r.write("certs/ca.pem", testkit.Issue(t, pki.CA("CA"), nil).PEM())
	stat := func(variable string) os.FileInfo {
		info, err := os.Lstat(r.environment().Get(variable))
		testkit.Check(t, err)

		return info
	}

	for _, variable := range []string{"OS_CONFIG_CA_BUNDLE", "HEAT_CONFIG_NOTIFY"} {
		first := stat(variable)
		testkit.Equal(t, variable+" is left alone", os.SameFile(first, stat(variable)), true)
	}

	bundle := r.write("cache-trust/ca-bundle.pem", "damaged")
	r.environment()
	testkit.Contains(t, testkit.Read(t, bundle), "BEGIN CERTIFICATE")
}

func TestTheNotifier(t *testing.T) {
	const variable = "HEAT_CONFIG_NOTIFY"
	self, err := os.Executable()
	testkit.Check(t, err)
	dir := t.TempDir()

	testkit.Equal(t, "one that is named", WithNotifier(process.Env{variable + "=theirs"}, dir).Get(variable), "theirs")
	testkit.Equal(t, "no room for a link", WithNotifier(nil, testkit.Write(t, dir+"/file", "")).Get(variable), "")

	testkit.Check(t, os.Symlink("/an/older/binary", dir+"/"+NotifierName))
	target, err := os.Readlink(WithNotifier(nil, dir).Get(variable))
	testkit.Check(t, err)
	testkit.Equal(t, "the link's target", target, self)
}
