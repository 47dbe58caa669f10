//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// serveRPMs serves a repository with two versions of "app", which needs "lib", and a few more.
func serveRPMs(t *testing.T) string {
	dir := t.TempDir()
	for _, rpm := range []string{
		"app 1.9 Requires:lib", "app 1.10 Requires:lib", "lib 1 Vendor:x",
		"mariadb 1 Provides:mysql", "loose 1 Vendor:x",
	} {
		words := strings.Fields(rpm)
		spec := testkit.Write(t, dir+"/spec", fmt.Sprintf(
			"Name: %s\nVersion: %s\n%s\nRelease: 1\nSummary: x\n"+
				"License: x\nBuildArch: noarch\n%%description\n%%files\n",
			words[0], words[1], words[2]))
		testkit.Tool(t, "env", "HOME="+dir, "rpmbuild", "-bb", "--define", "_rpmdir "+dir+"/served", spec)
	}
	testkit.Tool(t, "createrepo_c", dir+"/served")

	return testkit.Serve(t, http.FileServer(http.Dir(dir+"/served")), nil)
}

func TestCFNInitWithRealDNF(t *testing.T) {
	url := serveRPMs(t)
	root := newOverlay(t).withOurTools()
	testkit.Write(t, root.changes+"/etc/yum.repos.d/local.repo", "[local]\nname=local\ngpgcheck=0\nbaseurl="+url+"\n")
	testkit.Write(t, root.changes+"/etc/dnf/vars/releasever", "1\n")

	install := func(packages, want string) string {
		t.Helper()
		root.give(`{"config": {"packages": ` + packages + `}}`)
		log := root.run("cfn-init")

		installed := root.run("rpm -qa --qf '%{NAME}-%{VERSION}\n' | sort | xargs")
		testkit.Equal(t, "installed after\n"+log, installed, want+"\n")

		return log
	}

	// There is no yum, so dnf is used.
	const first = `{"yum": {"app": [], "mysql": []}}`
	testkit.Lacks(t, install(first, "app-1.10 lib-1 mariadb-1"), "ERROR", "WARNING")
	testkit.Lacks(t, install(first, "app-1.10 lib-1 mariadb-1"), "install with")

	log := install(`{"dnf": {"none": [], "app": "1.9"}}`, "app-1.9 lib-1 mariadb-1")
	testkit.Contains(t, log, "cannot install none: dnf failed with status 1", "Unable to find a match")

	// This is the yum of today's systems.
	root.run("ln -s dnf /usr/bin/yum")
	last := `{"yum": {"app": ["1.10", "1.9"]}, "rpm": {"loose": "` + url + `/noarch/loose-1-1.noarch.rpm"}}`
	testkit.Lacks(t, install(last, "app-1.10 lib-1 loose-1 mariadb-1"), "ERROR", "WARNING")
	testkit.Lacks(t, install(last, "app-1.10 lib-1 loose-1 mariadb-1"), "install with")
}

func TestTheLinksTakeThePlaceOfHeatCFNTools(t *testing.T) {
	root := debian(t)
	testkit.Tool(t, "cp", testkit.Repo(t, ".tools/heat-cfntools.deb"), root+"/python.deb")
	testkit.Tool(t, "cp", dist(t, "*ARCH.deb"), root+"/agent.deb")
	testkit.Tool(t, "cp", dist(t, "*all.deb"), root+"/links.deb")
	for _, helper := range []string{"py3compile", "py3clean"} {
		testkit.Write(t, root+"/usr/bin/"+helper, "#!/bin/sh\n")
	}

	// The agent alone leaves the Python programs as they are.
	chroot(t, root, "dpkg -i --force-depends python.deb; dpkg -i agent.deb; test ! -L /usr/bin/cfn-init")

	shown := chroot(t, root, "dpkg -i links.deb; cfn-create-aws-symlinks; /opt/aws/bin/cfn-hup --help; dpkg -l")
	testkit.Contains(t, shown, "/opt/aws/bin/cfn-init -> /usr/bin/os-collect-config", "os-collect-config cfn hup")
	testkit.Lacks(t, shown, "ii  heat-cfntools")
	testkit.Tool(t, "lintian", "--allow-root", "--fail-on=error", dist(t, "*all.deb"))

	rpm := testkit.Tool(t, "rpm", "-qlvp", "--obsoletes", "--requires", dist(t, "*noarch.rpm"))
	testkit.Contains(t, rpm, "/usr/bin/cfn-init -> os-collect-config", "heat-cfntools", "os-collect-config >= 1:")

	tarball := testkit.Tool(t, "tar", "-tvzf", dist(t, "*ARCH.tar.gz"))
	testkit.Contains(t, tarball, "/usr/bin/cfn-init -> os-collect-config")
}
