//go:build packages

package packages

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const (
	// releasedCommit is the last release whose packages had the config among their files.
	releasedCommit = "220f68d"

	mainConfig = "/etc/os-collect-config.conf"
	unitName   = "os-collect-config.service"
	unitLink   = "/etc/systemd/system/multi-user.target.wants/" + unitName
	plainUnit  = "[Service]\nExecStart=/usr/bin/os-collect-config\n[Install]\nWantedBy=multi-user.target\n"
)

// An image is a Debian root that takes packages of either format.
type image struct {
	t    *testing.T
	root string
}

func newImage(t *testing.T) image { return image{t: t, root: harness.Debian(t)} }

func (im image) run(script string) string {
	im.t.Helper()
	return harness.Chroot(im.t, im.root, script)
}

func (im image) rpm(args ...string) string {
	im.t.Helper()
	return testkit.Tool(im.t, "rpm", append([]string{"--root", im.root, "--dbpath", "/var/lib/rpm"}, args...)...)
}

// install installs or upgrades to a package, with nobody to answer a question, and returns what was said.
func (im image) install(path string) string {
	im.t.Helper()
	if filepath.Ext(path) == ".rpm" {
		return im.rpm("-U", "--nodeps", path)
	}

	testkit.Tool(im.t, "cp", path, im.root+"/package.deb")

	return im.run("dpkg -i --force-depends package.deb </dev/null")
}

func (im image) write(path, contents string) { testkit.Write(im.t, im.root+path, contents) }
func (im image) read(path string) string     { return testkit.Read(im.t, im.root+path) }

func (im image) has(path string) bool {
	_, err := os.Lstat(im.root + path)

	return err == nil
}

// runsItsPhases reports whether the image's command runs a phase script that queries the metadata.
func (im image) runsItsPhases() bool {
	im.t.Helper()
	im.write("/var/lib/os-collect-config/local-data/site", `{"site": {"name": "north"}}`)
	im.write("/usr/libexec/os-refresh-config/configure.d/30-site",
		"#!/bin/sh\nos-apply-config --key site.name >/site\n")
	im.run("os-collect-config --force local")

	return im.has("/site") && im.read("/site") == "north\n"
}

// packageIn returns the package of the given format for this machine.
func packageIn(t *testing.T, dir, format string) string {
	t.Helper()
	arch := runtime.GOARCH
	if format == "rpm" {
		arch = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	}

	found, _ := filepath.Glob(dir + "/os-collect-config?[0-9]*" + arch + "." + format)
	if len(found) != 1 {
		t.Fatalf("%s has %d %s packages for %s; run `make package`", dir, len(found), format, arch)
	}

	return found[0]
}

// makePackages runs `make package` with variables, and returns the folder of the packages.
func makePackages(t *testing.T, variables ...string) string {
	dir := t.TempDir()
	args := []string{"-C", testkit.Repo(t, ""), "package", "DIST=" + dir + "/dist", "MANUALS=" + dir + "/share"}
	testkit.Tool(t, "make", append(args, variables...)...)

	return dir + "/dist"
}

func current(t *testing.T, format string) string {
	return packageIn(t, testkit.Repo(t, "dist"), format)
}

func TestInstallAndRemoval(t *testing.T) {
	t.Parallel()

	const edited = "[DEFAULT]\ncommand = mine\n"

	for _, format := range []string{"deb", "rpm"} {
		t.Run(format, func(t *testing.T) {
			im := newImage(t)
			im.install(current(t, format))

			testkit.Contains(t, im.read(mainConfig), "\ncommand = os-collect-config refresh\n")
			testkit.Contains(t, im.run("os-collect-config check --strict"), "0 errors, 0 warnings")
			testkit.Equal(t, "runs its phases", im.runsItsPhases(), true)

			im.write(mainConfig, edited)
			if format == "rpm" {
				im.rpm("-e", "os-collect-config")
				testkit.Equal(t, "the saved config", im.read(mainConfig+".rpmsave"), edited)
			} else {
				im.run("dpkg -r os-collect-config; dpkg -i package.deb; dpkg -r os-collect-config")
				testkit.Equal(t, "the config before a purge", im.read(mainConfig), edited)
				im.run("dpkg -P os-collect-config")
			}

			for _, path := range []string{mainConfig, unitLink, "/usr/bin/os-collect-config",
				"/usr/libexec/os-collect-config", "/usr/share/os-collect-config", "/run/os-collect-config.had-unit"} {
				testkit.Equal(t, path+" is left", im.has(path), false)
			}
			testkit.Equal(t, "the cache is left", im.has("/var/lib/os-collect-config/site.json"), true)
		})
	}
}

