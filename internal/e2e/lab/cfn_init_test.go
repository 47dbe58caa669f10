//go:build lab

package lab

import (
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// units is a block for the real systemd. Its one-shot unit calls cfn-init, and its other unit notes VERSION.
const units = `{"AWS::CloudFormation::Init": {"configSets": {"default": ["outer"], "inner": ["inner"]},
	"inner": {"files": {"/srv/inner": {"content": "inner VERSION\n"}}},
	"outer": {
		"files": {
			"/etc/systemd/system/once.service": {"content":
				"[Service]\nType=oneshot\nExecStart=cfn-init --metadata-file /units.json -c inner\n"},
			"/etc/systemd/system/site.service": {"content":
				"[Service]\nExecStartPre=sh -c 'echo site VERSION >> /srv/site'\nExecStart=sleep 1000\n"}},
		"services": {"systemd": {
			"once": {"ensureRunning": true},
			"site": {"ensureRunning": true, "files": ["/etc/systemd/system/site.service"]},
			"none": {"ensureRunning": false, "enabled": false}}}}}}`

func TestAFailedPackageFailsTheStack(t *testing.T) {
	t.Parallel()

	w := harness.CreateWebStack(t, "hello")
	m, root := w.BootWithRepository(t, t.TempDir())

	testkit.Contains(t, w.Await("CREATE_FAILED"), "steps failed, and the first was: cannot install nginx")
	testkit.Equal(t, "a later file", testkit.Read(t, root+"/var/www/html/index.html"), "hello")

	t.Run("and the same systemd takes new units", func(t *testing.T) {
		for _, version := range []string{"1", "2"} {
			testkit.Write(t, root+"/units.json", strings.ReplaceAll(units, "VERSION", version))
			m.Run("timeout 30 cfn-init --metadata-file /units.json")
		}

		testkit.Equal(t, "what ran", m.Run("cat /srv/site /srv/inner"), "site 1\nsite 2\ninner 2")
	})
}
