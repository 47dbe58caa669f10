package plan

import (
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// isOurs reports whether a shell with env would run this program for name.
func isOurs(t *testing.T, name string, env process.Env) bool {
	self, err := os.Executable()
	testkit.Check(t, err)
	target, _ := os.Readlink(child.Find(name, env))

	return target == self
}

func TestTheCommandFindsUsUnderTheOldNames(t *testing.T) {
	r := newRig(t, "collectors = local")
	r.Env = r.Env.With("PATH", t.TempDir())
	env := r.environment()

	for _, name := range OldNames() {
		testkit.Equal(t, name, isOurs(t, name, env), true)
	}
}

func TestAPythonProgramWinsForAsLongAsItCanRun(t *testing.T) {
	for _, name := range OldNames() {
		dir := t.TempDir()
		given := process.Env{"PATH=" + dir + "/bin"}
		log, logged := testkit.Log()
		withOldNames := func(env process.Env) process.Env { return WithOldNames(env, dir+"/state", log) }

		// This one is installed while the command is running.
		env := withOldNames(given)
		python := testkit.Write(t, dir+"/python", "#!/bin/sh\n")
		theirs := testkit.Write(t, dir+"/bin/"+name, "#!"+python+"\n")
		testkit.Equal(t, "at once", child.Find(name, env), theirs)
		testkit.Equal(t, "for the next command", child.Find(name, withOldNames(given)), theirs)
		testkit.Equal(t, "log", logged.String(), "")

		testkit.Check(t, os.Remove(python))
		env = withOldNames(given)
		testkit.Equal(t, "ours without Python", isOurs(t, name, env), true)
		testkit.Equal(t, "the hooks' PATH", withOldNames(env).Get("PATH"), env.Get("PATH"))
		testkit.Equal(t, "warnings", strings.Count(logged.String(), theirs+" cannot run"), 1)

		testkit.Write(t, python, "#!/bin/sh\n")
		testkit.Equal(t, "with Python back", child.Find(name, withOldNames(given)), theirs)
	}
}

func TestThePathStaysWhereNoLinkCanBeAdded(t *testing.T) {
	dir := t.TempDir()
	log, _ := testkit.Log()

	for _, stateDir := range []string{testkit.Write(t, dir+"/file", ""), dir + "/a:b"} {
		testkit.Equal(t, stateDir, WithOldNames(process.Env{"PATH=" + dir}, stateDir, log).Get("PATH"), dir)
	}
}
