//go:build compat

package compat

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

var renderSeed = flag.Uint64("render.seed", 1, "the seed of the cases that os-apply-config is compared on")

// lay makes c's folder. Old files belong to somebody else, to show who keeps an owner.
func (c renderCase) lay(t *testing.T, dir string) {
	described, err := json.Marshal(c)
	testkit.Check(t, err)
	testkit.Write(t, dir+"/case.json", string(described))

	for name, contents := range c.files {
		path := filepath.Join(dir, name)
		if target, isLink := strings.CutPrefix(contents, linkTo); isLink {
			testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
			testkit.Check(t, os.Symlink(target, path))
		} else {
			testkit.Check(t, os.Chown(testkit.Write(t, path, contents), 5, 6))
		}
	}
}

// renderedIn describes each thing in a case's output folder, by its name.
func renderedIn(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	describe := func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			stat, _ := info.Sys().(*syscall.Stat_t)
			data, _ := os.ReadFile(path)
			found[strings.TrimPrefix(path, dir)] = fmt.Sprintf("%s %d:%d %q", info.Mode(), stat.Uid, stat.Gid, data)
		}

		return nil
	}
	testkit.Check(t, filepath.Walk(dir+"/out", describe))

	return found
}

// replayInPython runs Debian's program in each folder. As root it insists on a log in /var/log.
func replayInPython(t *testing.T, dirs []string) {
	const hideLogs = `mount -t tmpfs scratch /var/log && exec "$@"`
	args := []string{
		"--mount", "sh", "-c", hideLogs, "-",
		"/usr/bin/python3", testkit.Repo(t, "testdata/lab/replay.py"), "/usr/bin/os-apply-config",
	}

	cmd := exec.Command("unshare", append(args, dirs...)...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "LANG=C.UTF-8"}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %.4000s", err, out)
	}
}

// compare runs our program in ours, wants what Python's left in theirs, and returns the exit code.
func (c renderCase) compare(t *testing.T, ours, theirs string) int {
	var stdout, stderr strings.Builder
	cmd := exec.Command(harness.Binary(t), c.Args...)
	cmd.Args[0] = "os-apply-config"
	cmd.Dir = ours
	cmd.Env = append([]string{"PATH=/usr/bin:/bin"}, c.Env...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr

	_ = cmd.Run() // the exit code says how it went
	code := cmd.ProcessState.ExitCode()
	if c.mayLackAnEnd && strings.Contains(stderr.String(), "has no closing tag") {
		return code
	}

	// Python succeeds without what it was told to read, and may then blank every file.
	refusal := regexp.MustCompile(`error: .*(file .* does not exist|no folder of templates|there is no metadata)`)
	if refusal.MatchString(stderr.String()) {
		t.Logf("refused: %q %q", c.Env, c.Args)
		testkit.Equal(t, "exit code", code, 1)

		return code
	}

	testkit.Equal(t, "exit code", fmt.Sprint(code), testkit.Read(t, theirs+"/code"))
	testkit.Equal(t, "output", stdout.String(), testkit.Read(t, theirs+"/stdout"))

	got := renderedIn(t, ours)
	want := renderedIn(t, theirs)
	testkit.Equal(t, "number of files", len(got), len(want))
	for name := range want {
		source := c.files["t"+strings.TrimPrefix(name, "/out")]
		testkit.Equal(t, fmt.Sprintf("%s, from %q,", name, source), got[name], want[name])
	}

	if t.Failed() {
		t.Logf("%q %q\n%.2000q\n%.2000s", c.Env, c.Args, c.files, stderr.String())
	}

	return code
}

func TestSameAsOSApplyConfig(t *testing.T) {
	t.Parallel()

	g := renderGenerator{Rand: rand.New(rand.NewPCG(*renderSeed, 0))}
	cases := append(g.oddities(), g.typed()...)
	for i := range 80 {
		cases = append(cases, g.junk(), g.query())
		if i%4 == 0 {
			cases = append(cases, g.tree())
		}
	}

	ours, theirs := t.TempDir(), t.TempDir()
	var dirs []string
	for i, c := range cases {
		dirs = append(dirs, fmt.Sprint(theirs, "/", i))
		c.lay(t, dirs[i])
		c.lay(t, fmt.Sprint(ours, "/", i))
	}
	replayInPython(t, dirs)

	codes := map[int]int{}
	for i, c := range cases {
		t.Run(fmt.Sprint(i), func(t *testing.T) { codes[c.compare(t, fmt.Sprint(ours, "/", i), dirs[i])]++ })
	}

	t.Logf("cases by exit code: %v", codes)
	if codes[0] < len(cases)/3 || len(codes) != 4 {
		t.Error("too few cases succeed, or an exit code never occurs")
	}
}
