package userdata_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const onDrive = "drive/openstack/latest/user_data"

func bootedWith(metadata string) string { return heatsim.UserData("#!/bin/sh", metadata) }

// A cached is a Reader of the files a and b and of a drive, in a working folder of its own.
type cached struct {
	userdata.Reader
	t   *testing.T
	log *testkit.Buffer
}

func newCached(t *testing.T) *cached {
	t.Chdir(t.TempDir())
	logger, log := testkit.Log()
	places := userdata.Places{Files: []string{"a", "b"}, Drives: []string{"drive"}}

	return &cached{Reader: userdata.Reader{Places: places, Cache: userdata.NewCache(logger)}, t: t, log: log}
}

// gives checks the boot metadata in each place, and how many unwrappings there have been in all.
func (c *cached) gives(want string, unwrappings int) {
	c.t.Helper()
	copies, skipped := c.Read()

	var got []string
	for _, found := range copies {
		got = append(got, found.Place+"="+string(found.InitData))
	}
	for _, err := range skipped {
		got = append(got, err.Error())
	}

	testkit.Equal(c.t, "copies", strings.Join(got, " "), want)
	testkit.Equal(c.t, "unwrappings", strings.Count(c.log.String(), "unwrapping"), unwrappings)
}

func TestOnlyNewBytesAreUnwrapped(t *testing.T) {
	steps := func(t *testing.T) {
		c := newCached(t)
		c.gives("", 0)

		testkit.Write(t, "a", bootedWith("1"))
		testkit.Write(t, onDrive, bootedWith("1"))
		c.gives("a=1 drive=1", 1)
		c.gives("a=1 drive=1", 1)

		testkit.Write(t, "a", bootedWith("1"))
		testkit.Write(t, "b", bootedWith("2"))
		c.gives("a=1 b=2 drive=1", 2)

		testkit.Write(t, onDrive, bootedWith("3"))
		c.gives("a=1 b=2 drive=3", 3)

		testkit.Check(t, os.Remove("a"))
		testkit.Check(t, os.Chmod("b", 0o602))
		c.gives("drive=3 user_data in b is skipped: it is world-writable", 3)
	}

	t.Run("just written", steps)
	// In virtual time the files' own times are far from now.
	t.Run("long at rest", func(t *testing.T) { synctest.Test(t, steps) })
}

func TestFilesAtRestAreNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCached(t)
		const size = 1 << 20
		testkit.Write(t, "a", heatsim.UserData("#!"+strings.Repeat(" ", size), "1"))
		c.gives("a=1", 1)

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c.gives("a=1", 1)
		runtime.ReadMemStats(&after)

		testkit.Equal(t, "made room for the file", after.TotalAlloc-before.TotalAlloc >= size, false)
	})
}

func TestOtherPlacesAndNeedsAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCached(t)
		ca := testkit.Issue(t, pki.CA("CA"), nil)
		config := fmt.Sprintf("#cloud-config\nwrite_files: [{path: /own/ca, content: %q}]", ca.PEM())
		testkit.Write(t, "a", heatsim.UserData(config, "1"))
		testkit.Write(t, "c", heatsim.UserData(config, "1"))
		c.gives("a=1", 1)

		c.Files = []string{"c"}
		c.gives("c=1", 1)
		before, _ := c.Read()

		c.Needs = userdata.Needs{CADirs: []string{"/own"}, Files: []string{"/own/ca"}}
		c.gives("c=1", 2)
		after, _ := c.Read()

		describe := func(found userdata.Copy) string {
			return fmt.Sprintf("%d %d %s", len(found.CAs.Trusted), len(found.CAs.Ignored), found.Files["/own/ca"])
		}
		testkit.Equal(t, "before", describe(before[0]), "0 1 ")
		testkit.Equal(t, "after", describe(after[0]), "1 0 "+ca.PEM())
	})
}

func TestARefusalIsRememberedToo(t *testing.T) {
	c := newCached(t)
	testkit.Write(t, "a", strings.Repeat("Content-Type: text/plain\n\n", userdata.MaxDepth+2))

	for range 2 {
		c.gives("user_data in a is skipped: its parts nest deeper than the limit of 16", 1)
	}
}

func TestReadersAtOnceUnwrapOnce(t *testing.T) {
	c := newCached(t)
	testkit.Write(t, "a", bootedWith("1"))

	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() { c.gives("a=1", 1) })
	}
	readers.Wait()
}

func TestTheWorkloadIsNotKept(t *testing.T) {
	const size = 2 << 20
	c := newCached(t)
	ca := testkit.Issue(t, pki.CA("CA"), nil)
	script := "#!/bin/sh\ncat >/etc/ssl/certs/ca-certificates.crt <<EOF\n" + ca.PEM() + "EOF\n"
	testkit.Write(t, "a", heatsim.UserData(script+strings.Repeat("echo hi\n", size/8), "1"))
	testkit.Write(t, "b", "#cloud-config\nwrite_files: [{path: /big, content: "+strings.Repeat("x", size)+"}]")

	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)

		return int64(stats.HeapAlloc)
	}

	before := inUse()
	c.gives("a=1 b=", 2)
	if kept := inUse() - before; kept > size/4 {
		t.Errorf("%d bytes are kept", kept)
	}

	copies, _ := c.Read()
	testkit.Equal(t, "CAs", len(copies[0].CAs.Trusted), 1)
}
