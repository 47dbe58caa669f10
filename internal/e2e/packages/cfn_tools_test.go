//go:build packages

package packages

import (
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// buildRPM writes one to served/noarch in dir.
func buildRPM(t *testing.T, dir, header, body string) {
	const common = "\nRelease: 1\nSummary: x\nLicense: x\nBuildArch: noarch\n%description\n"

	spec := testkit.Write(t, dir+"/spec", header+common+body+"\n")
	testkit.Tool(t, "env", "HOME="+dir, "rpmbuild", "-bb", "--define", "_rpmdir "+dir+"/served", spec)
}

// buildBaseRPM returns the path of one that stands for the packages that every image of Fedora or RHEL has.
func buildBaseRPM(t *testing.T, dir string) string {
	buildRPM(t, dir, "Name: base\nVersion: 1\nProvides: /bin/sh coreutils grep systemd", "%files")

	return dir + "/served/noarch/base-1-1.noarch.rpm"
}

// serveRPMs serves a repository with two versions of "app", which needs "lib", and a few more.
func serveRPMs(t *testing.T) string {
	dir := t.TempDir()
	for _, rpm := range []string{
		"app 1.9 Requires:lib", "app 1.10 Requires:lib", "lib 1 Vendor:x",
		"mariadb 1 Provides:mysql", "loose 1 Vendor:x",
	} {
		words := strings.Fields(rpm)
		buildRPM(t, dir, fmt.Sprintf("Name: %s\nVersion: %s\n%s", words[0], words[1], words[2]), "%files")
	}
	testkit.Tool(t, "createrepo_c", dir+"/served")

	return testkit.Serve(t, http.FileServer(http.Dir(dir+"/served")), nil)
}

func TestCFNInitWithRealDNF(t *testing.T) {
	t.Parallel()

	url := serveRPMs(t)
	root := harness.NewOverlay(t).WithOurTools()
	testkit.Write(t, root.Changes+"/etc/yum.repos.d/local.repo", "[local]\nname=local\ngpgcheck=0\nbaseurl="+url+"\n")
	testkit.Write(t, root.Changes+"/etc/dnf/vars/releasever", "1\n")

	install := func(packages, want string) string {
		t.Helper()
		root.Give(`{"config": {"packages": ` + packages + `}}`)
		log := root.Run("cfn-init || echo status $?")

		installed := root.Run("rpm -qa --qf '%{NAME}-%{VERSION}\n' | sort | xargs")
		testkit.Equal(t, "installed after\n"+log, installed, want+"\n")

		return log
	}

	// There is no yum, so dnf is used.
	const first = `{"yum": {"app": [], "mysql": []}}`
	testkit.Lacks(t, install(first, "app-1.10 lib-1 mariadb-1"), "ERROR", "WARNING")
	testkit.Lacks(t, install(first, "app-1.10 lib-1 mariadb-1"), "install with")

	log := install(`{"dnf": {"none": [], "app": "1.9"}}`, "app-1.9 lib-1 mariadb-1")
	testkit.Contains(t, log, "cannot install none: dnf failed with status 1", "Unable to find a match", "\nstatus 1")

	// This is the yum of today's systems.
	root.Run("ln -s dnf /usr/bin/yum")
	last := `{"yum": {"app": ["1.10", "1.9"]}, "rpm": {"loose": "` + url + `/noarch/loose-1-1.noarch.rpm"}}`
	testkit.Lacks(t, install(last, "app-1.10 lib-1 loose-1 mariadb-1"), "ERROR", "WARNING")
	testkit.Lacks(t, install(last, "app-1.10 lib-1 loose-1 mariadb-1"), "install with")
}

func TestTheLinksTakeThePlaceOfHeatCFNTools(t *testing.T) {
	t.Parallel()

	root := harness.Debian(t)
	testkit.Tool(t, "cp", testkit.Repo(t, ".tools/heat-cfntools.deb"), root+"/python.deb")
	testkit.Tool(t, "cp", harness.Dist(t, "*ARCH.deb"), root+"/agent.deb")
	testkit.Tool(t, "cp", harness.Dist(t, "*all.deb"), root+"/links.deb")
	for _, helper := range []string{"py3compile", "py3clean"} {
		testkit.Write(t, root+"/usr/bin/"+helper, "#!/bin/sh\n")
	}

	// The agent alone leaves the Python programs as they are.
	harness.Chroot(t, root, "dpkg -i --force-depends python.deb; dpkg -i agent.deb; test ! -L /usr/bin/cfn-init")

	shown := harness.Chroot(t, root, "dpkg -i links.deb; cfn-create-aws-symlinks; /opt/aws/bin/cfn-hup --help; dpkg -l")
	testkit.Contains(t, shown, "/opt/aws/bin/cfn-init -> /usr/bin/os-collect-config", "os-collect-config cfn hup")
	testkit.Lacks(t, shown, "ii  heat-cfntools")
	testkit.Tool(t, "lintian", "--allow-root", "--fail-on=error", harness.Dist(t, "*all.deb"))

	tarball := testkit.Tool(t, "tar", "-tvzf", harness.Dist(t, "*ARCH.tar.gz"))
	testkit.Contains(t, tarball, "/usr/bin/cfn-init -> os-collect-config")
}

func TestTheRPMOfLinksTakesThePlaceOfHeatCFNTools(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	buildRPM(t, dir, "Name: heat-cfntools\nVersion: 1.4.2", `%install
mkdir -p %{buildroot}/usr/bin; cd %{buildroot}/usr/bin; touch cfn-init cfn-signal cfn-push-stats
%files
/usr/bin/*`)
	buildBaseRPM(t, dir)
	buildRPM(t, dir, "Name: user\nVersion: 1\nRequires: heat-cfntools", "%files")
	others, _ := filepath.Glob(dir + "/served/noarch/*.rpm")

	root := harness.Debian(t)
	rpm := func(args ...string) string {
		inRoot := []string{"HOME=" + dir, "rpm", "--root", root, "--dbpath", "/db"}

		return testkit.Tool(t, "env", append(inRoot, args...)...)
	}
	installed := func() string {
		return strings.Join(slices.Sorted(strings.FieldsSeq(rpm("-qa", "--qf", "%{NAME} "))), " ")
	}

	// The agent alone leaves the Python programs as they are.
	rpm(append([]string{"-U"}, others...)...)
	patterns := map[string]string{"amd64": "*x86_64.rpm", "arm64": "*aarch64.rpm"}
	rpm("-U", harness.Dist(t, patterns[runtime.GOARCH]))
	harness.Chroot(t, root, "test -f /usr/bin/cfn-init -a ! -L /usr/bin/cfn-init")

	rpm("-U", harness.Dist(t, "*noarch.rpm"))
	testkit.Equal(t, "packages", installed(), "base os-collect-config os-collect-config-cfntools user")
	shown := harness.Chroot(
		t,
		root,
		"test ! -e /usr/bin/cfn-push-stats; cfn-create-aws-symlinks; /opt/aws/bin/cfn-init --help",
	)
	testkit.Contains(t, shown, "os-collect-config cfn init")

	rpm("-U", "--replacepkgs", harness.Dist(t, "*noarch.rpm"))
	rpm("-V", "os-collect-config-cfntools")

	rpm("-e", "user", "os-collect-config-cfntools")
	testkit.Equal(t, "packages", installed(), "base os-collect-config")
	harness.Chroot(t, root, "os-collect-config --version; ! ls /usr/bin/cfn-*")
}
