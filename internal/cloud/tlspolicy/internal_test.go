package tlspolicy

import (
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAWantOfDescriptorsIsNotRemembered(t *testing.T) {
	remembered := map[syscall.Errno]bool{syscall.EMFILE: false, syscall.EACCES: true}
	for errno, want := range remembered {
		policy := &Policy{Warnings: []error{&fs.PathError{Op: "open", Path: "ca.pem", Err: errno}}}
		testkit.Equal(t, "remembered after "+errno.Error(), policy.followsFromInputs(), want)
	}
}

func TestADistributionsBundleIsCopiedIfItIsSafe(t *testing.T) {
	contents := "# a comment\n" + testkit.Issue(t, pki.CA("System"), nil).PEM()
	path := testkit.Write(t, t.TempDir()+"/bundle.pem", contents)
	variables := map[string]string{"SSL_CERT_FILE": path}
	bundle := func() string {
		getenv := func(name string) string { return variables[name] }
		built, _ := systemSources(t.Context(), getenv, []string{path}).Build()

		return string(built)
	}

	testkit.Equal(t, "bundle", bundle(), contents)

	testkit.Check(t, os.Chmod(path, 0o666))
	testkit.Equal(t, "a bundle that anyone could change", bundle(), "")
}
