//go:build lab

package lab

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A stockImage is a folder that stands for the root of a running system. Its PATH has BusyBox's tools, one program to
// download with, and stand-ins for systemctl and sleep.
type stockImage struct {
	t    *testing.T
	root string
}

func newStockImage(t *testing.T, downloader string) stockImage {
	im := stockImage{t: t, root: t.TempDir()}
	testkit.Write(t, im.root+"/tools/systemctl", "#!/bin/sh\necho \"$@\" >>"+im.root+"/systemctl\n")
	testkit.Write(t, im.root+"/tools/sleep", "#!/bin/sh\n")
	testkit.Write(t, im.root+"/dev/console", "")
	testkit.Write(t, im.root+"/run/systemd/system/booted", "")

	const tools = "cat chmod cut date grep head mkdir mktemp mv rm sed sha256sum sync tail tee uname"
	for tool := range strings.FieldsSeq(tools) {
		testkit.Check(t, os.Symlink("/bin/busybox", im.root+"/tools/"+tool))
	}
	// BusyBox's would run its own wget, whatever PATH says.
	testkit.Check(t, os.Symlink("/usr/bin/timeout", im.root+"/tools/timeout"))
	if name, path, found := strings.Cut(downloader, "="); found {
		testkit.Check(t, os.Symlink(path, im.root+"/tools/"+name))
	}

	return im
}

// boot runs script, and returns its exit code and what the console shows.
func (im stockImage) boot(script string) (int, string) {
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Env = []string{"PATH=" + im.root + "/tools", "OS_CONFIG_BOOTSTRAP_ROOT=" + im.root}
	ended := guest.Launch(im.t, cmd).Wait()

	return ended.Code, testkit.Read(im.t, im.root+"/dev/console")
}

func downloaders() []string {
	return []string{"curl=/usr/bin/curl", "wget=/usr/bin/wget", "python3=/usr/bin/python3"}
}

func TestBootstrapWithEachDownloader(t *testing.T) {
	t.Parallel()

	for _, downloader := range downloaders() {
		t.Run(downloader, func(t *testing.T) {
			url := harness.HostBinary(t, httptest.NewUnstartedServer(nil)) + "?sig=it's%2F$(secret)"
			script := harness.BootstrapFor(t, url, "--format=script")
			im := newStockImage(t, downloader)

			for range 2 {
				code, console := im.boot(script)
				testkit.Equal(t, "the console", console, "")
				testkit.Equal(t, "the exit code", code, 0)
			}
			testkit.Equal(t, "systemctl", testkit.Read(t, im.root+"/systemctl"),
				"daemon-reload\n--no-block restart os-collect-config.service\n"+
					"daemon-reload\n--no-block start os-collect-config.service\n")
			cas, _ := certfile.Parse([]byte(harness.LabCA(t)))
			installedCA := testkit.Read(t, im.root+"/etc/os-collect-config/certs/"+certfile.FileName(cas[0]))
			testkit.Equal(t, "the CA", installedCA, harness.LabCA(t))

			testkit.Tool(t, "install", "-D", "/bin/busybox", im.root+"/bin/sh")
			installed := guest.New(t, im.root+"/usr/local/bin/os-collect-config", "")
			testkit.Contains(t, installed.Run(0, "check", "--strict", "--root", im.root).Stdout, "0 errors")
		})
	}
}

func TestBootstrapTellsTheConsoleWhyItFailed(t *testing.T) {
	t.Parallel()

	const query = "?sig=secret"

	hosted := harness.HostBinary(t, httptest.NewUnstartedServer(nil))
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	zeros := strings.Repeat("0", 64)
	noPin := harness.BootstrapFor(t, "https://127.0.0.1/x", "--format=script", "--sha256", other+"="+zeros)
	noCA := guest.New(t, harness.Binary(t), "").Run(0, "bootstrap", "--format=script", "--url", hosted+query).Stdout

	for says, script := range map[string]string{
		"HTTP 404":                       harness.BootstrapFor(t, hosted+"-typo"+query, "--format=script"),
		"the connection failed":          harness.BootstrapFor(t, testkit.ClosedURL(t)+query, "--format=script"),
		"its certificate is not trusted": noCA,
		"[bootstrap.checksum]":           harness.BootstrapFor(t, hosted+query, "--format=script", "--sha256", zeros),
		"[bootstrap.no-pin]":             noPin,
	} {
		for _, downloader := range downloaders() {
			t.Run(says+" "+downloader, func(t *testing.T) {
				im := newStockImage(t, downloader)

				code, console := im.boot(script)

				testkit.Equal(t, "the exit code", code, 1)
				testkit.Contains(t, console, "os-collect-config: [bootstrap.", says, ". Fix: ")
				testkit.Lacks(t, console, "secret")
				testkit.Equal(t, "lines", strings.Count(console, "\n"), 1)
				left, _ := os.ReadDir(im.root + "/usr/local")
				testkit.Equal(t, "files left", len(left), 0)
			})
		}
	}

	_, console := newStockImage(t, "").boot(noCA)
	testkit.Contains(t, console, "[bootstrap.no-tool]")
}

func TestBootstrapsCloudConfigIsValid(t *testing.T) {
	t.Parallel()

	wantValidCloudConfig(t, harness.BootstrapFor(t, "https://127.0.0.1/agent", "--format=cloud-config"))
}
