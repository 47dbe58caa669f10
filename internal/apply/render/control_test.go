package render

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAModeIsAppliedAndOneThatLooksOctalGetsAWarning(t *testing.T) {
	for text, want := range map[string]fs.FileMode{"400": 0o620, "0400": 0o400, "384": 0o600, "0000": 0} {
		log, logged := testkit.Log()

		c, err := readControl(t.Context(), Options{Log: log}, testkit.Write(t, t.TempDir()+"/a.oac", "mode: "+text))
		testkit.Check(t, err)

		testkit.Equal(t, text, file{control: c}.access(nil).Mode, want)
		testkit.Equal(t, text+" warns", strings.Contains(logged.String(), "means 0620. Fix: write 0400"), text == "400")
	}
}

func TestAnOwnerMayBeKnownOnlyToADirectory(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir+"/getent", "#!/bin/sh\necho far:x:7001:7002::/home/far:/bin/sh\n")
	opts := Options{Env: process.Env{"PATH=" + dir}}

	c, err := readControl(t.Context(), opts, testkit.Write(t, dir+"/a.oac", "owner: far\ngroup: far\n"))
	testkit.Check(t, err)

	testkit.Equal(t, "ids", [2]int{c.uid, c.gid}, [2]int{7001, 7001})
}

func TestAnExecutableTemplatesComplaintIsMasked(t *testing.T) {
	var stderr strings.Builder
	opts := Options{Stderr: &stderr}
	data := testkit.JSON(t, `{"os-collect-config": {"cfn": {"secret_access_key": "the-servers-key"}}}`)
	template := testkit.Write(t, t.TempDir()+"/a", "#!/bin/sh -e\r\ncat >&2\r\necho >&2\r\nfalse\r\ntrue\r\n")

	err := runTemplate(t.Context(), opts, template, data, &output{room: 100})

	testkit.Contains(t, err.Error(), "exit status 1")
	testkit.Contains(t, stderr.String(), `"secret_access_key": "***"`)
}
