package userdata_test

import (
	"crypto/x509"
	"fmt"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhatIsEmbeddedIsReadBack(t *testing.T) {
	a := testkit.Issue(t, pki.CA("a"), nil)
	b := testkit.Issue(t, pki.CA("b"), nil)
	embed := func(format string) string {
		text, err := userdata.Embed([]*x509.Certificate{a.Cert, b.Cert}, format)
		testkit.Check(t, err)

		return text
	}

	trusted := "trusted=" + a.PEM() + "|trusted=" + b.PEM()
	testkit.Equal(t, "cloud-config", describe(t, embed("cloud-config")), trusted)

	file := func(ca *pki.Identity) string {
		return "/etc/pki/ca-trust/source/anchors/ca-" + certfile.Fingerprint(ca.Cert)[:16] + ".crt=" + ca.PEM()
	}
	testkit.Equal(t, "ignition", describe(t, embed("ignition")), file(a)+"|"+file(b))

	// A later rotation must not overwrite the CA that is in use.
	testkit.Contains(t, embed("script"), certfile.FileName(a.Cert)+" <<'END_OF_CA'\n"+a.PEM()+"END_OF_CA\n",
		certfile.FileName(b.Cert)+" <<'END_OF_CA'\n"+b.PEM()+"END_OF_CA\n")

	// Heat makes a cloud-config of the resource's property.
	var template struct {
		Resources map[string]struct{ Properties map[string]any }
	}
	testkit.Check(t, yaml.Unmarshal([]byte(embed("heat")), &template))
	config, err := yaml.Marshal(template.Resources["cloud_ca"].Properties["cloud_config"])
	testkit.Check(t, err)
	testkit.Equal(t, "heat", describe(t, "#cloud-config\n"+string(config)), trusted)

	// Without this, the list would erase the CAs of an earlier part.
	testkit.Contains(t, embed("cloud-config"), "merge_how: list(append)")
	testkit.Contains(t, string(config), "merge_how: list(append)")
}

func TestAnUnknownFormatNamesTheChoices(t *testing.T) {
	_, err := userdata.Embed(nil, "xml")

	testkit.Contains(t, fmt.Sprint(err), `"xml"`, "cloud-config, ignition, heat or script")
}