func TestAnUpgradeFromOurReleaseChangesNothing(t *testing.T) {
	t.Parallel()

	released := testkit.Repo(t, ".tools/release-"+releasedCommit+"/dist")
	const snapshot = "grep -r '' /etc/os-collect-config*; " +
		"ls -l /etc/os-collect-config.conf* /etc/systemd/system/*.wants"

	for name, change := range map[string]string{
		"untouched": "",
		"edited":    "echo 'command = os-refresh-config' >>" + mainConfig + "; chmod 600 " + mainConfig,
		"moved to conf.d and disabled": "mv " + mainConfig + " " + mainConfig + ".d/mine.conf; " +
			"systemctl disable " + unitName,
	} {
		for _, format := range []string{"deb", "rpm"} {
			t.Run(name+" "+format, func(t *testing.T) {
				im := newImage(t)
				im.install(packageIn(t, released, format))
				im.run(change)
				before := im.run(snapshot)
				testkit.Contains(t, before, "command = os-collect-config deploy")

				im.install(current(t, format))

				testkit.Lacks(t, im.run("os-collect-config --version"), releasedCommit)
				testkit.Equal(t, "settings and units", im.run(snapshot), before)
				testkit.Equal(t, "runs phases", im.runsItsPhases(), name == "edited")
			})
		}
	}
}

// rdoSpec makes a stand-in for RDO's package of the Python agent, with its name, files, flags and
// dependency on os-refresh-config, and the effect of its script for removal.
const rdoSpec = `Name: os-collect-config
Version: 13.2.0
Release: 1
Summary: Stand-in
License: none
BuildArch: noarch
AutoReqProv: no
Requires: os-refresh-config
%description
%install
cp -a %{_sourcedir}/. %{buildroot}
mkdir -p %{buildroot}/var/lib/os-collect-config/local-data
%preun
[ $1 != 0 ] || systemctl disable os-collect-config.service
%files
/usr/bin/os-collect-config
%config(noreplace) /etc/os-collect-config.conf
/usr/lib/systemd/system/os-collect-config.service
/var/lib/os-collect-config/local-data
/usr/lib/python3.9/site-packages/os_collect_config
`

const pythonConfig = "[DEFAULT]\ncommand=os-refresh-config\n"

func buildRDOStandIn(t *testing.T) string {
	dir := t.TempDir()
	for path, contents := range map[string]string{
		mainConfig:                            pythonConfig,
		"/usr/bin/os-collect-config":          "#!/usr/bin/python3\n",
		"/usr/lib/systemd/system/" + unitName: plainUnit,
		"/usr/lib/python3.9/site-packages/os_collect_config/collect.py": "",
	} {
		testkit.Write(t, dir+"/SOURCES"+path, contents)
	}

	testkit.Tool(t, "rpmbuild", "-bb", "--nodeps", "--define", "_topdir "+dir, "--define", "_tmppath "+dir,
		"--dbpath", dir+"/db", testkit.Write(t, dir+"/stand-in.spec", rdoSpec))

	return dir + "/RPMS/noarch/os-collect-config-13.2.0-1.noarch.rpm"
}

func TestAnUpgradeFromRDOsPackage(t *testing.T) {
	t.Parallel()

	python := buildRDOStandIn(t)

	for name, enabled := range map[string]bool{"enabled": true, "disabled": false} {
		t.Run(name, func(t *testing.T) {
			im := newImage(t)
			im.install(python)
			if enabled {
				im.run("systemctl enable " + unitName)
			}

			said := im.install(current(t, "rpm"))

			testkit.Contains(t, said, "replaces the Python agent", "dnf mark install")
			testkit.Lacks(t, im.rpm("-qa"), "noarch")
			testkit.Equal(t, "config", im.read(mainConfig), pythonConfig)
			testkit.Equal(t, "enabled", im.has(unitLink), enabled)
			testkit.Equal(t, "its plain unit is kept", im.has("/etc/systemd/system/"+unitName), false)
			testkit.Equal(t, "its folder for data", im.has("/var/lib/os-collect-config/local-data"), true)

			// The stand-in came without os-refresh-config, which is how `dnf autoremove` leaves an image.
			testkit.Equal(t, "runs its phases", im.runsItsPhases(), true)
		})
	}
}

