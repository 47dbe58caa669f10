package provision

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/packaging"
)

const (
	localLinks  = "/usr/local/libexec/" + programName
	localPreset = "/etc/systemd/" + presetName
)

type image struct {
	*testing.T
	root   string
	prefix Prefix
}

func newImage(t *testing.T) image { return image{T: t, root: t.TempDir(), prefix: DefaultPrefix} }

func (im image) write(name, contents string) { testkit.Write(im, im.root+name, contents) }
func (im image) read(name string) string     { return testkit.Read(im, im.root+name) }

func (im image) link(name, target string) {
	testkit.Check(im, os.MkdirAll(filepath.Dir(im.root+name), 0o755))
	testkit.Check(im, os.Symlink(target, im.root+name))
}

func (im image) try(version string) (string, error) {
	var said strings.Builder
	err := Install(im.root, im.prefix, testkit.Write(im, im.TempDir()+"/binary", version), func(line string) {
		said.WriteString(line + "\n")
	})

	return said.String(), err
}

func (im image) install(version string) string {
	said, err := im.try(version)
	testkit.Check(im, err)

	return said
}

func TestInstallAndUpgrade(t *testing.T) {
	im := newImage(t)
	im.install("first")

	for _, name := range []string{localBinary, localLinks + "/os-refresh-config", "/usr/local/bin/cfn-init"} {
		testkit.Equal(t, name, im.read(name), "first")
	}
	testkit.Equal(t, "config", im.read(configFile), packaging.Config())
	testkit.Contains(t, im.read(localUnit), "\nExecStart="+localBinary+" collect\n")
	testkit.Contains(t, im.read(localPreset), "enable "+unitName)
	target, _ := os.Readlink(im.root + enablingLink)
	testkit.Equal(t, "the link that enables it", target, localUnit)

	testkit.Equal(t, "again", im.install("first"), "nothing to do: the agent is installed and enabled\n")

	im.write(configFile, "edited")
	testkit.Equal(t, "an upgrade", im.install("second"), "wrote "+localBinary+"\nkept "+configFile+"\n")
	testkit.Equal(t, "config", im.read(configFile), "edited")
}

func TestInstallLeavesWhatIsAnothers(t *testing.T) {
	im := newImage(t)
	im.write("/usr/bin/cfn-init", "#!/usr/bin/python3")
	im.write(localUnit, "[Service]\nExecStart=/opt/other\n")

	testkit.Contains(t, im.install("ours"), "kept /usr/bin/cfn-init", "kept "+localUnit, "does not name "+localBinary)
	testkit.Contains(t, im.read(localUnit), "/opt/other")
}

func TestInstallOnlyEnablesAPackage(t *testing.T) {
	const packagedUnit = "/usr/lib/systemd/system/" + unitName

	im := newImage(t)
	im.write(packagedBinary, "packaged")
	im.write(packagedUnit, packaging.Unit())

	said := im.install("ours")

	testkit.Contains(t, said, "kept "+packagedBinary, "linked "+enablingLink+" -> "+packagedUnit)
	testkit.Lacks(t, said, "/usr/local/bin")
}

func TestInstallChangesNothingIfItCannotSucceed(t *testing.T) {
	python := newImage(t)
	python.write(packagedBinary, "#!/usr/bin/python3")
	said, err := python.try("ours")
	testkit.Problem(t, err, problem.SettingsInvalid, "is the Python agent")
	testkit.Equal(t, "changes", said, "")

	masked := newImage(t)
	masked.link(localUnit, "/dev/null")
	said, err = masked.try("ours")
	testkit.Problem(t, err, problem.UnitDisabled, "is masked")
	testkit.Equal(t, "changes", said, "")
}

func TestAnImagesLinksNeverLeadOutOfIt(t *testing.T) {
	outside := t.TempDir()
	im := newImage(t)
	im.link("/usr/local", outside)
	im.link("/etc", "../../../../../.."+outside+"/etc")

	im.install("ours")

	testkit.Equal(t, "the binary", im.read(outside+"/bin/"+programName), "ours")
	testkit.Equal(t, "the config", im.read(outside+configFile), packaging.Config())
	entries, _ := os.ReadDir(outside)
	testkit.Equal(t, "files outside", len(entries), 0)
}

func TestInstallKeepsEdits(t *testing.T) {
	im := newImage(t)
	im.install("first")
	current := im.read(localUnit)

	for _, unit := range []string{current, testkit.Read(t, "testdata/first-release.service")} {
		im.write(localUnit, unit)
		im.install("second")
		testkit.Equal(t, "a unit that was not edited", im.read(localUnit), current)

		edited := strings.Replace(unit, "[Service]\n", "[Service]\nEnvironment=https_proxy=http://proxy.test\n", 1)
		im.write(localUnit, edited)
		im.write(localPreset, "disable "+unitName)

		testkit.Contains(t, im.install("second"), "kept "+localUnit, "kept "+localPreset)
		testkit.Equal(t, "an edited unit", im.read(localUnit), edited)
		testkit.Equal(t, "an edited preset", im.read(localPreset), "disable "+unitName)
	}
}
