package refresh

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A rig is a Runner in a scratch folder. Its built-in steps print their names and $V.
type rig struct {
	*PhaseRunner
	t      *testing.T
	dir    string
	out    *testkit.Buffer
	logged *testkit.Buffer
}

func newRig(t *testing.T) *rig {
	log, logged := testkit.Log()
	r := &rig{t: t, dir: t.TempDir(), out: &testkit.Buffer{}, logged: logged}
	r.PhaseRunner = &PhaseRunner{
		Folder:   Folder{Base: r.dir, Env: process.Env{"PATH=" + r.dir + "/bin:/usr/bin:/bin", "DIR=" + r.dir}},
		BuiltIns: map[string]BuiltIn{},
		Starting: func(Step) {},
		Streams:  child.Streams{Stdout: r.out, Stderr: &testkit.Buffer{}},
		Log:      log,
	}

	for stepName, name := range map[string]string{RenderStep: "render", DeployStep: "deploy", ReportStep: "report"} {
		r.BuiltIns[stepName] = func(_ context.Context, env process.Env) error {
			_, err := fmt.Fprintln(r.out, name+env.Get("V"))

			return err
		}
	}

	return r
}

func (r *rig) write(name, contents string) {
	path := testkit.Write(r.t, filepath.Join(r.dir, name), contents)
	testkit.Check(r.t, os.Chmod(path, 0o700))
}

// named installs scripts that print their names and $V.
func (r *rig) named(places ...string) {
	for _, stepName := range places {
		r.write(stepName, "#!/bin/sh\necho \"${0##*/}$V\"\n")
	}
}

// run wants the given words on standard output, and returns the failure, if any.
func (r *rig) run(want string) *deployment.Failure {
	r.t.Helper()
	err := r.Run(r.t.Context())
	testkit.Equal(r.t, "output", strings.Join(strings.Fields(r.out.String()), " "), want)

	failure, isFailure := errors.AsType[*deployment.Failure](err)
	if !isFailure {
		testkit.Check(r.t, err)
	}

	return failure
}

func (r *rig) succeed(want string) {
	r.t.Helper()
	testkit.Equal(r.t, "failure", r.run(want), nil)
}

func TestWithNoFoldersOnlyTheBuiltInStepsRun(t *testing.T) {
	r := newRig(t)
	r.Folder.Base += "/absent"
	r.succeed("render deploy report")
	testkit.Lacks(t, r.logged.String(), "WARN")
}

func TestTheOrderOfScripts(t *testing.T) {
	r := newRig(t)
	r.named("migration.d/1-m", "pre-configure.d/99-p", "post-configure.d/99-z", "post-configure.d/99-a", "error.d/1-e")
	for _, name := range []string{"100-a", "55-z", "20-a", "10-a", "10-B", "9-a", "zz", "-1", "30-a.sh", "30-a~"} {
		r.named("configure.d/" + name)
	}
	r.named("configure.d/30-folder/30-inside", "configure.d/30-text")
	testkit.Check(t, os.Chmod(r.dir+"/configure.d/30-text", 0o600))
	r.write("configure.d/60-bare", "echo 60-bare\n")

	r.succeed("99-p -1 zz 9-a 10-B 10-a 20-a render deploy 55-z 60-bare 100-a 99-a report 99-z 1-m")
}

func TestWhatTakesThePlaceOfABuiltInStep(t *testing.T) {
	const wrapper = "#!/bin/sh\nset -ue\n\n# a comment\nexec os-apply-config \"$@\"\n"

	for name, c := range map[string]struct{ script, want, missing string }{
		"a script":            {script: "#!/bin/sh\necho theirs\n", want: "theirs"},
		"an empty file":       {},
		"no interpreter":      {script: "#!/absent/python3\n", want: "render", missing: "/absent/python3"},
		"none on the PATH":    {script: "#!/usr/bin/env python0\n", want: "render", missing: "python0"},
		"CRLF":                {script: "#!/bin/sh\r\necho own\r\n", want: "own"},
		"a wrapper":           {script: "#!/bin/sh\nexec working/heat-config\n", want: "working"},
		"a dead tool":         {script: wrapper, want: "render", missing: "/absent/python"},
		"no tool":             {script: "/absent/os-apply-config\n", want: "render", missing: "/absent/os-apply"},
		"no Python":           {script: "#!/bin/sh\npython0 -m tool\n", want: "render", missing: "python0"},
		"more than a wrapper": {script: "#!/bin/sh\nos-apply-config\necho theirs\n", want: "theirs"},
		"a guarded wrapper":   {script: "#!/bin/sh\npython0 || echo theirs\n", want: "theirs"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			t.Chdir(r.dir)
			r.Folder.Env = r.Folder.Env.With("PATH", r.dir+"/bin")
			r.write("bin/os-apply-config", "#!/absent/python\n")
			r.named("working/heat-config")
			r.write(RenderStep, c.script)

			want := strings.Replace(c.want, "working", "heat-config", 1)
			r.succeed(strings.TrimSpace(want + " deploy report"))
			testkit.Equal(t, "it warns", strings.Contains(r.logged.String(), "in its place"), c.missing != "")
			testkit.Contains(t, r.logged.String(), c.missing)
		})
	}
}

