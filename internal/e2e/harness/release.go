package harness

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// CheckOut returns a folder with the source of a commit.
func CheckOut(t *testing.T, commit string) string {
	dir := t.TempDir()
	testkit.Tool(t, "git", "-C", testkit.Repo(t, ""), "archive", "-o", dir+"/source.tar", commit)
	testkit.Tool(t, "tar", "-C", dir, "-xf", dir+"/source.tar")

	return dir
}
