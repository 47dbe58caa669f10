package cli

import (
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A metadataService serves a guest's files as Nova does, and notes what is asked for.
type metadataService struct {
	// setting is the one that points a guest at it.
	setting string

	mu    sync.Mutex
	files map[string]string
	asked []string
}

func serveMetadata(t *testing.T, files map[string]string) *metadataService {
	m := &metadataService{files: files}
	m.setting = "[tls]\nuser_data_url = " + testkit.Serve(t, m, nil) + "/openstack/latest/user_data\n"

	return m
}

func (m *metadataService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()

	name := path.Base(r.URL.Path)
	m.asked = append(m.asked, name)

	body, exists := m.files[name]
	if !exists {
		w.WriteHeader(http.StatusNotFound)
	}
	fmt.Fprint(w, body)
}

func (m *metadataService) put(name, body string) {
	m.mu.Lock()
	defer m.mu.Unlock()

	m.files[name] = body
}

func (m *metadataService) requests() string {
	m.mu.Lock()
	defer m.mu.Unlock()

	return strings.Join(m.asked, " ")
}

func declaring(caPEM string) string {
	return fmt.Sprintf("#cloud-config\nca_certs:\n  trusted: [%q]\n", caPEM)
}

func asVendorData(part string) string {
	return `{"cloud-init": ` + jsondoc.NewString(part).Compact() + `}`
}

func TestACAInVendorData(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	part := declaring(heat.CA.PEM())
	served := asVendorData(part)
	const drive = "drive/openstack/latest/"

	for _, c := range []struct{ file, contents, userData, key string }{
		{file: "instance/vendor-data.txt", contents: part, userData: "instance/user-data.txt", key: "vendor_data"},
		{file: "instance/vendor-data2.txt", contents: part, userData: "instance/user-data.txt", key: "vendor_data2"},
		{file: drive + "vendor_data.json", contents: served, userData: drive + "user_data", key: "vendor_data"},
		{file: drive + "vendor_data2.json", contents: served, userData: drive + "user_data", key: "vendor_data2"},
	} {
		t.Run(c.file, func(t *testing.T) {
			g := guest.New(t, program(t), testkit.Section(heat.URL)+"[tls]\nuser_data = @/instance/user-data.txt\n")
			g.Write(c.file, c.contents)

			g.Run(0, "collect", "--once", "cfn")
			testkit.Contains(t, g.Run(0, "trust", "list").Stdout, path.Base(c.file))
			g.Run(3, "collect", "--once", "--tls-novendor-data", "cfn")

			g.Write(c.userData, "#cloud-config\n"+c.key+": {enabled: false}")
			testkit.Contains(t, g.Run(3, "collect", "--once", "cfn").Stderr, "unknown authority")
		})
	}
}

func TestAGuestThatHasOnlyTheURLOfItsUserData(t *testing.T) {
	heat := testkit.NewHeat(t, `{"n": "from Heat"}`)
	service := serveMetadata(t, map[string]string{
		"user_data":        heatsim.UserData("#!/bin/sh", heat.BootMetadata(heat.URL)),
		"vendor_data.json": asVendorData(declaring(heat.CA.PEM())),
	})
	g := guest.New(t, program(t), "[DEFAULT]\ncommand = cp $$OS_CONFIG_CA_BUNDLE bundle\n"+service.setting)

	g.Run(0, "collect", "--once")

	testkit.Contains(t, g.Read("cache/cfn.json"), "from Heat")
	testkit.Contains(t, g.Read("bundle"), heat.CA.PEM())
	testkit.Equal(t, "requests", service.requests(), "user_data vendor_data.json vendor_data2.json")
}

func TestUserDataThatIsServedLate(t *testing.T) {
	heat := testkit.NewHeat(t, `{"n": "from Heat"}`)
	service := serveMetadata(t, map[string]string{})
	g := guest.New(t, program(t), guest.Quick+"command = true\n"+service.setting)

	g.Start().Await("cannot get the boot metadata from [tls] user_data_url")
	service.put("user_data", heatsim.UserData(declaring(heat.CA.PEM()), heat.BootMetadata(heat.URL)))

	g.AwaitFile("cache/cfn.json.last", "from Heat")
}

func TestFetchedBootMetadataCannotGetRoundAConfiguredCA(t *testing.T) {
	heat := testkit.NewHeat(t, `{"n": "from Heat"}`)
	plain := &heatsim.Heat{SecretKey: testkit.Secret}
	plain.SetMetadata("{}")
	plainURL := testkit.Serve(t, plain, nil)
	caURL := testkit.Serve(t, testkit.Answer(http.StatusOK, heat.CA.PEM()), nil)

	for name, settings := range map[string]string{
		"configured":   "ca_file = @/ca.pem\n",
		"pinned":       "ca_url = " + caURL + "\nca_fingerprint = " + certfile.Fingerprint(heat.CA.Cert) + "\n",
		"for a source": "[cfn]\nca_certificate = @/ca.pem\n",
	} {
		t.Run(name, func(t *testing.T) {
			namingPlain := heatsim.UserData("", plain.BootMetadata(plainURL))
			service := serveMetadata(t, map[string]string{"user_data": namingPlain})
			g := guest.New(t, program(t), "[DEFAULT]\ncommand = true\n"+service.setting+settings)
			g.Write("ca.pem", heat.CA.PEM())

			testkit.Contains(t, g.Run(3, "collect", "--once").Stderr, "[cfn] metadata_url is not https", "fix: ")
			testkit.Equal(t, "polls over plain HTTP", plain.Polls(), 0)

			withMore := strings.Replace(heat.BootMetadata(heat.URL), "{", `{"unverified": 1, `, 1)
			service.put("user_data", heatsim.UserData("", withMore))
			g.Run(0, "collect", "--once")
			testkit.Contains(t, g.Read("cache/cfn.json"), "from Heat")
			testkit.Lacks(t, g.Read("cache/heat_local.json"), "unverified")
		})
	}
}

func TestDoctorSuggestsTheURLOfUserData(t *testing.T) {
	const suggestion = "[tls] user_data_url = "

	g := guest.New(t, program(t), "")
	g.Write("certs/ca.pem", testkit.Case(t, "root.pem"))
	testkit.Contains(t, g.Try("doctor").Stdout,
		"[settings.no-user-data]", suggestion, "trusts whoever answers", "it now trusts 1 CA from dirs")

	for _, sign := range []string{"cloud-init/status.json", "drive/openstack/latest/meta_data.json", "user-data"} {
		g.Write(sign, "{}")
		testkit.Lacks(t, g.Try("doctor").Stdout, suggestion)

		top, _, _ := strings.Cut(sign, "/")
		testkit.Check(t, os.RemoveAll(g.Path(top)))
	}
}

func TestAURLThatIsDownFailsOnlyAGuestThatHasNoOtherWay(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	service := serveMetadata(t, map[string]string{})
	g := guest.New(t, program(t), guest.Quick+"command = true\n"+service.setting)
	g.Write("certs/ca.pem", heat.CA.PEM())
	g.Run(3, "collect", "--once", "--deadline=1")
	g.Run(0, "collect", "--once", "heat_local", "local")

	g.Write("os-collect-config.conf.d/heat.conf", testkit.Section(heat.URL))
	testkit.Contains(t, g.Run(0, "collect", "--once").Stderr, "WARNING heat_local: cannot get the boot metadata")

	g.Start().Await("cannot get the boot metadata")
	service.put("user_data", heatsim.UserData("#!/bin/sh", `{"n": "late"}`))
	g.AwaitFile("cache/heat_local.json.last", "late")
}
