package config

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheDialect(t *testing.T) {
	// Each is what follows the line "[cfn]", and the stack's name that it gives.
	wants := map[string]string{
		"stack_name: a=b":                        "a=b",
		"stack_name = a:b  \x1c\x1f\r\n":         "a:b",
		"#stack_name = a\r;stack_name = b":       "",
		"stack_name = a\nstack_name = b":         "b",
		"stack_name = a\nstack_name =":           "",
		`stack_name = "a"`:                       "a",
		`stack_name = '"a"'`:                     `"a"`,
		`stack_name = "a'`:                       `"a'`,
		`stack_name = "`:                         "",
		"stack_name = `a`#b;%41":                 "`a`#b;%41",
		"stack_name = a\n b\n\tc":                "a\nb\nc",
		"[heat]\n[CFN]\nstack_name = a":          "a",
		"stack_name = a\nstack-name = b\n- = up": "a",
	}
	for text, want := range wants {
		c, err := read(t, "[cfn]\n"+text)

		testkit.Check(t, err)
		testkit.Equal(t, text, c.CFN.Stack, want)
	}
}

func TestRefusalsNameTheLineAndShowNoSecret(t *testing.T) {
	wants := map[string]string{
		"[cfn]\nhunter2":                                     "conf:2: expected `key = value`",
		"password = hunter2":                                 "conf:1: a key comes before any section",
		"[heat] # x":                                         "conf:1: a section header",
		"[heat]\n\n  password = hunter2":                     "conf:3: an indented line",
		"[heat]\npassword = hunter2\xe9":                     "conf:2: this line is not UTF-8",
		"[heat]\n= hunter2":                                  "no key",
		"[heat]\ntimeout = 3\n  password = hunter2":          "remove the indentation",
		"[heat]\npassword=hunter2\ntimeout=$password":        "conf:3: [heat] timeout: the value is not a number",
		"[request]\nmetadata_url = h/?sig=hunter2":           "not an http:// or https:// URL",
		"[DEFAULT]\nsplay = 3 # spread":                      "a comment needs a line of its own",
		"[DEFAULT]\nsplay = -1":                              "negative",
		"[DEFAULT]\nsplay = nan":                             "not a number",
		"[cfn]\ntimeout = 0":                                 "more than 0",
		"[DEFAULT]\ndebug = y":                               "not true or false",
		"[DEFAULT]\ncollectors = cnf":                        "did you mean cfn?",
		"[DEFAULT]\ncommand=$cachedir\ncachedir=$command":    "cycle",
		"[tls]\nca_url = http://ca.test/":                    "conf:2: [tls] ca_url needs ca_fingerprint",
		"[tls]\nca_url=http://a\nca_fingerprint=AB:CD":       "not a SHA-256 fingerprint",
		strings.Repeat("#", 1<<20+1):                         "limit of 1 MiB",
		"[]":                                                 "conf:1: a section header",
		"```ini":                                             "conf:1: a Markdown code fence",
		"[heat]\npassword = hunter2\x00":                     "conf:2: this line is not UTF-8",
		"[heat]\nuser_id = u\n[cfn]\n  a = b":                "conf:4: an indented line",
		"[tls]\nkey_file = /key":                             "conf:2: [tls] key_file needs cert_file",
		"[tls]\nca_fingerprint = " + strings.Repeat("a", 64): "ca_fingerprint needs ca_url",
	}
	for text, want := range wants {
		_, err := read(t, text)

		testkit.Problem(t, err, problem.SettingsInvalid, want)
		testkit.Lacks(t, problem.Describe(err), "hunter2")
		testkit.Equal(t, "errors", len(problem.Split(err)), 1)
	}
}

