package child_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestFindingAProgram(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range []string{"near/tool", "a/tool/inside", "c/tool", "d/tool"} {
		testkit.Write(t, dir+"/"+name, "#!/bin/sh\n")
	}
	testkit.Write(t, dir+"/b/tool", "not executable")
	env := process.Env{strings.ReplaceAll("PATH=near::@/a:@/b:@/c:@/d", "@", dir)}

	testkit.Equal(t, "on the PATH", child.Find("tool", env), dir+"/c/tool")
	testkit.Equal(t, "absent", child.Find("other", env), "")
	testkit.Equal(t, "by its path", child.Find(dir+"/d/tool", env), dir+"/d/tool")
	testkit.Equal(t, "by a path that is no program", child.Find(dir+"/b/tool", env), "")
	testkit.Contains(t, child.Find("sh", nil), "/bin/sh")
}

func TestAMissingInterpreter(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir+"/env", "#!/bin/sh\n")
	testkit.Write(t, dir+"/here", "#!/bin/sh\n")
	testkit.Check(t, os.Symlink("gone", dir+"/dangling"))
	env := process.Env{"PATH=" + dir}

	for script, want := range map[string]string{
		"#!@/here -e\n":                     "",
		"#!@/gone\n":                        "@/gone",
		"#! \t@/gone -s\nimport os":         "@/gone",
		"#!@/gone":                          "@/gone",
		"#!@/dangling\n":                    "@/dangling",
		"#!@/here\r\n":                      "",
		"\ufeff# Licence\n#!@/gone\r\n":     "@/gone",
		"#!@/env here\n":                    "",
		"#!@/env gone\n":                    "gone",
		"#!@/env @/gone\n":                  "@/gone",
		"#!@/absent/env here\n":             "@/absent/env",
		"#!@/env -S here -u\n":              "",
		"#!@/env -S gone -u\n":              "gone",
		"#!@/env -Sgone -u\n":               "gone",
		"#!@/env --split-string=A=b gone\n": "gone",
		"#!@/env -S PATH=/opt gone\n":       "",
		"#!@/env -S -u NAME here\n":         "",
		"#!@/env -S ${HOME}/gone\n":         "",
		"#!@/env\n":                         "",
		"#!\n":                              "",
		"echo no first line\n#!@/gone\n":    "",
		"\x7fELF":                           "",
		"":                                  "",
	} {
		path := testkit.Write(t, dir+"/script", strings.ReplaceAll(script, "@", dir))
		name, missing := child.MissingInterpreter(path, env)

		testkit.Equal(t, script, name, strings.ReplaceAll(want, "@", dir))
		testkit.Equal(t, script+" lacks one", missing, want != "")
	}

	testkit.Check(t, syscall.Mkfifo(dir+"/pipe", 0o700))
	for _, path := range []string{dir, dir + "/absent", dir + "/pipe"} {
		_, missing := child.MissingInterpreter(path, env)
		testkit.Equal(t, path, missing, false)
	}
}
