package textfile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestRootKeepsLinksInside(t *testing.T) {
	dir := t.TempDir()
	for link, target := range map[string]string{"abs": "/etc", "up": "../../../etc", "loop": "/loop", "self": "self"} {
		testkit.Check(t, os.Symlink(target, filepath.Join(dir, link)))
	}

	t.Chdir(dir)
	for _, root := range []string{dir, "../" + filepath.Base(dir)} {
		for _, path := range []string{"/abs/passwd", "/up/passwd", "/../../etc/passwd", "etc/passwd"} {
			testkit.Equal(t, path, textfile.Root(root).Resolve(path), root+"/etc/passwd")
		}
	}

	for _, path := range []string{"/loop", "/self/file", "/loop/..", "/abs/../loop/"} {
		if _, err := textfile.Root(dir).Stat(path); !textfile.IsAbsent(err) {
			t.Errorf("the loop in %s gives %v", path, err)
		}
	}
}

func TestTheEmptyRootChangesNoPath(t *testing.T) {
	testkit.Equal(t, "path", textfile.Root("").Resolve("a/../b"), "a/../b")
}
