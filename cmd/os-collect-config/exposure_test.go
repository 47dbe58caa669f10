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
	wantNoneWorldWritable(t, s.Dir)

	s.Write("go", "")
	s.awaitHeard("step=0")
	s.AwaitFile("new/cache/cfn.json.last", "step")
	agent.Stop(syscall.SIGTERM)

	wantNoneWorldWritable(t, s.Dir)
	testkit.Equal(t, "has the bundle and the backup", s.Has("made/ca.pem") && s.Has("newer/backup/cfn.json"), true)
}

func wantNoneWorldWritable(t *testing.T, top string) {
	t.Helper()
	visit := func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}

		// A temporary file may be gone by now, and a link's mode means nothing.
		if err == nil && info.Mode()&fs.ModeSymlink == 0 && info.Mode()&0o022 != 0 {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}

		return nil
	}

	testkit.Check(t, filepath.WalkDir(top, visit))
}
