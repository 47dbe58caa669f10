package render

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// scratch moves to a new folder that holds files, and returns the options that render t into out.
func scratch(t *testing.T, files map[string]string) Options {
	t.Chdir(t.TempDir())
	testkit.Write(t, "data.json", `{"password": "`+testkit.Secret+`", "part": {"n": 1}}`)
	for name, contents := range files {
		testkit.Write(t, name, contents)
	}

	return Options{Templates: "t", Output: "out", Files: []string{"data.json"}, Env: process.Env{"WORD=hello"}}
}

// written describes the files in out.
func written(t *testing.T) string {
	var lines []string
	describe := func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			lines = append(lines, fmt.Sprintf("%s %s %s", path, info.Mode(), testkit.Read(t, path)))
		}

		return nil
	}
	testkit.Check(t, filepath.Walk("out", describe))

	return strings.Join(lines, "\n")
}

func TestApplyWritesTheTree(t *testing.T) {
	opts := scratch(t, map[string]string{
		"t/a/b/new": "{{n}}",
		"t/empty":   "",
		"t/gone":    "{{missing}}", "t/gone.oac": "allow_empty: no", "out/gone": "old",
		"t/kept": "new", "out/kept": "old",
		"t/linked": "new", "target": "untouched",
		"t/never": "", "t/never.oac": "allow_empty: false",
		"t/script": "#!/bin/sh\nread -r data; printf '%s' \"$WORD $data\"", "t/script.oac": "mode: 0751",
		"t/stray.oac": "nonsense",
	})
	testkit.Check(t, os.Symlink("../target", "out/linked"))
	testkit.Check(t, os.Symlink("a", "t/folder-link"))
	testkit.Check(t, os.Symlink("kept", "t/template-link"))
	opts.Subhash = "part"

	testkit.Check(t, Apply(t.Context(), opts))

	testkit.Equal(t, "files", written(t), strings.Join([]string{
		"out/a/b/new -rw-r--r-- 1",
		"out/empty -rw-r--r-- ",
		"out/kept -rw------- new",
		"out/linked -rw------- new",
		`out/script -rwxr-x--x hello {"n": 1}`,
		"out/template-link -rw-r--r-- new",
	}, "\n"))
	testkit.Equal(t, "the link's target", testkit.Read(t, "target"), "untouched")
}

func TestAfterOneFailureNothingIsWritten(t *testing.T) {
	cases := []struct{ name, contents, want string }{
		{name: "t/z", contents: "\n{{/password}}", want: `t/z: line 2: the section "password"`},
		{name: "t/z", contents: "#!/bin/sh\ncat; exit 3", want: "t/z: the executable template failed: exit status 3"},
		{name: "t/z", contents: "#!/no/such/shell\n", want: "t/z: the interpreter that its #! line names"},
		{name: "t/a.oac", contents: "\nmode: 644", want: "t/a.oac: line 2: mode must be a number up to 0777"},
		{name: "data.json", contents: `{"password": "` + testkit.Secret, want: "data.json: not valid JSON at line 1"},
	}

	for _, c := range cases {
		opts := scratch(t, map[string]string{"t/a": "{{password}}", c.name: c.contents})
		stderr := &testkit.Buffer{}
		opts.Stderr = stderr

		message := fmt.Sprint(Apply(t.Context(), opts))

		testkit.Contains(t, message, c.want)
		testkit.Lacks(t, message+stderr.String(), testkit.Secret)
		testkit.Equal(t, c.want+": files", written(t), "")
	}
}

func TestOnlyAFailingScriptIsHeard(t *testing.T) {
	opts := scratch(t, map[string]string{"t/a": "#!/bin/sh\necho fine >&2", "t/b": "#!/bin/sh\necho why >&2; exit 1"})
	stderr := &testkit.Buffer{}
	opts.Stderr = stderr

	testkit.Contains(t, fmt.Sprint(Apply(t.Context(), opts)), "t/b: ")
	testkit.Equal(t, "standard error", stderr.String(), "why\n")
}

