package diagnose

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const (
	unitFile = "/usr/lib/systemd/system/os-collect-config.service"
	unitLink = "/etc/systemd/system/multi-user.target.wants/os-collect-config.service"
)

// A testImage is a sound one in a scratch folder, for a test to spoil.
type testImage struct {
	*testing.T
	Image
}

func newImage(t *testing.T) *testImage {
	im := &testImage{T: t, Image: Image{
		Root:        textfile.Root(t.TempDir()),
		Command:     "os-collect-config deploy",
		ConfigFiles: []string{"/etc/agent.conf"},
		CADirs:      []string{"/anchors", "/etc/ssl/certs"},
		BootFiles:   []string{"/boot-data"},
		CacheDir:    "/cache",
		DeployedDir: "/deployed",
	}}
	im.write("/usr/bin/os-collect-config", "#!")
	im.write("/bin/sh", "#!")
	im.write("/etc/agent.conf", "")
	im.write(unitFile, "")
	im.link(unitLink, unitFile)

	return im
}

func (im *testImage) path(name string) string { return filepath.Join(string(im.Root), name) }

func (im *testImage) write(name, contents string) { testkit.Write(im, im.path(name), contents) }
func (im *testImage) remove(name string)          { testkit.Check(im, os.Remove(im.path(name))) }

func (im *testImage) chmod(name string, mode os.FileMode) {
	testkit.Check(im, os.Chmod(im.path(name), mode))
}

func (im *testImage) link(name, target string) {
	testkit.Check(im, os.MkdirAll(filepath.Dir(im.path(name)), 0o755))
	testkit.Check(im, os.Symlink(target, im.path(name)))
}

// want checks what is wrong with the image now.
func (im *testImage) want(want string, says ...string) {
	im.Helper()

	findings := im.Check()
	testkit.Equal(im, "faults", faults(findings), want)
	testkit.Contains(im, printed(findings), says...)
}

// ca returns one that ends in so many days.
func (im *testImage) ca(days int) string {
	template := pki.CA("Cloud CA")
	template.NotAfter = time.Now().AddDate(0, 0, days)

	return testkit.Issue(im, template, nil).PEM()
}

func TestOnlyAPartWithNoFaultPasses(t *testing.T) {
	im := newImage(t)
	im.want("", "command\n  ok ", "trust\n  ok ", "modes\n  ok ", "service\n  ok ", "leftovers\n  ok ")

	im.Command = ""
	im.want("error image.command-unset")
	testkit.Equal(t, "parts that pass", im.Check().Count(OK), 5)
}

func TestThePhasesOfAnImage(t *testing.T) {
	const phases = "/opt/stack/os-config-refresh/configure.d/"

	im := newImage(t)
	im.Command = "os-refresh-config"
	im.write("/bin/busybox", "#!")
	im.remove("/bin/sh")
	im.link("/bin/sh", "/bin/busybox")
	im.link("/usr/bin/env", "/bin/busybox")
	im.write(phases+"20-os-apply-config", "#!/bin/sh\nexec os-apply-config\n")
	im.write(phases+"30-own", "#!/bin/sh\n")
	im.want("")

	im.write(phases+"55-heat-config", "#!/usr/bin/env python3\n")
	im.want("warning refresh.interpreter-missing", `"python3"`, "rm "+phases+"55-heat-config")
	im.remove(phases + "55-heat-config")

	im.write(phases+"40-own", "#!/bin/bash\n")
	im.want("error refresh.interpreter-missing", phases+"40-own", `"/bin/bash"`)

	// What another program does with the phases is not known.
	im.write("/usr/bin/os-refresh-config", "#!/bin/sh\n")
	im.want("")
	im.write("/usr/bin/os-refresh-config", "#!/usr/bin/python3\n")
	im.want("error refresh.interpreter-missing")
	im.remove("/usr/bin/os-refresh-config")
	im.link("/usr/bin/os-refresh-config", "/usr/bin/os-collect-config")
	im.want("error refresh.interpreter-missing")

	im.Command = "os-collect-config deploy"
	im.want("warning image.phases-unused", "has phase scripts")
	im.write("/usr/libexec/os-apply-config/templates/etc/motd", "")
	testkit.Contains(t, printed(im.Check()), "has templates")
}

func TestTheCommandMustBeInTheImage(t *testing.T) {
	im := newImage(t)
	im.write("/usr/local/sbin/refresh", "#!")
	im.write("/opt/my tools/refresh", "#!")
	im.write("/usr/bin/text", "")
	im.write("/usr/bin/folder/file", "")
	im.link("/usr/bin/linked", "/opt/my tools/refresh")

	for _, command := range []string{
		"refresh", "linked -v", "A=1 exec refresh;other", "refresh>log", `"/opt/my tools/refresh" -v`,
		`'/opt/my tools/refresh'`, "/other/os-collect-config", "cd /x && other", "$TOOL", "~/tool", "A=1",
	} {
		im.Command = command
		im.want("")
	}

	for command, name := range map[string]string{
		"other | refresh": "other", "text": "text", "folder": "folder", "/opt/refresh": "/opt/refresh",
		`"/opt/no such" -v`: "/opt/no such",
	} {
		im.Command = command
		im.want("error image.command-missing", "the command "+name+" is not")
	}
}

