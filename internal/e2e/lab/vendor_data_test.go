//go:build lab

package lab

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// guardEC2 points the ec2 collector of each of root's services at loopback.
func guardEC2(t *testing.T, root string) {
	guard := "[Manager]\nDefaultEnvironment=OS_EC2__METADATA_URL=" + guest.New(t, "", "").EC2 + "\n"
	testkit.Write(t, root+"/etc/systemd/system.conf.d/guard.conf", guard)
}

// stockRoot returns a Debian root that has cloud-init and no agent, and whose config drive has our vendor data.
func stockRoot(t *testing.T, userData string) string {
	root := t.TempDir() + "/root"
	testkit.Tool(t, "cp", "-a", testkit.Repo(t, ".tools/stock"), root)
	guardEC2(t, root)
	// The network is the test's own.
	harness.Chroot(t, root, "systemctl -q mask networking systemd-networkd-wait-online")

	url := harness.HostBinary(t, httptest.NewUnstartedServer(nil))
	drive := root + "/config-drive/openstack/latest/"
	testkit.Write(t, drive+"meta_data.json", `{"uuid": "i-stock", "hostname": "stock"}`)
	testkit.Write(t, drive+"vendor_data.json", harness.BootstrapFor(t, url, "--format=vendor-data"))
	testkit.Write(t, drive+"user_data", userData)

	return root
}

// awaitLastStep waits until cloud-init has ended, and the step after the user scripts has removed itself.
func awaitLastStep(t *testing.T, root string) {
	testkit.Eventually(t, "the last step", func() bool {
		_, bootErr := os.Stat(root + "/var/lib/cloud/instances/i-stock/boot-finished")
		_, unitErr := os.Stat(root + "/etc/systemd/system/os-collect-config-vendor.service")

		return bootErr == nil && unitErr != nil
	})
}

func TestVendorDataBesideATenantsCloudConfig(t *testing.T) {
	t.Parallel()

	tenantCA := testkit.Issue(t, pki.CA("Tenant CA"), nil).PEM()
	cloudConfig := fmt.Sprintf(`#cloud-config
ca_certs: {trusted: [%q]}
write_files: [{path: /root/seen, content: "written\n"}]
runcmd:
  - curl -sS -o /dev/null https://127.0.0.1:28000/ && echo trusted >>/root/seen
  - /opt/aws/bin/cfn-signal --help >/dev/null && /usr/bin/cfn-init --help >/dev/null && echo tools >>/root/seen
  - systemctl is-active os-collect-config >>/root/seen || true
`, tenantCA)

	s := harness.Create(t, harness.Server("cfn", "hello"), harness.Chain(1))
	root := stockRoot(t, harness.HeatUserData(t, "SOFTWARE_CONFIG", s.BootMetadata(), cloudConfig))
	machine := harness.BootSystemd(t, root)
	s.Await("CREATE_COMPLETE")
	awaitLastStep(t, root)

	testkit.Equal(t, "what runcmd saw", testkit.Read(t, root+"/root/seen"), "written\ntrusted\ntools\ninactive\n")
	testkit.Contains(t, testkit.Read(t, root+"/etc/ssl/certs/ca-certificates.crt"), tenantCA, harness.LabCA(t))

	m := harness.Enter(t, machine)
	testkit.Contains(t, m.Run("cloud-init status"), "done")
	testkit.Equal(t, "cfn-init", m.Run("realpath /opt/aws/bin/cfn-init"), "/usr/local/bin/os-collect-config")
}

func TestVendorDataYieldsToAnAgentThatAUserScriptInstalls(t *testing.T) {
	t.Parallel()

	// This is the shape of heat-templates' script, with a stand-in for the Python agent.
	const script = `#!/bin/sh -e
printf '#!/bin/sh\necho theirs >>/root/seen\n' >/usr/bin/os-collect-config
chmod +x /usr/bin/os-collect-config
os-collect-config --one-time
printf '[Service]\nExecStart=/bin/sleep 600\n' >/lib/systemd/system/os-collect-config.service
systemctl start --no-block os-collect-config
`
	metadata := jsondoc.NewObject().With("deployments", jsondoc.NewArray())
	root := stockRoot(t, harness.HeatUserData(t, "SOFTWARE_CONFIG", metadata, script))
	machine := harness.BootSystemd(t, root)
	awaitLastStep(t, root)

	m := harness.Enter(t, machine)
	testkit.Equal(t, "who ran", testkit.Read(t, root+"/root/seen"), "theirs\n")
	testkit.Equal(t, "the unit", m.Show("FragmentPath"), "/lib/systemd/system/os-collect-config.service")
	testkit.Equal(t, "files in /usr/local/bin", m.Run("ls /usr/local/bin"), "")
}

// A vendorImage is a stockImage whose cloud-init is about to run our vendor data.
type vendorImage struct {
	stockImage
	requests *atomic.Int32
}

const heatsPart = "Content-Type: text/x-cfninitdata; charset=\"us-ascii\"\n"

