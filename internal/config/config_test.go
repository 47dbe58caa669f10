package config

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite os-collect-config.conf.example")

// read loads text as /etc/os-collect-config.conf in an otherwise empty system.
func read(t testing.TB, text string, env map[string]string, metadata ...jsondoc.Value) (*Config, error) {
	root := t.TempDir()
	testkit.Write(t, root+"/etc/os-collect-config.conf", text)
	loader := Loader{Root: textfile.Root(root), LookupEnv: func(name string) (string, bool) { v, ok := env[name]; return v, ok }}
	loader.Helper = env[HandoverVariable] != ""
	layers, readErr := loader.Read()
	c, err := layers.Resolve(metadata...)
	return c, errors.Join(readErr, err)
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
	const three = `DEFAULT.collectors=["ec2", "cfn", "local"]`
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
		"tripleo-tempurl":       {want: "request.metadata_url=https://objects.example.test:13808/v1/AUTH_demo/box/obj?temp_url_sig=00ff00ff&temp_url_expires=2147483000"},
	}
	files, _ := os.ReadDir(testkit.Repo(t, "testdata/cases/config"))
	testkit.Equal(t, "number of cases", len(files), len(cases))
	for name, want := range cases {
		t.Run(name, func(t *testing.T) {
			c, err := read(t, testkit.Case(t, "config/"+name+".conf"), nil)
			if want.refusal != "" {
				testkit.Problem(t, err, problem.SettingsInvalid, want.refusal, "such as server.Metadata")
				return
			}
			testkit.Check(t, err)
			shows(t, c, want.want, "tls.insecure=false", "zaqar.ssl_certificate_validation=true")
			testkit.Contains(t, fmt.Sprint(c.Warnings), want.warns)
			testkit.Equal(t, "warned", len(c.Warnings) > 0, want.warns != "")
		})
	}
}

func TestRefusalsNameTheLineAndShowNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"[cfn]\nhunter2":                                  "conf:2: expected `key = value`",
		"password = hunter2":                              "conf:1: a key comes before any section",
		"[heat] # x":                                      "conf:1: a section header",
		"[heat]\n\n  password = hunter2":                  "conf:3: an indented line",
		"[heat]\npassword = hunter2\xe9":                  "conf:2: this line is not UTF-8",
		"[heat]\n= hunter2":                               "no key",
		"[heat]\ntimeout = 3\n  password = hunter2":       "remove the indentation",
		"[heat]\npassword=hunter2\ntimeout=$password":     "conf:3: [heat] timeout: the value is not a number",
		"[request]\nmetadata_url = h/?sig=hunter2":        "not an http:// or https:// URL",
		"[DEFAULT]\nsplay = 3 # spread":                   "a comment needs a line of its own",
		"[DEFAULT]\nsplay = -1":                           "negative",
		"[DEFAULT]\nsplay = nan":                          "not a number",
		"[cfn]\ntimeout = 0":                              "more than 0",
		"[DEFAULT]\ndebug = y":                            "not true or false",
		"[DEFAULT]\ncollectors = cnf":                     "did you mean cfn?",
		"[DEFAULT]\ncommand=$cachedir\ncachedir=$command": "cycle",
		"[tls]\nca_url = http://ca.test/":                 "conf:2: [tls] ca_url needs ca_fingerprint",
		"[tls]\nca_url=http://a\nca_fingerprint=AB:CD":    "not a SHA-256 fingerprint",
		strings.Repeat("#", 1<<20+1):                      "limit of 1 MiB",
	} {
		_, err := read(t, text, nil)
		testkit.Problem(t, err, problem.SettingsInvalid, want)
		testkit.Lacks(t, problem.Describe(err), "hunter2")
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range []struct{ text, warns, want string }{
		{"[DEFAULT]\npoling_interval = 5", "did you mean polling_interval?", "DEFAULT.polling_interval=30.0"},
		{"[DEFAULT]\nca_certificate = /x", "did you mean ca_certificate in [cfn]?", "cfn.ca_certificate="},
		{"[tsl]\nca_file = /x", "did you mean [tls]?", "tls.ca_file="},
		{"[DEFAULT]\ncommand = exact\nCommand = loose", "Command is read as command", "DEFAULT.command=exact"},
		{"[DEFAULT]\nmin_polling_interval = 0", "without pause", "DEFAULT.min_polling_interval=1.0"},
		{"[DEFAULT]\nconfig_source = remote", "Python agent only", "DEFAULT.command="},
		{"[DEFAULT]\ncollectors = CFN", "CFN is read as cfn", `DEFAULT.collectors=["cfn"]`},
		{"[cfn]\nstack_name = s # mine", "looks like a comment", "cfn.stack_name=s # mine"},
		{"[heat]\npassword = pa$hunter2", "stays as typed", "heat.password=pa$hunter2"},
		{"[DEFAULT]\ncollectors = local\n[cfn]\npath = web", "RESOURCE.FIELD", "cfn.path="},
		{"\xff\xfe[\x00t\x00l\x00s\x00]\x00\n\x00t\x00r\x00u\x00s\x00t\x00=\x00n\x00o\x00n\x00e\x00", "UTF-16", "tls.trust="},
	} {
		cfg, err := read(t, c.text, nil)
		testkit.Check(t, err)
		testkit.Contains(t, fmt.Sprint(cfg.Warnings), c.warns)
		testkit.Lacks(t, fmt.Sprint(cfg.Warnings), "hunter2")
		shows(t, cfg, c.want)
	}
}

