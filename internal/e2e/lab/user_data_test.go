//go:build lab

package lab

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func declaringLabCA(t *testing.T) string {
	return fmt.Sprintf("#cloud-config\nca_certs:\n  trusted: [%q]\n", harness.LabCA(t))
}

// finishWithService runs g's service until the stack's one deployment has run and been signalled.
func finishWithService(t *testing.T, s *harness.Stack, g *guest.Guest) {
	g.Start()

	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "the result", s.Output("step1", "result"), "x+")
}

func TestAGuestWithOnlyTheURLOfItsUserData(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "hello"), harness.Chain(1))

	nova := http.NewServeMux()
	userData := heatsim.UserData(declaringLabCA(t), s.BootMetadata().Compact())
	nova.Handle("/openstack/latest/user_data", testkit.Answer(http.StatusOK, userData))
	url := testkit.Serve(t, nova, nil) + "/openstack/latest/user_data"

	g := guest.New(
		t,
		harness.Binary(t),
		harness.LabPace+"command = os-collect-config deploy\n[tls]\nuser_data_url = "+url+"\n",
	)

	finishWithService(t, s, g)
}

func TestAGuestWithTheCAOnlyInVendorData(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "hello"), harness.Chain(1))

	tree := t.TempDir()
	vendorData := `{"cloud-init": ` + jsondoc.NewString(declaringLabCA(t)).Compact() + `}`
	testkit.Write(t, tree+"/openstack/latest/vendor_data.json", vendorData)
	testkit.Write(t, tree+"/openstack/latest/user_data", heatsim.UserData("", s.BootMetadata().Compact()))
	drive := testkit.ISODrive(t, tree, "-J", "-r")

	g := guest.New(t, harness.Binary(t), harness.LabPace+"command = os-collect-config deploy\n")
	testkit.Check(t, os.Symlink(drive, g.Path("drive")))

	finishWithService(t, s, g)
}
