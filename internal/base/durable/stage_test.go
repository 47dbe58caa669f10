package durable_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func ownAccess(mode os.FileMode) durable.Access {
	return durable.Access{Mode: mode, UID: os.Geteuid(), GID: os.Getegid()}
}

func countEntries(t *testing.T, dir string) int {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testkit.Check(t, err)

	return len(entries)
}

func TestAStageWritesEveryFileAndLeavesNothingElse(t *testing.T) {
	const count = 150
	dirs := []string{t.TempDir(), t.TempDir()}
	testkit.Write(t, dirs[0]+"/.os-collect-config.0000000000/0", "from a run that was killed")

	var stage durable.Stage
	for _, dir := range dirs {
		for i := range count {
			path := fmt.Sprint(dir, "/", i)
			testkit.Check(t, stage.Update(path, durable.Bytes([]byte(path)), ownAccess(0o640)))
		}
	}
	testkit.Check(t, stage.Commit())

	for _, dir := range dirs {
		testkit.Equal(t, "entries", countEntries(t, dir), count)
		for i := range count {
			path := fmt.Sprint(dir, "/", i)
			testkit.Equal(t, "contents", testkit.Read(t, path), path)
		}
	}
}

func TestAStageReplacesOnlyWhatDiffers(t *testing.T) {
	cases := map[string]struct {
		name, text string
		mode       os.FileMode
		isKept     bool
	}{
		"the same":       {name: "/file", text: "old", mode: 0o600, isKept: true},
		"other contents": {name: "/file", text: "new", mode: 0o600},
		"another mode":   {name: "/file", text: "old", mode: 0o640},
		"a link":         {name: "/link", text: "old", mode: 0o600},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			testkit.Check(t, os.WriteFile(dir+"/file", []byte("old"), 0o600))
			testkit.Check(t, os.Symlink("file", dir+"/link"))
			before := stat(t, dir+"/file")

			var stage durable.Stage
			testkit.Check(t, stage.Update(dir+c.name, durable.Bytes([]byte(c.text)), ownAccess(c.mode)))
			testkit.Check(t, stage.Commit())

			after := stat(t, dir+c.name)
			testkit.Equal(t, "kept", os.SameFile(before, after), c.isKept)
			testkit.Equal(t, "mode", after.Mode(), c.mode)
			testkit.Equal(t, "contents", testkit.Read(t, dir+c.name), c.text)
		})
	}
}

func TestAStageNamesTheFileThatItCannotReplace(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir+"/folder/file", "")

	var stage durable.Stage
	testkit.Check(t, stage.Update(dir+"/folder", durable.Bytes(nil), ownAccess(0o600)))

	testkit.Contains(t, fmt.Sprint(stage.Commit()), "write "+dir+"/folder: ")
	testkit.Equal(t, "entries", countEntries(t, dir), 1)
}