func TestFingerprintForms(t *testing.T) {
	plain, colons := strings.Repeat("ab", 32), strings.Repeat("AB:", 31)+"AB"
	for _, form := range []string{plain, colons, "sha256 Fingerprint=" + colons, "SHA256:" + plain, strings.Repeat("AB ", 32)} {
		got, err := fingerprint(form)
		testkit.Check(t, err)
		testkit.Equal(t, form, got, plain)
	}
}

func TestMetadataFillsOnlyWhatItMay(t *testing.T) {
	boot := testkit.JSON(t, `{"collectors": ["cfn"], "command": "evil", "cachedir": "/evil", "splay": 3, "polling_interval": "soon",
		"tls": {"insecure": true}, "ec2": {"timeout": 1}, "local": {"path": "/evil"}, "deploy": {"hooks_dir": "/evil"},
		"zaqar": {"ssl_certificate_validation": false, "use_websockets": true},
		"cfn": {"stack_name": "theirs", "path": "a.b", "secret_access_key": "$cachedir", "access_key_id": "old", "ca_certificate": "/ca"}}`)
	live := testkit.JSON(t, `{"cfn": {"access_key_id": null}}`)
	c, err := read(t, "[cfn]\nstack_name = ours\npath =\n", nil, boot, live)
	testkit.Check(t, err)
	shows(t, c, `DEFAULT.collectors=["heat_local", "cfn"]`, "DEFAULT.splay=3.0", "DEFAULT.polling_interval=30.0", "zaqar.use_websockets=true",
		"cfn.stack_name=ours", `cfn.path=["a.b"]`, "cfn.secret_access_key=$cachedir", "cfn.access_key_id=", "cfn.ca_certificate=/ca")
	for _, name := range []string{"DEFAULT.command", "DEFAULT.cachedir", "tls.insecure", "ec2.timeout", "local.path", "deploy.hooks_dir", "zaqar.ssl_certificate_validation"} {
		testkit.Equal(t, name, c.Setting(name).Origin, Default)
	}
	testkit.Contains(t, fmt.Sprint(c.Warnings), "polling_interval", "ssl_certificate_validation is ignored")
}

func TestSecretsAreMaskedAndNotHandedOver(t *testing.T) {
	c, err := read(t, "[heat]\npassword = hunter2\n[DEFAULT]\ncommand = x $heat.password $request.metadata_url\nconfig_drive = none\n"+
		"[request]\nmetadata_url = https://h.test/?sig=hunter2\n[tls]\nca_dirs = /a$$b\nca_dirs = /c\n", nil)
	testkit.Check(t, err)
	for _, s := range c.Settings() {
		testkit.Lacks(t, c.Shown(s, false).Compact(), "hunter2")
	}
	testkit.Lacks(t, c.Handover(), "hunter2")
	child, err := read(t, "not even a config", map[string]string{HandoverVariable: c.Handover()})
	testkit.Check(t, err)
	shows(t, child, `tls.ca_dirs=["/a$b", "/c"]`, "DEFAULT.config_drive=")
}

func TestExampleHoldsTheRealDefaults(t *testing.T) {
	path := testkit.Repo(t, "os-collect-config.conf.example")
	if *update {
		testkit.Check(t, os.WriteFile(path, []byte(Example()), 0o644))
	}
	example := testkit.Read(t, path)
	if example != Example() {
		t.Error("the example is out of date; run `go test ./internal/config -update`")
	}
	defaults, err := read(t, "", nil)
	testkit.Check(t, err)
	spelled, err := read(t, regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(example, "$1"), nil)
	testkit.Check(t, errors.Join(append(spelled.Warnings, err)...))
	for _, s := range defaults.Settings() {
		testkit.Equal(t, s.Name(), spelled.Shown(spelled.Setting(s.Name()), true), defaults.Shown(s, true))
		testkit.Equal(t, s.Name()+" is in the example", spelled.IsSet(s.Name()), len(s.Defaults) > 0)
	}
}

func FuzzFile(f *testing.F) {
	f.Add(testkit.Case(f, "config/oslo-syntax.conf"))
	f.Add("[heat]\npassword = \"${user_id}\\$\n  more\n- : `")
	f.Fuzz(func(t *testing.T, text string) {
		l := &Layers{declared: Declared(), assigned: map[string][]assignment{}}
		err := l.addFile("file", []byte(text))
		if _, resolveErr := l.Resolve(); err == nil {
			err = resolveErr
		}
		for _, err := range problem.Split(err) {
			if !regexp.MustCompile(`^file:\d+`).MatchString(err.Error()) {
				t.Fatalf("no line in: %v", err)
			}
		}
	})
}
