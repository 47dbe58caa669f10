package trust

import (
	"fmt"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestOnlyLooseFilesAreReadInTheSharedFolder(t *testing.T) {
	ca := func(name string) string { return testkit.Issue(t, pki.CA(name), nil).PEM() }

	t.Chdir(t.TempDir())
	for _, name := range []string{"own.pem", "ca-certificates.crt", "ca-bundle.trust.crt", ".hidden", "java/a.pem"} {
		testkit.Write(t, "certs/"+name, ca(name))
	}
	testkit.Check(t, os.Symlink("java/a.pem", "certs/12345678.0"))

	files := fileSearch{loader: dirsLoader}
	files.searchLooseFiles("certs")
	found := files.finish()

	testkit.Equal(t, "anchors", len(found.Anchors), 1)
	testkit.Equal(t, "inputs", fmt.Sprint(found.Inputs), "[certs certs/own.pem]")
	testkit.Equal(t, "searched", fmt.Sprint(found.Searched), "[dirs: certs]")
}
