package stamp

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// afterSettling returns a start of reading for which all earlier changes to files are old, and all
// later ones recent. File times move in ticks, so it waits for the next.
func afterSettling(t *testing.T) time.Time {
	probe := t.TempDir() + "/probe"
	first, _ := stat(testkit.Write(t, probe, ""))

	next := first
	testkit.Eventually(t, "file times to move on", func() bool {
		next, _ = stat(testkit.Write(t, probe, ""))

		return next.changed > first.changed
	})

	return time.Unix(0, next.changed).Add(granularity)
}

func TestAStampNoticesChanges(t *testing.T) {
	path := t.TempDir() + "/file"
	for _, contents := range []string{"appears", "and then grows", "and is swapped"} {
		stamp := Take(afterSettling(t), []string{path})
		testkit.Equal(t, "current before the file "+contents, stamp.Current(), true)

		testkit.Check(t, os.WriteFile(path, []byte(contents), 0o600))
		testkit.Equal(t, "current after the file "+contents, stamp.Current(), false)
	}

	stamp := Take(afterSettling(t), []string{path})
	testkit.Check(t, os.Remove(path))
	testkit.Equal(t, "current after the file goes", stamp.Current(), false)
}

func TestWhatIsNotKnownIsNotCurrent(t *testing.T) {
	justWritten := testkit.Write(t, t.TempDir()+"/file", "")

	testkit.Equal(t, "the zero stamp", Stamp{}.Current(), false)
	testkit.Equal(t, "a file changed while it was read", Take(time.Now(), []string{justWritten}).Current(), false)
	testkit.Equal(t, "a name too long", Take(afterSettling(t), []string{strings.Repeat("x", 300)}).Current(), false)
}

func TestAFileDeletedWhileItIsReadIsNotCurrent(t *testing.T) {
	for name, test := range map[string]struct{ read, removed string }{
		"the file":                    {read: "store/certs/ca.pem", removed: "store/certs/ca.pem"},
		"its folders":                 {read: "store/certs/ca.pem", removed: "store"},
		"a link":                      {read: "links/absolute", removed: "links/absolute"},
		"an absolute link's target":   {read: "links/absolute", removed: "store/certs/ca.pem"},
		"a relative link's target":    {read: "links/relative", removed: "store/certs/ca.pem"},
		"the file in a linked folder": {read: "links/folder/ca.pem", removed: "store/certs/ca.pem"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir() + "/"
			testkit.Write(t, dir+"store/certs/ca.pem", "")
			testkit.Check(t, os.Mkdir(dir+"links", 0o700))
			testkit.Check(t, os.Symlink(dir+"store/certs/ca.pem", dir+"links/absolute"))
			testkit.Check(t, os.Symlink("../store/certs/ca.pem", dir+"links/relative"))
			testkit.Check(t, os.Symlink("../store/certs", dir+"links/folder"))
			paths := []string{dir + test.read}

			began := afterSettling(t)
			testkit.Check(t, os.RemoveAll(dir+test.removed))

			testkit.Equal(t, "current", Take(began, paths).Current(), false)
			testkit.Equal(t, "current after the next reading", Take(afterSettling(t), paths).Current(), true)
		})
	}
}

func TestALoopOfLinksIsAbsent(t *testing.T) {
	loop := t.TempDir() + "/loop"
	testkit.Check(t, os.Symlink("loop", loop))

	testkit.Equal(t, "current", Take(afterSettling(t), []string{loop}).Current(), true)
}
