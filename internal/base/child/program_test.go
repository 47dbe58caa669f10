package child_test

import (
	"errors"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// printedBy runs program, and returns its masked outputs and its status.
func printedBy(t *testing.T, program child.Program) (string, int) {
	t.Helper()

	var printed strings.Builder
	program.Env = append(program.Env, "PATH=/usr/bin:/bin")
	program.Stdout = child.Output{Masked: &printed}
	program.Combined = true

	exit, err := program.Run(t.Context(), time.Second)
	testkit.Check(t, err)

	return printed.String(), exit.Status
}

func writeScript(t *testing.T, text string) string {
	path := testkit.Write(t, t.TempDir()+"/script", text)
	testkit.Check(t, os.Chmod(path, 0o700))

	return path
}

func TestTheInterpreterLineIsHonouredWhereverItIs(t *testing.T) {
	const body = "echo \"${BASH_VERSION:+bash} ${0##*/} $1\"\nfalse\necho went on\n"

	for _, header := range []string{
		"#!/bin/bash -e\n",
		" #!/bin/bash -e\n",
		"\n\t#! /bin/bash\t-e \n",
		"\ufeff#!/bin/bash -e\n",
		"# Licence\n#!!! Do not edit\n\n#!/bin/bash -e\n",
		"\ufeff# Licence\n#!/usr/bin/env -S bash -e\n",
		"#!/bin/bash -\nset -e\n",
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			text := strings.ReplaceAll(header+body, "\n", lineEnd)

			for _, args := range [][]string{{writeScript(t, text), "arg"}, append(child.Shell(text), "script", "arg")} {
				printed, status := printedBy(t, child.Program{Args: args})

				testkit.Equal(t, text, printed, "bash script arg\n")
				testkit.Equal(t, text+": status", status, 1)
			}
		}
	}
}

func TestScriptsWithWindowsLineEnds(t *testing.T) {
	for text, want := range map[string]string{
		"echo no first line\r\necho two\r\n":                            "no first line\ntwo\n",
		"#!/bin/bash\r\n[ \"$0\" = \"$BASH_SOURCE\" ] && echo main\r\n": "main\n",
		"#!/usr/bin/env perl\r\nprint 6 * 7;\r\n":                       "42",
		"#!/bin/sh\nprintf 'kept\r\n'\n":                                "kept\r\n",
	} {
		printed, _ := printedBy(t, child.Program{Args: []string{writeScript(t, text)}, Shell: "/bin/sh"})

		testkit.Equal(t, text, printed, want)
	}
}

func TestWhatIsNoProgramIsNotRun(t *testing.T) {
	binary := writeScript(t, "\x7fELF\x00\n")
	notExecutable := writeScript(t, "#!/bin/sh\r\necho ran\r\n")
	testkit.Check(t, os.Chmod(notExecutable, 0o600))

	for _, test := range []struct {
		program child.Program
		want    error
	}{
		{program: child.Program{Args: []string{notExecutable}}, want: syscall.EACCES},
		{program: child.Program{Args: []string{writeScript(t, "echo ran\n#!/bin/sh\n")}}, want: syscall.ENOEXEC},
		{program: child.Program{Args: []string{binary}, Shell: "/bin/sh"}, want: syscall.ENOEXEC},
		{program: child.Program{Args: []string{"no-such-program"}}, want: child.ErrNotInstalled},
	} {
		if _, err := test.program.Run(t.Context(), 0); !errors.Is(err, test.want) {
			t.Errorf("%s: the error is %v, want %v", test.program.Args, err, test.want)
		}
	}
}

func TestAShellsTraceShowsNoSecret(t *testing.T) {
	for _, secret := range []string{"zzpässzz", "zz'q'\\ézz", "zz\ttab\x1bézz", "zz💥 a&b zz", "zzöne\nzztwö"} {
		for _, shell := range []string{"/bin/sh", "/bin/bash"} {
			for _, locale := range []string{"C", "C.UTF-8"} {
				printed, _ := printedBy(t, child.Program{
					Args:    []string{shell, "-xc", `copy=$key; : "$key" "é$key"`},
					Env:     process.Env{"key=" + secret, "LC_ALL=" + locale},
					Secrets: redact.NewSecrets([]string{secret}),
				})

				testkit.Contains(t, printed, redact.Mask)
				testkit.Lacks(t, printed, "zz")
			}
		}
	}
}

func TestADaemonsLaterOutputIsMasked(t *testing.T) {
	dir := t.TempDir()
	log, err := os.Create(dir + "/log")
	testkit.Check(t, err)
	defer log.Close()

	program := child.Program{
		Args:    child.Shell(`echo first; (until [ -e go ]; do sleep 0.01; done; echo later hunter2) &`),
		Dir:     dir,
		Stdout:  child.Output{Masked: log, Later: func() (*os.File, int64) { return log, math.MaxInt64 }},
		Secrets: redact.NewSecrets([]string{"hunter2"}),
	}
	exit, err := program.Run(t.Context(), 0)
	testkit.Check(t, err)
	testkit.Equal(t, "an output is open", exit.LeftOutputOpen, true)

	testkit.Write(t, dir+"/go", "")
	testkit.Eventually(t, "the relay", func() bool { return testkit.Read(t, log.Name()) == "first\nlater ***\n" })
}

func TestTheBundleFollowsTheSystemsCAs(t *testing.T) {
	const ours = "-----BEGIN CERTIFICATE-----\nours\n-----END CERTIFICATE-----\n"

	// As on RHEL, the system's bundle is a link to a file in another folder.
	dir := t.TempDir()
	system := testkit.Write(t, t.TempDir()+"/system.pem", "first\n")
	testkit.Check(t, os.Symlink(system, dir+"/link.pem"))

	bundle := t.TempDir() + "/trust/bundle.pem"
	adds, err := cabundle.Sources{Files: []string{dir + "/link.pem"}, Added: []string{ours}}.Write(bundle)
	testkit.Check(t, err)
	testkit.Write(t, system, "before\n")

	printed, status := printedBy(t, child.Program{
		Env: cabundle.Name(process.Env{"system=" + system}, bundle, adds),
		Args: child.Shell(`#!/bin/sh -e
			await() { timeout 60 sh -c 'until grep -q $0 "$REQUESTS_CA_BUNDLE"; do sleep 0.01; done' $1; }
			cat "$CURL_CA_BUNDLE"
			echo appended >>$system; await appended
			echo renamed >$system.new; mv $system.new $system; await renamed
			echo last >$system`),
	})

	testkit.Equal(t, "status", status, 0)
	testkit.Equal(t, "at the start", printed, "before\n"+ours)
	testkit.Equal(t, "after the end", testkit.Read(t, bundle), "last\n"+ours)
}
