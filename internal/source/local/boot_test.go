package local

import (
	"os"
	"testing"
	"testing/synctest"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

// newBoot returns a Source of the files 1, 2 and 3 in dir, and of the copies user-data and user-data-2.
func newBoot(dir string) (*Source, *testkit.Buffer) {
	log, logged := testkit.Log()
	places := userdata.Places{Files: []string{dir + "/user-data", dir + "/user-data-2"}}
	given := UserData{Reader: userdata.Reader{Places: places}}

	return Boot([]string{dir + "/1", dir + "/2", dir + "/3"}, given, 1<<20, log), logged
}

func TestWithNoFileTheBootMetadataComesFromUserData(t *testing.T) {
	dir := t.TempDir()
	s, _ := newBoot(dir)
	sourcetest.Gives(t, s, "")

	metadata := testkit.JSON(t, testkit.Case(t, "metadata/boot-cfn.json")).Compact()
	for _, raw := range []string{
		testkit.Case(t, "user-data/heat-nonascii.mime"),
		testkit.Case(t, "user-data/ignition-magnum.json"),
		heatsim.UserData("", metadata),
	} {
		testkit.Write(t, dir+"/user-data", raw)
		sourcetest.Gives(t, s, "heat_local="+metadata)
	}

	testkit.Write(t, dir+"/2", "{")
	sourcetest.Gives(t, s, "heat_local="+metadata)

	testkit.Write(t, dir+"/user-data", "")
	sourcetest.Fails(t, s, problem.Malformed, "cut short")
}

func TestTheFirstUsableCopyOfUserDataIsTaken(t *testing.T) {
	dir := t.TempDir()
	s, logged := newBoot(dir)
	testkit.Write(t, dir+"/user-data-2", heatsim.UserData("", `{"copy":2}`))

	testkit.Write(t, dir+"/user-data", heatsim.UserData("", `{"copy":1}`))
	sourcetest.Gives(t, s, `heat_local={"copy":1}`)

	testkit.Write(t, dir+"/user-data", "#cloud-config\n")
	sourcetest.Gives(t, s, `heat_local={"copy":2}`)
	testkit.Equal(t, "log", logged.String(), "")

	testkit.Write(t, dir+"/user-data", heatsim.UserData("", "[]"))
	sourcetest.Gives(t, s, `heat_local={"copy":2}`)
	testkit.Contains(t, logged.String(), "skipped: cfn-init-data in "+dir+"/user-data holds a list")

	testkit.Check(t, os.Remove(dir+"/user-data"))
	testkit.Check(t, os.Chmod(dir+"/user-data-2", 0o666))
	sourcetest.Fails(t, s, problem.Unreadable, "world-writable")
}

func TestFilesAreMergedAndABadOneIsSkipped(t *testing.T) {
	dir := t.TempDir()
	s, logged := newBoot(dir)
	testkit.Write(t, dir+"/user-data", heatsim.UserData("", `{"unused":1}`))

	testkit.Write(t, dir+"/1", "{}")
	sourcetest.Gives(t, s, "")

	testkit.Write(t, dir+"/1", `{"a": {"x": 1}, "b": 1}`)
	testkit.Write(t, dir+"/3", `{"a": {"y": 2}}`)
	for _, bad := range []string{"{", "[]"} {
		testkit.Write(t, dir+"/2", bad)
		sourcetest.Gives(t, s, `heat_local={"a":{"y":2},"b":1}`)
	}
	testkit.Contains(t, logged.String(), "heat_local: skipped: "+dir+"/2", "cut short", "holds a list")
}

// In virtual time the files' own times are far from now, so only a change makes it read again.
func TestBootMetadataThatArrivesLateIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, _ := newBoot(dir)
		sourcetest.Gives(t, s, "")

		testkit.Write(t, dir+"/user-data", heatsim.UserData("", `{"a":1}`))
		sourcetest.Gives(t, s, `heat_local={"a":1}`)

		testkit.Write(t, dir+"/3", `{"a":2}`)
		sourcetest.Gives(t, s, `heat_local={"a":2}`)
	})
}

func TestAReadingIsTakenOverWithItsWarnings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		testkit.Write(t, dir+"/1", `{"a":1}`)
		testkit.Write(t, dir+"/2", "{")
		earlier, _ := newBoot(dir)
		first := sourcetest.Gives(t, earlier, `heat_local={"a":1}`)

		s, logged := newBoot(dir)
		second := sourcetest.Gives(t, s.After(earlier), `heat_local={"a":1}`)
		testkit.Equal(t, "was read again", &first.Documents[0] != &second.Documents[0], false)
		testkit.Contains(t, logged.String(), "heat_local: skipped: "+dir+"/2")

		testkit.Write(t, dir+"/2", `{"a":2}`)
		sourcetest.Gives(t, s, `heat_local={"a":2}`)
	})
}