// newVendorImage's host answers the first few requests with 503. The image's clock moves only in sleep.
func newVendorImage(t *testing.T, userData string, failures int32) vendorImage {
	im := vendorImage{stockImage: newStockImage(t, "curl=/usr/bin/curl"), requests: new(atomic.Int32)}
	for tool := range strings.FieldsSeq("cp ln") {
		testkit.Check(t, os.Symlink("/bin/busybox", im.root+"/tools/"+tool))
	}
	testkit.Check(t, os.Remove(im.root+"/tools/date"))
	im.write("/clock", "0\n")
	im.write("/tools/date", "#!/bin/sh\ncat "+im.root+"/clock\n")
	im.write("/tools/sleep", "#!/bin/sh\nnow=$(date)\necho $((now + $1)) >"+im.root+"/clock\n")
	im.standIn("update-ca-certificates")
	im.write("/usr/bin/sh", "")
	im.write("/var/lib/cloud/instance/user-data.txt.i", userData)

	url := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if im.requests.Add(1) <= failures {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			http.ServeFile(w, r, harness.Binary(t))
		}
	}), nil)
	vendorData, err := jsondoc.Parse([]byte(harness.BootstrapFor(t, url+"/agent", "--format=vendor-data")))
	testkit.Check(t, err)
	im.write("/part-001", vendorData.Get("cloud-init").Text())

	return im
}

func (im vendorImage) write(name, contents string) { testkit.Write(im.t, im.root+name, contents) }
func (im vendorImage) read(name string) string     { return testkit.Read(im.t, im.root+name) }

func (im vendorImage) standIn(program string) {
	im.write("/tools/"+program, "#!/bin/sh\necho "+program+" >>"+im.root+"/ran\n")
}

// run runs a script of the image's, which must succeed.
func (im vendorImage) run(script string, args ...string) guest.Result {
	cmd := exec.Command("/bin/sh", append([]string{im.root + script}, args...)...)
	cmd.Env = []string{"PATH=" + im.root + "/tools", "OS_CONFIG_BOOTSTRAP_ROOT=" + im.root}
	ended := guest.Launch(im.t, cmd).Wait()
	testkit.Equal(im.t, "the exit code", ended.Code, 0)

	return ended
}

func (im vendorImage) runLastStep() {
	im.run("/usr/local/libexec/os-collect-config-vendor/bootstrap", "after-user-scripts")
}

func TestVendorDataGivesAnyOtherServerOnlyTheCA(t *testing.T) {
	t.Parallel()

	for _, family := range []struct{ name, anchors, update string }{
		{name: "Debian", anchors: "/usr/local/share/ca-certificates", update: "update-ca-certificates"},
		{name: "Red Hat", anchors: "/etc/pki/ca-trust/source/anchors", update: "update-ca-trust"},
		{name: "SUSE", anchors: "/etc/pki/trust/anchors", update: "update-ca-certificates"},
	} {
		t.Run(family.name, func(t *testing.T) {
			im := newVendorImage(t, "Content-Type: text/x-shellscript\n\n#!/bin/sh\n# no text/x-cfninitdata\n", 0)
			im.write(family.anchors+"/cloud-vendor-ca-2.crt", "a snapshot's")
			im.write("/var/lib/heat-cfntools/cfn-init-data", "a snapshot's")
			im.standIn(family.update)

			im.run("/part-001")

			files, _ := filepath.Glob(im.root + family.anchors + "/*")
			testkit.Equal(t, "files", len(files), 1)
			testkit.Equal(t, "the CA", testkit.Read(t, files[0]), harness.LabCA(t))
			testkit.Equal(t, "programs run", im.read("/ran"), family.update+"\n")
			testkit.Equal(t, "requests", im.requests.Load(), 0)
			testkit.Equal(t, "the console", im.read("/dev/console"), "")
		})
	}
}

func TestVendorDataKeepsTheImagesAgentAndTools(t *testing.T) {
	t.Parallel()

	im := newVendorImage(t, heatsPart, 0)
	im.standIn("os-collect-config")
	im.standIn("cfn-init")

	im.run("/part-001")

	target, _ := os.Readlink(im.root + "/opt/aws/bin/cfn-init")
	testkit.Equal(t, "cfn-init", target, im.root+"/tools/cfn-init")
	testkit.Equal(t, "requests", im.requests.Load(), 0)
	units, _ := filepath.Glob(im.root + "/etc/systemd/system/*")
	testkit.Equal(t, "units", len(units), 0)
}

func TestVendorDataHoldsUserScriptsForAMinuteAndTriesAgainAfterThem(t *testing.T) {
	t.Parallel()

	// Five attempts fit into the minute, and ten into the step after the user scripts.
	im := newVendorImage(t, heatsPart, 15)

	ended := im.run("/part-001")
	testkit.Equal(t, "what cloud-init got", ended.Stdout+ended.Stderr, "")
	waited, _ := strconv.Atoi(strings.TrimSpace(im.read("/clock")))
	if waited == 0 || waited > 60 {
		t.Errorf("the user scripts waited for %d seconds", waited)
	}

	im.runLastStep()
	testkit.Contains(t, im.read("/dev/console"), "[bootstrap.download]", "HTTP 503")
	testkit.Equal(t, "console lines", strings.Count(im.read("/dev/console"), "\n"), 1)

	// The next boot.
	im.runLastStep()
	testkit.Contains(t, im.read("/systemctl"), "--no-block restart os-collect-config.service")
	target, _ := os.Readlink(im.root + "/usr/bin/cfn-init")
	testkit.Equal(t, "cfn-init", target, "/usr/local/libexec/os-collect-config-vendor/os-collect-config")
}

func TestVendorDataInstallsTheAgentThoughTheSystemRefusesTheCA(t *testing.T) {
	t.Parallel()

	im := newVendorImage(t, heatsPart, 0)
	im.write("/tools/update-ca-certificates", "#!/bin/sh\nexit 1\n")

	im.run("/part-001")
	im.runLastStep()

	testkit.Contains(t, im.read("/dev/console"), "[bootstrap.ca]")
	testkit.Contains(t, im.read("/systemctl"), "--no-block restart os-collect-config.service")
	testkit.Equal(t, "requests", im.requests.Load(), 1)
}
