package local

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

func TestEachVisibleFileIsADocument(t *testing.T) {
	dir := t.TempDir()
	log, logged := sourcetest.Log()
	s := Folders([]string{dir + "/absent", dir}, true, 100, log)
	sourcetest.Gives(t, s, "")

	testkit.Write(t, dir+"/b", "\ufeff[1]\r\n")
	testkit.Write(t, dir+"/A.json", "\xff\xfe{\x00}\x00")
	testkit.Write(t, dir+"/.hidden", "?")
	testkit.Write(t, dir+"/sub/c", "?")
	testkit.Check(t, os.Symlink("gone", dir+"/dangling"))
	sourcetest.Gives(t, s, "A.json={} b=[1]")
	testkit.Equal(t, "warnings", strings.Count(logged.String(), " WARNING "), 2)
	testkit.Contains(t, logged.String(), "local: "+dir+"/absent does not exist", "dangling is skipped")

	testkit.Check(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	sourcetest.Gives(t, s, "A.json={} b=[1]")
	testkit.Contains(t, logged.String(), "pipe is skipped")
}

func TestDocumentsAreSortedAcrossFolders(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir+"/1/b", "1")
	testkit.Write(t, dir+"/2/a", "2")
	testkit.Write(t, dir+"/2/b", "3")
	log, logged := testkit.Log()

	sourcetest.Gives(t, Folders([]string{dir + "/1", dir + "/unexpected", dir + "/2"}, false, 100, log), "a=2 b=1 b=3")

	testkit.Equal(t, "log", logged.String(), "")
}

func TestOneBadFileTakesTheSourceDown(t *testing.T) {
	dir := t.TempDir()
	s := Folders([]string{dir}, true, 100, sourcetest.Quiet())
	testkit.Write(t, dir+"/a", "{}")

	testkit.Write(t, dir+"/b", "{\n\"a\": 1,\n}")
	sourcetest.Fails(t, s, problem.Malformed, dir+"/b", "line 3", "trailing comma")

	testkit.Write(t, dir+"/b", strings.Repeat(" ", 101))
	sourcetest.Fails(t, s, problem.TooLarge, "max_metadata_size")

	testkit.Check(t, os.Chmod(testkit.Write(t, dir+"/b", "1"), 0o666))
	sourcetest.Fails(t, s, problem.Unreadable, "world-writable", "chmod o-w "+dir+"/b")
}

func TestABadFolderTakesTheSourceDown(t *testing.T) {
	dir := t.TempDir()
	file := testkit.Write(t, dir+"/file", "{}")
	sourcetest.Fails(t, Folders([]string{file}, true, 100, sourcetest.Quiet()), problem.Unreadable)

	testkit.Check(t, os.Chmod(dir, 0o777))
	sourcetest.Fails(t, Folders([]string{dir}, true, 100, sourcetest.Quiet()), problem.Unreadable, "world-writable")
}

// In virtual time the files' own times are far from now, as they are in a guest at rest.
func TestFilesAreReadAgainOnlyAfterAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := testkit.Write(t, dir+"/1/a", "1")
		s := Folders([]string{dir + "/1", dir + "/2"}, false, 100, sourcetest.Quiet())

		first := sourcetest.Gives(t, s, "a=1")
		second := sourcetest.Gives(t, s, "a=1")
		testkit.Equal(t, "read again", &first.Documents[0] != &second.Documents[0], false)

		testkit.Check(t, os.WriteFile(path, []byte("22"), 0o600))
		sourcetest.Gives(t, s, "a=22")

		testkit.Write(t, dir+"/2/b", "3")
		sourcetest.Gives(t, s, "a=22 b=3")
	})
}