func TestTheServiceMustStart(t *testing.T) {
	im := newImage(t)

	im.remove(unitLink)
	im.want("warning image.unit-disabled", "is not enabled")

	im.link("/lib/systemd/system/other.target.requires/os-collect-config.service", unitFile)
	im.want("")

	im.link("/etc/systemd/system/os-collect-config.service", "/dev/null")
	im.want("warning image.unit-disabled", "is masked")

	im.remove(unitFile)
	im.remove("/usr/bin/os-collect-config")
	im.want("warning image.binary-missing, warning image.unit-missing")
}

func TestUnsafeModes(t *testing.T) {
	im := newImage(t)

	im.chmod("/etc/agent.conf", 0o664)
	im.want("")

	im.chmod("/etc/agent.conf", 0o602)
	im.want("warning image.unsafe-mode", "chmod o-w /etc/agent.conf")

	im.Secrets = []config.FileSecret{{Setting: "[cfn] secret_access_key", File: "/etc/agent.conf"}}
	im.chmod("/etc/agent.conf", 0o640)
	im.want("warning image.unsafe-mode, warning image.leftover-credentials",
		"chmod 600 /etc/agent.conf", "/etc/agent.conf sets [cfn] secret_access_key")
}

func TestWhatAnotherServerLeft(t *testing.T) {
	for file, want := range map[string]string{
		"/boot-data":                    "warning image.leftover-credentials",
		"/cache/cfn.json.last":          "warning image.leftover-cache",
		"/cache/.state/source-cfn.json": "warning image.leftover-cache",
		"/cache/local-data/site":        "",
		"/deployed/id.json":             "warning image.leftover-markers",
	} {
		im := newImage(t)
		im.write(file, "{}")
		im.want(want)
	}

	im := newImage(t)
	im.write("/cache/cfn.json", "{}")
	im.write("/cache/.state/source-cfn.json", "{}")
	im.want("warning image.leftover-cache", "rm -rf /cache/*.json* /cache/.state")
}

// used gives the image what cloud-init leaves of Heat's user_data for an instance, and makes that the current one.
func (im *testImage) used(instance string) {
	for _, name := range []string{"user-data.txt", "user-data.txt.i", "obj.pkl"} {
		im.write("/var/lib/cloud/instances/"+instance+"/"+name, "key")
		im.chmod("/var/lib/cloud/instances/"+instance+"/"+name, 0o600)
	}
	im.write("/var/lib/cloud/data/cfn-init-data", "key")
	im.chmod("/var/lib/cloud/data/cfn-init-data", 0o644)

	_ = os.Remove(im.path("/var/lib/cloud/instance"))
	im.link("/var/lib/cloud/instance", "/var/lib/cloud/instances/"+instance)
}

func TestEachOfCloudInitsCopiesOfAKeyIsNamedOnce(t *testing.T) {
	im := newImage(t)
	im.BootFiles = []string{"/var/lib/cloud/instance/user-data.txt"}
	im.used("first")

	testkit.Equal(t, "warnings", im.Check().Count(Warning), 4)
	shown := printed(im.Check())
	testkit.Contains(t, shown, "rm /var/lib/cloud/data/cfn-init-data", "first/user-data.txt ", "first/user-data.txt.i ",
		"first/obj.pkl ")
	testkit.Equal(t, "world-readable", strings.Count(shown, "world-readable"), 1)
}

func TestARunningServerOwnsItsFiles(t *testing.T) {
	im := newImage(t)
	im.IsLive = true
	im.used("first")
	for _, file := range []string{"/boot-data", "/cache/cfn.json", "/deployed/id.json"} {
		im.write(file, "{}")
	}
	im.want("", "its own", "--root /")

	im.used("second")
	testkit.Equal(t, "warnings", im.Check().Count(Warning), 3)
	testkit.Lacks(t, printed(im.Check()), "second")
}

func TestTheImageNeedsAShell(t *testing.T) {
	im := newImage(t)
	im.remove("/bin/sh")
	im.want("error image.shell-missing")

	// The link leads to a file on this machine, and to none in the image.
	im.link("/bin/sh", "/bin/ls")
	im.want("error image.shell-missing")
}

