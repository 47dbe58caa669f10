package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// newLoader returns a Loader for a system that has only files, by their paths, and env.
func newLoader(t testing.TB, files, env map[string]string, args ...Argument) *Loader {
	root := t.TempDir()
	for path, contents := range files {
		testkit.Write(t, root+path, contents)
	}

	lookUp := func(name string) (string, bool) {
		value, ok := env[name]
		return value, ok
	}

	return &Loader{Args: args, LookupEnv: lookUp, Root: textfile.Root(root)}
}

func load(loader *Loader, metadata ...jsondoc.Value) (*Config, error) {
	layers, readErr := loader.Read()
	c, err := layers.Resolve(metadata...)

	return c, errors.Join(readErr, err)
}

func inEtc(text string) map[string]string {
	return map[string]string{"/etc/os-collect-config.conf": text}
}

// read loads text as /etc/os-collect-config.conf in an otherwise empty system.
func read(t testing.TB, text string, metadata ...jsondoc.Value) (*Config, error) {
	return load(newLoader(t, inEtc(text), nil), metadata...)
}

// shows checks settings, given as name=value.
func shows(t *testing.T, c *Config, wants ...string) {
	t.Helper()
	for _, want := range wants {
		name, value, _ := strings.Cut(want, "=")
		testkit.Equal(t, name, c.Shown(c.Setting(name), true).Text(), value)
	}
}

func TestConfigCases(t *testing.T) {
	const (
		three   = `DEFAULT.collectors=["ec2", "cfn", "local"]`
		tempURL = "https://objects.example.test:13808/v1/AUTH_demo/box/obj" +
			"?temp_url_sig=00ff00ff&temp_url_expires=2147483000"
	)
	cases := map[string]struct{ want, warns, refusal string }{
		"blanked-old-transport": {want: "request.metadata_url="},
		"bootstrap":             {want: "DEFAULT.command=os-refresh-config"},
		"ca-empty":              {want: "cfn.ca_certificate="},
		"ca-missing":            {want: "cfn.ca_certificate=/nonexistent/cloud-ca.pem"},
		"collectors-json-list":  {want: three, warns: "conf:3: collectors is read as a list"},
		"default-port":          {want: "cfn.metadata_url=https://cloud.example.test:443/v1/"},
		"ipv6":                  {want: "cfn.metadata_url=http://[2001:db8::10]:8000/v1/"},
		"lowercase-default":     {want: "DEFAULT.command=os-refresh-config", warns: "[default] is read as [DEFAULT]"},
		"magnum-heat":           {want: "heat.password=#Sample%pw^0&x*y!z@00"},
		"oslo-syntax":           {want: "DEFAULT.command=run-it $HOME # kept", warns: "some_future_key"},
		"path-json-list":        {refusal: "conf:9: [cfn] path"},
		"path-no-field":         {refusal: "RESOURCE.FIELD"},
		"path-prefix":           {want: "cfn.metadata_url=https://cloud.example.test/heat-api-cfn/v1/"},
		"region-null":           {want: "heat.password=#Sample%pw^0&x*y!z@00"},
		"rendered-cfn":          {want: three},
		"tripleo-tempurl":       {want: "request.metadata_url=" + tempURL},
	}
	files, _ := os.ReadDir(testkit.Repo(t, "testdata/cases/config"))
	testkit.Equal(t, "number of cases", len(files), len(cases))

	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			c, err := read(t, testkit.Case(t, "config/"+name+".conf"))
			if test.refusal != "" {
				testkit.Problem(t, err, problem.SettingsInvalid, test.refusal, "such as server.Metadata")
				return
			}

			testkit.Check(t, err)
			shows(t, c, test.want, "tls.insecure=false", "zaqar.ssl_certificate_validation=true")
			testkit.Contains(t, fmt.Sprint(c.Warnings), test.warns)
			testkit.Equal(t, "warned", len(c.Warnings) > 0, test.warns != "")
		})
	}
}

func TestTheDefaultOrderOfCollectorsIsThePythonAgents(t *testing.T) {
	testkit.Equal(t, "order", strings.Join(Collectors(), " "), "heat_local ec2 cfn heat request local zaqar")
}

func TestEverySettingHasItsOwnNamesAndField(t *testing.T) {
	seen := map[any]string{}
	for _, s := range Declared() {
		for _, mark := range []any{s.Name(), s.Variable(), "--" + s.Flag, s.value} {
			if other, taken := seen[mark]; taken {
				t.Errorf("%s and %s share %v", s.Name(), other, mark)
			}
			seen[mark] = s.Name()
		}

		testkit.Equal(t, s.Name()+" has a sentence of help", strings.HasSuffix(s.Help, "."), true)
	}
}

func TestHowASettingIsNamed(t *testing.T) {
	tests := []struct {
		name, flag, negation string
		isPython             bool
	}{
		{name: "DEFAULT.one_time", flag: "one-time", negation: "noone-time", isPython: true},
		{name: "DEFAULT.print_only", flag: "print", negation: "noprint", isPython: true},
		{name: "DEFAULT.use_stderr", flag: "use-stderr", negation: "nouse-stderr"},
		{name: "tls.insecure", flag: "tls-insecure", negation: "tls-noinsecure"},
	}
	for _, test := range tests {
		s := newConfig().Setting(test.name)

		testkit.Equal(t, "flag", s.Flag, test.flag)
		testkit.Equal(t, "negation", s.Negation(), test.negation)
		testkit.Equal(t, test.name+" is the Python agent's", s.IsPython(), test.isPython)
	}
}

func TestSecondsMayHaveAFraction(t *testing.T) {
	testkit.Equal(t, "duration", Seconds(1.5).Duration(), 1500*time.Millisecond)
}
