package certfile_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWalkEntersEachWantedFolderOnce(t *testing.T) {
	image := t.TempDir()
	for _, name := range []string{"certs/.hidden", "certs/a", "certs/unwanted/b", "elsewhere/c"} {
		testkit.Write(t, image+"/"+name, "")
	}
	for link, target := range map[string]string{"dangling": "/gone", "link": "/elsewhere", "loop": "."} {
		testkit.Check(t, os.Symlink(target, image+"/certs/"+link))
	}

	var visited []string
	certfile.Walk(textfile.Root(image), "/certs", func(entry certfile.Entry) bool {
		visited = append(visited, entry.Path)
		testkit.Equal(t, entry.Path+" has an error", entry.Err != nil, entry.Path == "/certs/dangling")

		return entry.Path != "/certs/unwanted"
	})

	const want = "/certs /certs/a /certs/dangling /certs/link /certs/link/c /certs/loop /certs/unwanted"
	testkit.Equal(t, "visited", strings.Join(visited, " "), want)
}

func TestSystemPathsNamesWhatWouldComeFirst(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Write(t, "file", "")
	testkit.Write(t, "dir/ca", "")
	env := map[string]string{"CURL_CA_BUNDLE": "curl", "SSL_CERT_FILE": "file", "SSL_CERT_DIR": "gone:dir"}

	found, absent := certfile.SystemPaths(func(name string) string { return env[name] })

	testkit.Equal(t, "found", fmt.Sprint(found), "[file dir]")
	testkit.Equal(t, "absent", fmt.Sprint(absent), "[curl gone]")
}