func TestTheBinaryMustSuitTheImage(t *testing.T) {
	const (
		little = "\x7fELF\x02\x01............"
		amd64  = little + "\x3e\x00"
		arm64  = little + "\xb7\x00"
		i386   = little + "\x03\x00"
		s390x  = "\x7fELF\x02\x02............\x00\x16"
	)

	for _, test := range []struct{ agent, shell, says string }{
		{agent: amd64, shell: amd64},
		{agent: arm64, shell: arm64},
		{agent: amd64, shell: i386},
		{agent: arm64, shell: "#!/bin/busybox"},
		{agent: arm64, shell: amd64, says: "is built for arm64, and the image's /bin/sh for amd64"},
		{agent: amd64, shell: s390x, says: "for s390x"},
		{agent: amd64, shell: little + "\xff\xff", says: "for another processor"},
	} {
		im := newImage(t)
		im.write("/usr/bin/os-collect-config", test.agent)
		im.write("/bin/sh", test.shell)
		im.chmod("/usr/bin/os-collect-config", 0o755)
		im.chmod("/bin/sh", 0o755)

		if test.says == "" {
			im.want("")
		} else {
			im.want("error image.wrong-architecture", test.says)
		}
	}
}

func TestAConfiguredCAMustBeUsable(t *testing.T) {
	im := newImage(t)
	im.CAFiles = []string{"/ca.pem"}
	im.want("error tls.ca-unreadable", "is not in the image")

	im.write("/ca.pem", "text")
	im.want("error tls.ca-unreadable", "holds no usable certificate")

	im.write("/ca.pem", im.ca(-1))
	im.want("warning tls.ca-expiring, error tls.ca-unreadable", `"CN=Cloud CA" in /ca.pem expired on`)

	im.write("/ca.pem", im.ca(89))
	im.want("warning tls.ca-expiring", "expires on")

	im.write("/ca.pem", im.ca(91))
	im.want("")

	im.chmod("/ca.pem", 0o666)
	im.want("warning image.unsafe-mode", "any user could")
}

func TestTheFoldersOfCAs(t *testing.T) {
	im := newImage(t)
	im.write("/etc/ssl/certs/old.pem", im.ca(-1))
	im.write("/anchors/README", "text")
	im.write("/anchors/blank.pem", "\n")
	im.write("/anchors/below/cloud.crt", im.ca(365))
	im.want("")

	im.chmod("/anchors/below/cloud.crt", 0o666)
	im.want("warning image.unsafe-mode", "so it is not trusted")

	im.write("/anchors/below/cloud.crt", "text")
	im.want("warning tls.ca-skipped", "/anchors/below/cloud.crt: it holds no certificate")

	im.write("/anchors/below/cloud.crt", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
	im.link("/anchors/dangling", "/nowhere")
	im.want("warning tls.ca-skipped, warning tls.ca-skipped", "/anchors/dangling: ")
}

func TestAConfiguredCRLMustLoad(t *testing.T) {
	im := newImage(t)
	im.CRLFile = "/crl.pem"
	im.want("error tls.crl-unusable")

	im.write("/crl.pem", testkit.CRL(t, testkit.Issue(t, pki.CA("Cloud CA"), nil), time.Now().AddDate(0, 0, 7)))
	im.want("")
}

func TestTheClientCertificate(t *testing.T) {
	client := testkit.Issue(t, pki.Leaf("client"), nil)
	im := newImage(t)

	im.write("/etc/os-collect-config/client.crt", client.PEM())
	im.want("warning tls.client-cert-unusable", "cannot be used")

	im.write("/etc/os-collect-config/client.key", client.KeyPEM())
	im.want("")

	im.CertFile = "/client.pem"
	im.want("warning tls.client-cert-unusable", "user_data must write it")

	im.write("/client.pem", client.PEM())
	im.want("error tls.client-cert-unusable", "cannot be used")

	im.KeyFile = "/etc/os-collect-config/client.key"
	im.want("")

	im.chmod(im.KeyFile, 0o604)
	im.want("warning image.unsafe-mode", "holds a secret")

	im.KeyFile = "/missing.key"
	im.write("/client.pem", client.PEM()+client.KeyPEM())
	im.want("")
}

func TestCheckImageReadsTheImagesOwnSettings(t *testing.T) {
	im := newImage(t)
	im.write("/etc/os-collect-config.conf", `[DEFAULT]
command = os-collect-config deploy
collectors = request
[request]
metadata_url = http://swift.test/object?temp_url_sig=the-secret
[tls]
ca_file = /ca.pem
`)
	logs := logging.New(&testkit.Buffer{})
	ours := process.Env{"OS_DEFAULT__COMMAND=other"}
	program := plan.Program{Loader: &config.Loader{LookupEnv: ours.Lookup}, Logs: logs, Log: logs.Logger()}

	findings, err := CheckImage(program, string(im.Root))
	testkit.Check(t, err)
	testkit.Equal(t, "faults", faults(findings), "error tls.ca-unreadable, warning image.leftover-credentials")
	testkit.Contains(t, printed(findings), "1 config file read", ".conf sets [request] metadata_url")
	testkit.Lacks(t, printed(findings), "the-secret")

	_, err = CheckImage(program, im.path(unitFile))
	testkit.Contains(t, fmt.Sprint(err), "is not a folder")
}
