package userdata

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// Embed returns user_data that carries certs to a guest. The format is "cloud-config", "ignition",
// or "heat" for a template fragment.
func Embed(certs []*x509.Certificate, format string) (string, error) {
	switch format {
	case "cloud-config":
		return "#cloud-config\n" + caCerts(certs), nil
	case "heat":
		return heatFragment + indent(caCerts(certs), 8), nil
	case "ignition":
		bundle := base64.StdEncoding.EncodeToString(certfile.Encode(certs...))

		return fmt.Sprintf(ignitionConfig, bundle), nil
	}

	return "", fmt.Errorf("unknown format %q: choose cloud-config, ignition or heat", format)
}

// caCerts returns the key of a cloud-config that makes the guest trust certs.
func caCerts(certs []*x509.Certificate) string {
	text := "ca_certs:\n  trusted:\n"
	for _, cert := range certs {
		text += "    - |\n" + indent(string(certfile.Encode(cert)), 6)
	}

	return text
}

func indent(text string, spaces int) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(strings.Repeat(" ", spaces) + line)
	}

	return out.String()
}

const heatFragment = `# Give each server these two properties:
#   user_data_format: SOFTWARE_CONFIG
#   user_data: {get_resource: cloud_ca}
resources:
  cloud_ca:
    type: OS::Heat::CloudConfig
    properties:
      cloud_config:
`

// Ignition's own certificateAuthorities serve only its own fetches, so the CA is written as a file
// that the whole guest comes to trust.
const ignitionConfig = `{
  "ignition": {"version": "3.0.0"},
  "storage": {
    "files": [
      {
        "path": "/etc/pki/ca-trust/source/anchors/cloud-ca.pem",
        "mode": 420,
        "overwrite": true,
        "contents": {"source": "data:;base64,%s"}
      }
    ]
  }
}
`
