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
		return scriptLines(certs), nil
	case "ignition":
		return ignitionConfig(certs), nil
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

// scriptLines returns lines that hold no $, which a template's Fn::Sub or str_replace might take for its own, and that
// do not end a script that has set -e.
func scriptLines(certs []*x509.Certificate) string {
	var documents strings.Builder
	var paths []string
	for _, cert := range certs {
		path := "/etc/os-collect-config/certs/" + certfile.FileName(cert)
		paths = append(paths, path)
		fmt.Fprintf(&documents, "cat > %s <<'END_OF_CA'\n%sEND_OF_CA\n", path, certfile.Encode(cert))
	}

	return fmt.Sprintf(scriptTemplate, &documents, strings.Join(paths, " "))
}

const scriptTemplate = `# Put these lines right below the script's first. They make the guest trust the cloud's CA.
mkdir -p /etc/os-collect-config/certs
%[1]sif [ -d /etc/pki/ca-trust/source/anchors ]; then
  cp %[2]s /etc/pki/ca-trust/source/anchors/
  update-ca-trust || true
elif [ -d /usr/local/share/ca-certificates ]; then
  cp %[2]s /usr/local/share/ca-certificates/
  update-ca-certificates || true
fi
`

// ignitionConfig writes certs as files that the whole guest comes to trust. Ignition's own certificateAuthorities serve
// only its own fetches.
func ignitionConfig(certs []*x509.Certificate) string {
	var files []string
	for _, cert := range certs {
		contents := base64.StdEncoding.EncodeToString(certfile.Encode(cert))
		files = append(files, fmt.Sprintf(ignitionFileTemplate, certfile.FileName(cert), contents))
	}

	return fmt.Sprintf(ignitionTemplate, strings.Join(files, ",\n"))
}

const ignitionTemplate = `{
  "ignition": {"version": "3.0.0"},
  "storage": {
    "files": [
%s
    ]
  }
}
`

const ignitionFileTemplate = `      {
        "path": "/etc/pki/ca-trust/source/anchors/%s",
        "mode": 420,
        "overwrite": true,
        "contents": {"source": "data:;base64,%s"}
      }`
