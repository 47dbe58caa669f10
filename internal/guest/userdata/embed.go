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
	caCerts := "ca_certs:\n  trusted:\n"
	for _, cert := range certs {
		caCerts += "    - |\n" + indent(string(certfile.Encode(cert)), 6)
	}
	switch format {
	case "cloud-config":
		return "#cloud-config\n" + caCerts, nil
	case "heat":
		return heatFragment + indent(caCerts, 8), nil
	case "ignition":
		return fmt.Sprintf(ignitionConfig, base64.StdEncoding.EncodeToString(certfile.Encode(certs...))), nil
	}
	return "", fmt.Errorf("unknown format %q: choose cloud-config, ignition or heat", format)
}

func indent(text string, spaces int) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString(strings.Repeat(" ", spaces) + line)
	}
	return b.String()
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
