package main

import (
	"io/fs"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestADryRunShowsStringsOnlyOnRequest(t *testing.T) {
	metadata := `{"pw": "hunter2", "wifi": {"psk": "open sesame"}, "l": [{"name": "swordfish"}], "port": 3306,
		"echo": "` + testkit.Secret + `"}`
	g := guest.Of(t, program(t), testkit.NewHeat(t, metadata), "true")
	secrets := []string{"hunter2", "open sesame", "swordfish", testkit.Secret}

	masked := g.Run(0, "collect", "--dry-run")
	testkit.Contains(t, masked.Stdout, "+ wifi.psk: ***", "+ port: 3306")
	testkit.Lacks(t, masked.Stdout+masked.Stderr, secrets...)

	testkit.Contains(t, g.Run(0, "collect", "--dry-run", "--show-secrets").Stdout, secrets...)
	testkit.Contains(t, g.Run(2, "collect", "--once", "--show-secrets").Stderr, "needs --dry-run")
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