// Debian's package has neither a config nor a unit, so an image has its own.
func TestAnUpgradeFromDebiansPackage(t *testing.T) {
	t.Parallel()

	const tailored = plainUnit + "[Service]\nEnvironment=REQUESTS_CA_BUNDLE=/etc/cloud-ca.pem\n"

	for name, unit := range map[string]string{"tailored and enabled": tailored, "plain and disabled": plainUnit} {
		t.Run(name, func(t *testing.T) {
			im := newImage(t)
			// Its hundreds of dependencies play no part; two stand-ins let its own scripts run.
			im.write("/usr/bin/py3compile", "#!/bin/sh\n")
			im.write("/usr/bin/py3clean", "#!/bin/sh\n")
			im.install(testkit.Repo(t, ".tools/python-agent.deb"))
			im.write(mainConfig, pythonConfig)
			im.write("/lib/systemd/system/"+unitName, unit)
			// This is what pip leaves when Python is removed.
			im.write("/usr/local/bin/os-refresh-config", "#!/usr/bin/python3\n")
			im.write("/usr/bin/os-apply-config", "#!/usr/bin/env python3\n")
			if unit == tailored {
				im.run("systemctl enable " + unitName)
			}

			said := im.install(current(t, "deb"))

			testkit.Contains(t, said, "replaces the Python agent", "apt-mark manual")
			testkit.Equal(t, "config", im.read(mainConfig), pythonConfig)
			testkit.Equal(t, "enabled", im.has(unitLink), unit == tailored)
			testkit.Equal(t, "runs its phases", im.runsItsPhases(), true)

			if unit == tailored {
				testkit.Contains(t, said, "stays in force")
				testkit.Equal(t, "unit", im.read("/etc/systemd/system/"+unitName), tailored)
			} else {
				testkit.Contains(t, said, "had not enabled")
				testkit.Equal(t, "its unit is kept", im.has("/etc/systemd/system/"+unitName), false)
			}
		})
	}
}

func TestTheDocumentedTarCommands(t *testing.T) {
	t.Parallel()

	_, rest, _ := strings.Cut(testkit.Read(t, testkit.Repo(t, "docs/images.md")), "```sh\nname=")
	commands, _, _ := strings.Cut("name="+rest, "```")
	commands = strings.ReplaceAll(commands, "amd64", runtime.GOARCH)

	for name, setup := range map[string]string{"GNU": "", "BusyBox": `tar() { /busybox tar "$@"; }; `} {
		t.Run(name, func(t *testing.T) {
			im := newImage(t)
			testkit.Tool(t, "cp", harness.Dist(t, "*ARCH.tar.gz"), "/bin/busybox", im.root)
			im.run("chmod 751 /usr/share; mv /usr/libexec /usr/elsewhere; ln -s elsewhere /usr/libexec")

			im.run(setup + commands)
			testkit.Contains(t, im.read(mainConfig), "command = os-collect-config refresh")

			im.write(mainConfig, pythonConfig)
			im.run(setup + commands)
			testkit.Equal(t, "config", im.read(mainConfig), pythonConfig)
			testkit.Equal(t, "runs its phases", im.runsItsPhases(), true)
			folders := im.run("stat -c %a /usr/share; readlink /usr/libexec; ls /usr/elsewhere/os-c*")
			testkit.Equal(t, "the image's folders", folders,
				"751\nelsewhere\nheat-config-notify\nos-apply-config\nos-refresh-config\n")
		})
	}
}

func TestTheRPMWithItsDependenciesUnderDNF(t *testing.T) {
	t.Parallel()

	const presets = "/usr/lib/systemd/system-preset/"

	dir := t.TempDir()
	base := buildBaseRPM(t, dir)
	next := makePackages(t, "VERSION=99.0.0")

	im := newImage(t)
	im.write(presets+"99-default-disable.preset", "disable *\n")
	dnf := func(args ...string) {
		flags := []string{"-y", "--installroot", im.root, "--releasever", "1", "--nogpgcheck", "--noplugins"}
		testkit.Tool(t, "dnf", append(flags, args...)...)
	}
	needs := testkit.Tool(t, "rpm", "-qpR", current(t, "rpm"))
	testkit.Contains(t, needs, "/bin/sh\n", "coreutils\n", "grep\n", "systemd\n")

	dnf("install", current(t, "rpm"), base)
	testkit.Contains(t, im.run("os-collect-config check --strict"), "0 errors, 0 warnings")

	// This is what a first boot does.
	im.run("systemctl preset-all")
	testkit.Equal(t, "enabled after the presets", im.has(unitLink), true)

	im.write(mainConfig, pythonConfig)
	dnf("upgrade", packageIn(t, next, "rpm"))
	testkit.Contains(t, im.run("os-collect-config --version"), "99.0.0")
	testkit.Equal(t, "config", im.read(mainConfig), pythonConfig)
	testkit.Equal(t, "enabled after an upgrade", im.has(unitLink), true)

	dnf("remove", "os-collect-config")
	for _, path := range []string{unitLink, "/usr/bin/os-collect-config", presets + "80-os-collect-config.preset"} {
		testkit.Equal(t, path+" is left", im.has(path), false)
	}
}