func TestAWrapperWithFlagsOfItsOwnDoesNotYield(t *testing.T) {
	r := newRig(t)
	r.write(RenderStep, "#!/bin/sh\nexec /absent/os-apply-config --templates /elsewhere\n")

	testkit.Equal(t, "status", r.run("").Status, deployment.StatusNotFound)
}

func TestTheFirstFailureEndsThePhases(t *testing.T) {
	for script, want := range map[string]struct {
		status int
		reason string
	}{
		"#!/bin/sh\nexit 7":     {status: 7, reason: "configure.d/30-bad failed with exit status 7"},
		"#!/bin/sh\nkill -9 $$": {status: 137, reason: "was ended by SIGKILL"},
		"#!/absent/bash\n":      {status: 127, reason: `needs "/absent/bash"`},
		"#!/\n":                 {status: 126, reason: "cannot be started"},
	} {
		r := newRig(t)
		r.write("configure.d/30-bad", script)
		r.named("configure.d/40-later", "error.d/1-handler", "error.d/3-unreached")
		r.write("error.d/2-bad", "#!/bin/sh\nexit 2")

		failure := r.run("render 1-handler")
		testkit.Equal(t, "status", failure.Status, want.status)
		testkit.Contains(t, failure.Reason, want.reason)
		testkit.Contains(t, r.logged.String(), "error.d/2-bad failed")
	}
}

func TestAFailureHasTheEndsOfItsOwnOutput(t *testing.T) {
	r := newRig(t)
	r.Stdout = &testkit.Buffer{}
	r.named("pre-configure.d/10-earlier")
	r.write("pre-configure.d/20-bad", "#!/bin/sh\necho START; head -c 3000000 /dev/zero; echo END; echo why >&2; false")

	failure := r.run("")
	testkit.Equal(t, "stderr", failure.Stderr, "why\n")
	testkit.Equal(t, "start", failure.Stdout[:6], "START\n")
	testkit.Equal(t, "it is cut", len(failure.Stdout) < 2<<20 && strings.HasSuffix(failure.Stdout, "END\n"), true)
}

func TestAFolderThatIsALinkIsFollowed(t *testing.T) {
	r := newRig(t)
	r.named("elsewhere/10-a")
	testkit.Check(t, os.Symlink("elsewhere", r.dir+"/configure.d"))

	r.succeed("10-a render deploy report")
}

func TestTheEnvironmentIsSourcedForEachPhaseThatHasAFolder(t *testing.T) {
	for _, shell := range []string{"bash", "sh"} {
		t.Run(shell, func(t *testing.T) {
			r := newRig(t)
			if shell == "sh" {
				r.Folder.Env = r.Folder.Env.With("PATH", r.dir+"/bin")
				r.write("bin/env", "#!/bin/sh\nexec /usr/bin/env \"$@\"\n")
			}
			r.write("environment.d/10-a.bash",
				"export V=:a; PATH=/absent; cd \"$DIR/configure.d\"; umask 077; echo sourced")
			r.write("environment.d/9-b", "V=\"$V:b\"; export LINES_OF='1\n2=3'")
			r.write("environment.d/left~", "exit 1")
			r.write("configure.d/30-a", "#!/bin/sh\necho \"${PWD##*/} $(umask) $LINES_OF\"")

			r.succeed("sourced render:a:b configure.d 0077 1 2=3 deploy:a:b report")
		})
	}
}

func TestAnEnvironmentThatCannotBeSourced(t *testing.T) {
	for _, text := range []string{"false", "echo $UNSET", "if", "exit 3"} {
		r := newRig(t)
		r.write("environment.d/10-a", text)
		r.named("configure.d/10-a")

		testkit.Contains(t, r.run("").Reason, "sourcing environment.d failed")
	}
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	base := func(env ...string) string { return Find(textfile.Root(dir), env).Base }
	testkit.Equal(t, "with neither", base(), DefaultBase)

	testkit.Check(t, os.MkdirAll(dir+OldBase, 0o755))
	testkit.Equal(t, "with the old one", base(), OldBase)

	testkit.Check(t, os.MkdirAll(dir+DefaultBase, 0o755))
	testkit.Equal(t, "with both", base(), DefaultBase)
	testkit.Equal(t, "with the variable", base(BaseVariable+"=/own"), "/own")
}

func TestTheLock(t *testing.T) {
	path := t.TempDir() + "/var/run/" + LockName
	take := func() *Lock {
		lock, err := TryLock(path)
		testkit.Check(t, err)

		return lock
	}

	lock := take()
	lock.Note("configure.d/10-a")
	_, err := TryLock(path)
	testkit.Equal(t, "it is held", errors.Is(err, ErrLocked), true)
	testkit.Equal(t, "step", ReadProgress(path).Step, "configure.d/10-a")

	// A failure is told of until the phases succeed.
	lock.NoteEnd(errors.New("no disk"))
	lock.Release()
	lock = take()
	testkit.Equal(t, "failure", ReadProgress(path).Failure, "no disk")
	lock.NoteEnd(nil)
	lock.Release()
	testkit.Equal(t, "contents", testkit.Read(t, path), "")

	_, err = TryLock(path + "/below")
	testkit.Problem(t, err, "refresh.locked", "cannot take the lock")
}