func TestAScriptThatNeverStopsPrintingIsRefused(t *testing.T) {
	opts := scratch(t, map[string]string{"t/a": "#!/bin/sh\nwhile echo more; do :; done"})

	err := runTemplate(t.Context(), opts, "t/a", testkit.JSON(t, "{}"), &output{room: 1000})
	testkit.Contains(t, fmt.Sprint(err), "t/a: with this file, the output passes the limit")
}

func TestApplyCanWriteNothing(t *testing.T) {
	opts := scratch(t, map[string]string{"t/a": "text"})

	stopped, stop := context.WithCancel(t.Context())
	stop()
	testkit.Equal(t, "cancelled", errors.Is(Apply(stopped, opts), context.Canceled), true)

	opts.ValidateOnly = true
	testkit.Check(t, Apply(t.Context(), opts))
	testkit.Equal(t, "files", written(t), "")

	opts.Templates = "nowhere"
	testkit.Equal(t, "no templates", errors.Is(Apply(t.Context(), opts), ErrNoTemplates), true)
}

func TestControlFiles(t *testing.T) {
	me, err := user.Current()
	testkit.Check(t, err)

	cases := map[string]string{
		"":            "{true ---------- -1 -1}",
		"# nothing\n": "{true ---------- -1 -1}",
		"\ufeffmode: 0640\r\nallow_empty: off\r\n": "{false -rw-r----- -1 -1}",
		"{mode: 384, mode: 0x1ff}":                 "{true -rwxrwxrwx -1 -1}",
		"owner: " + me.Username:                    "{true ---------- " + me.Uid + " -1}",
		"group: " + me.Gid:                         "{true ---------- -1 " + me.Gid + "}",

		"mode: '0640'":          "line 1: mode must be",
		"mode: 0o640":           "line 1: mode must be",
		"mode: 01777":           "line 1: mode must be",
		"allow_empty: 'no'":     "line 1: allow_empty must be",
		"\nowner: no-such-user": `line 2: there is no user "no-such-user"`,
		"group: [a]":            "line 1: there is no group",
		"user: root":            `line 1: unknown key "user"`,
		"mode=0600":             "line 1: it must hold lines such as",
		"mode: 0600\n---\na: b": "more than one YAML document",
	}

	opts := Options{Log: slog.New(slog.DiscardHandler)}
	for text, want := range cases {
		c, err := readControl(t.Context(), opts, testkit.Write(t, t.TempDir()+"/a.oac", text))

		got := fmt.Sprintf("{%v %v %d %d}", c.allowEmpty, c.mode, c.uid, c.gid)
		if err != nil {
			got = err.Error()
		}
		testkit.Contains(t, got, want)
	}
}

func FuzzControl(f *testing.F) {
	f.Add("mode: 0600\nowner: &a root\ngroup: *a\nallow_empty: no\n")
	f.Add("--- []")

	f.Fuzz(func(t *testing.T, text string) {
		c := controlReader{opts: Options{Log: slog.New(slog.DiscardHandler)}}
		if c.parse(t.Context(), []byte(text)) == nil && c.mode != c.mode.Perm() {
			t.Fatalf("the mode is %v", c.mode)
		}
	})
}

func TestTrustOutlastsTheAgentsOwnConfig(t *testing.T) {
	const (
		template = "t/" + config.MainFile
		kept     = "out/" + config.KeptFile
		edited   = "# mine\n[tls]\nca_file = /edited\n"
	)
	opts := scratch(t, map[string]string{template: "[DEFAULT]\n", "out/" + config.MainFile: "[tls]\nca_file = /ca\n"})

	testkit.Check(t, Apply(t.Context(), opts))
	testkit.Contains(t, testkit.Read(t, kept), "[tls]\nca_file = /ca\n")

	testkit.Write(t, kept, edited)
	testkit.Check(t, Apply(t.Context(), opts))
	testkit.Equal(t, "after another run", testkit.Read(t, kept), edited)

	testkit.Write(t, template, "[tls]\nca_file = /new\n")
	testkit.Check(t, Apply(t.Context(), opts))
	testkit.Lacks(t, written(t), kept)
}
