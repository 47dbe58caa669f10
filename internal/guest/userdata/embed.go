package userdata

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// MergeRule is the line that adds a cloud-config's lists to those of earlier parts, which it would otherwise erase.
const MergeRule = "merge_how: list(append)+dict(no_replace,recurse_list)+str()\n"

// Embed returns user_data that carries certs to a guest. The format is "cloud-config", "ignition",
// "heat" for a template fragment, or "script" for lines to put at the top of a shell script.
func Embed(certs []*x509.Certificate, format string) (string, error) {
	switch format {
	case "cloud-config":
		return "#cloud-config\n" + caCerts(certs), nil
	case "heat":
		return heatFragment + Indent(caCerts(certs), 8), nil
	case "script":
		return fmt.Sprintf(scriptLines, certfile.Encode(certs...)), nil
	case "ignition":
		bundle := base64.StdEncoding.EncodeToString(certfile.Encode(certs...))

		return fmt.Sprintf(ignitionConfig, bundle), nil
	}

	return "", fmt.Errorf("unknown format %q: choose cloud-config, ignition, heat or script", format)
}

// caCerts returns the keys of a cloud-config that make the guest trust certs.
func caCerts(certs []*x509.Certificate) string {
	text := MergeRule + "ca_certs:\n  trusted:\n"
	for _, cert := range certs {
		text += "    - |\n" + Indent(string(certfile.Encode(cert)), 6)
	}

	return text
}

// Indent puts spaces before each line of text, as a block of YAML needs.
func Indent(text string, spaces int) string {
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

// The lines hold no $, which a template's Fn::Sub or str_replace might take for its own, and they do not end a
// script that has set -e.
const scriptLines = `# Put these lines right below the script's first. They make the guest trust the cloud's CA.
mkdir -p /etc/os-collect-config/certs
cat > /etc/os-collect-config/certs/user-data-ca.crt <<'END_OF_CA'
%sEND_OF_CA
if [ -d /etc/pki/ca-trust/source/anchors ]; then
  cp /etc/os-collect-config/certs/user-data-ca.crt /etc/pki/ca-trust/source/anchors/
  update-ca-trust || true
elif [ -d /usr/local/share/ca-certificates ]; then
  cp /etc/os-collect-config/certs/user-data-ca.crt /usr/local/share/ca-certificates/
  update-ca-certificates || true
fi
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
