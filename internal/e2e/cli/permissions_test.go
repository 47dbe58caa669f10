package cli

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	testkit.Check(t, err)

	return info.Mode()
}

func TestTheAgentClosesTheFilesThatHoldItsKey(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	g := guest.Of(t, program(t), heat, "true")
	g.Write("os-collect-config.conf.d/cloud.conf", "[DEFAULT]\ninstance_id_file = @/cloud/instance-id\n")
	g.Write("cloud/cfn-init-data", heat.BootMetadata(heat.URL))
	g.Write("cloud/cfn-userdata", "cfn-init --secret-key s")
	g.Write("templates"+g.Write("os-collect-config.conf.d/to-be-rendered.conf", ""), "")

	want := map[string]fs.FileMode{
		"os-collect-config.conf":                       0o600,
		"os-collect-config.conf.d/to-be-rendered.conf": 0o600,
		"os-collect-config.conf.d/cloud.conf":          0o644,
		"cloud/cfn-init-data":                          0o600,
		"cloud/cfn-userdata":                           0o600,
	}
	for name := range want {
		testkit.Check(t, os.Chmod(g.Path(name), 0o644))
	}

	g.Run(0, "collect", "--dry-run")
	testkit.Equal(t, "the mode after a dry run", modeOf(t, g.Path("os-collect-config.conf")), 0o644)

	g.Run(0, "collect", "--once")
	for name, mode := range want {
		testkit.Equal(t, name, modeOf(t, g.Path(name)), mode)
	}
}

func TestRenderKeepsTheAgentsConfigPrivate(t *testing.T) {
	g := guest.New(t, program(t), "")
	g.Write("data.json", `{"key": "secret"}`)
	g.Write("templates/etc/os-collect-config.conf", "# {{key}}")
	g.Write("templates/etc/os-collect-config.conf.d/new.conf", "# {{key}}")
	g.Write("templates/var/run/heat-config/heat-config", "{{key}}")
	testkit.Check(t, os.Chmod(g.Write("out/etc/os-collect-config.conf", ""), 0o644))

	g.Run(0, "render", "--output=out", "--fallback-metadata", "--metadata", "data.json")

	testkit.Equal(t, "an old file", modeOf(t, g.Path("out/etc/os-collect-config.conf")), 0o600)
	testkit.Equal(t, "a new file", modeOf(t, g.Path("out/etc/os-collect-config.conf.d/new.conf")), 0o600)
	testkit.Equal(t, "the deployments", modeOf(t, g.Path("out/var/run/heat-config/heat-config")), 0o600)
}

func TestNothingIsWorldWritableUnderUmaskZero(t *testing.T) {
	s := newSite(t)
	s.list(s.config("step", "step", 0, untilGo))
	s.Prefix = []string{"sh", "-c", `umask 0; exec "$@"`, "sh"}

	// The script's own file is its own affair.
	s.Write("started", "")

	agent := s.Start(
		"--cachedir=new/cache", "--backup-cachedir=newer/backup", "--log-file=log", "--tls-export-bundle=made/ca.pem",
		"--tls-ca-url", testkit.Serve(t, testkit.Answer(http.StatusOK, s.heat.CA.PEM()), nil),
		"--tls-ca-fingerprint", certfile.Fingerprint(s.heat.CA.Cert))
	s.AwaitFile("started", "\n")

	// What a running script is given is gone afterwards.
	wantNoneWith(t, 0o022, s.Dir)

	s.Write("go", "")
	s.awaitHeard("step=0")
	s.AwaitFile("new/cache/cfn.json.last", "step")
	agent.Stop(syscall.SIGTERM)

	wantNoneWith(t, 0o022, s.Dir)
	testkit.Equal(t, "has the bundle and the backup", s.Has("made/ca.pem") && s.Has("newer/backup/cfn.json"), true)
}

func TestRefreshAndRenderMakeNothingWorldWritableUnderUmaskZero(t *testing.T) {
	s := newRefreshSite(t)
	s.Prefix = []string{"sh", "-c", `umask 0; exec "$@"`, "sh"}
	s.Write("templates"+s.Path("by/refresh/colour"), "{{colour}}")
	s.list(s.settings("first", 0, "red"))

	s.Run(0, "collect", "--once", "--command="+justRefresh+" --lockfile "+s.Path("new/run/lock"))
	s.Run(0, "render", "--output=by/render", "--fallback-metadata", "--metadata", "cache/first.json")

	// As with os-apply-config, the umask says whether the group may write to a template's folders.
	wantNoneWith(t, 0o002, s.Dir)
	testkit.Equal(t, "has the lock", s.Has("new/run/lock"), true)
	testkit.Equal(t, "refresh's file", s.Read("by/refresh/colour"), "red")
	testkit.Equal(t, "render's file", s.Read("by/render"+s.Path("by/refresh/colour")), "red")
}

func wantNoneWith(t *testing.T, bits fs.FileMode, top string) {
	t.Helper()
	visit := func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}

		// A temporary file may be gone by now, and a link's mode means nothing.
		if err == nil && info.Mode()&fs.ModeSymlink == 0 && info.Mode()&bits != 0 {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}

		return nil
	}

	testkit.Check(t, filepath.WalkDir(top, visit))
}