func TestWarnings(t *testing.T) {
	tests := []struct{ text, warns, want string }{
		{
			text:  "[DEFAULT]\npoling_interval = 5",
			warns: "did you mean polling_interval?",
			want:  "DEFAULT.polling_interval=30.0",
		},
		{
			text:  "[DEFAULT]\nca_certificate = /x",
			warns: "did you mean ca_certificate in [cfn]?",
			want:  "cfn.ca_certificate=",
		},
		{text: "[tsl]\nca_file = /x", warns: "did you mean [tls]?", want: "tls.ca_file="},
		{
			text:  "[DEFAULT]\ncommand = exact\nCommand = loose",
			warns: "Command is read as command",
			want:  "DEFAULT.command=exact",
		},
		{text: "[DEFAULT]\nmin_polling_interval = 0", warns: "without pause", want: "DEFAULT.min_polling_interval=1.0"},
		{text: "[DEFAULT]\nconfig_source = remote", warns: "Python agent only", want: "DEFAULT.command="},
		{text: "[DEFAULT]\ncollectors = CFN", warns: "CFN is read as cfn", want: `DEFAULT.collectors=["cfn"]`},
		{text: "[cfn]\nstack_name = s # mine", warns: "looks like a comment", want: "cfn.stack_name=s # mine"},
		{text: "[heat]\npassword = pa$hunter2", warns: "stays as typed", want: "heat.password=pa$hunter2"},
		{text: "[DEFAULT]\ncollectors = local\n[cfn]\npath = web", warns: "RESOURCE.FIELD", want: "cfn.path="},
		{
			text:  "\xff\xfe[\x00t\x00l\x00s\x00]\x00\n\x00t\x00r\x00u\x00s\x00t\x00=\x00n\x00o\x00n\x00e\x00",
			warns: "UTF-16",
			want:  "tls.trust=",
		},
		{
			text:  "[Default]\ndebug = true\nforce = true",
			warns: "conf:2: [Default] is read as [DEFAULT]",
			want:  "DEFAULT.force=true",
		},
		{
			text:  "[heat-local]\npath = /a",
			warns: "[heat-local] is read as [heat_local]",
			want:  `heat_local.path=["/a"]`,
		},
		{text: "[something]\na = 1\nb = 2", warns: "the section [something] is unknown", want: "DEFAULT.command="},
		{text: "[DEFAULT]\ntls-insecure = true", warns: "did you mean insecure in [tls]?", want: "tls.insecure=false"},
		{
			text:  "[DEFAULT]\npolling_interval = 0.0009",
			warns: "conf:2: polling_interval of 0",
			want:  "DEFAULT.polling_interval=1.0",
		},
		{text: "[DEFAULT]\ncommand = a\n  debug = true", warns: "the indented line below", want: "DEFAULT.debug=false"},
		{text: "[cfn]\nstack_name = a\n  b", warns: "the indented line below", want: "cfn.stack_name=a\nb"},
		{text: "[DEFAULT]\ncommand = a # b", warns: "left to the shell", want: "DEFAULT.command=a # b"},
		{text: "[cfn]\nstack_name = “a”", warns: "curly quotes", want: "cfn.stack_name=“a”"},
		{
			text:  "[DEFAULT]\ncollectors = cfn, cfn local",
			warns: "a list of 3",
			want:  `DEFAULT.collectors=["cfn", "local"]`,
		},
	}
	for _, test := range tests {
		c, err := read(t, test.text)

		testkit.Check(t, err)
		testkit.Equal(t, "warnings about "+test.text, len(c.Warnings), 1)
		testkit.Contains(t, fmt.Sprint(c.Warnings), test.warns)
		testkit.Lacks(t, fmt.Sprint(c.Warnings), "hunter2")
		shows(t, c, test.want)
	}
}

func TestWhatDeservesNoWarning(t *testing.T) {
	for _, text := range []string{
		"[CFN]\nstack_name = a#b",
		"[DEFAULT]\nlogfile = /log",
		"[DEFAULT]\ncommand = a ; b\n  c # d",
		"[DEFAULT]\npolling_interval = 0.001",
		"[tls]\ntrust = system, dirs",
	} {
		c, err := read(t, text)

		testkit.Check(t, err)
		testkit.Equal(t, text, fmt.Sprint(c.Warnings), "[]")
	}
}

func TestWarningsAreLimited(t *testing.T) {
	c, _ := read(t, "[DEFAULT]\n"+strings.Repeat("unknown = 1\n", 100))

	testkit.Equal(t, "warnings", len(c.Warnings), 50)
}

func TestNearest(t *testing.T) {
	long := strings.Repeat("a", 64)
	candidates := []string{"abc", "abd", "one-time", long}
	wants := map[string]string{
		"ab":       "abc", // the first of two that are as near
		"ABD":      "abd",
		"xbd":      "abd",
		"abdxx":    "abd",
		"xxabd":    "abd",
		"a":        "",
		"xyz":      "",
		"one_time": "one-time",
		"one_t___": "one-time",
		"one_____": "",
		long:       long,
		long + "a": "",
	}
	for word, want := range wants {
		testkit.Equal(t, word, Nearest(word, candidates), want)
	}
}

func FuzzFile(f *testing.F) {
	f.Add(testkit.Case(f, "config/oslo-syntax.conf"))
	f.Add("[heat]\npassword = \"${user_id}\\$\n  more\n- : `")
	f.Fuzz(func(t *testing.T, text string) {
		l := newLayers()
		err := l.addFile("file", []byte(text))
		_, resolveErr := l.Resolve()
		if err == nil {
			err = resolveErr
		}

		for _, err := range problem.Split(err) {
			if !regexp.MustCompile(`^file:\d+`).MatchString(err.Error()) {
				t.Fatalf("no line in: %v", err)
			}
		}
	})
}
