// Package provision gets the agent into a guest that has no package of it. Bootstrap makes the boot
// configuration that downloads the binary, and Install is what that binary then does.
package provision

import (
	"cmp"
	"crypto/x509"
	_ "embed" // for go:embed
	"encoding/json"
	"fmt"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

//go:embed bootstrap.sh
var script string

// settingsPlaceholder is the line of the script that is replaced by its variables.
const settingsPlaceholder = "role='' prefixes='' cfn_tools='' ca_names='' ca_refresh='' # SETTINGS\n"

// rolePrefix starts a line of the script, after which comes what only one role needs.
const rolePrefix = "# ROLE "

// A Bootstrap is what a stock image needs to know to get the agent.
type Bootstrap struct {
	Downloads []Download
	// CAs are trusted for the download, beside the system's, and then by the agent.
	CAs []*x509.Certificate
	// CARefreshURL is the agent's [tls] ca_refresh_url, or "".
	CARefreshURL string
	// Prefix may be "", for the usual one that is writable.
	Prefix Prefix
}

// Script returns the shell script that installs and starts the agent. It is printable ASCII.
func (b Bootstrap) Script() string { return b.scriptFor("user") }

// scriptFor returns the script as cloud-init is to run it, as a "user" script or a "vendor" script, or as a deployment
// is to run it for an "upgrade".
func (b Bootstrap) scriptFor(role string) string {
	var settings strings.Builder
	fmt.Fprintf(&settings, "role=%s\n", role)
	fmt.Fprintf(&settings, "prefixes=%s\n", quote(string(cmp.Or(b.Prefix, DefaultPrefix+" "+optPrefix))))
	fmt.Fprintf(&settings, "cfn_tools=%s\n", quote(strings.Join(cfntools.Names(), " ")))
	for _, download := range b.Downloads {
		fmt.Fprintf(&settings, "%s_url=%s\n", download.Arch, quote(download.URL))
		fmt.Fprintf(&settings, "%s_shown=%s\n", download.Arch, quote(redact.URL(download.URL)))
		fmt.Fprintf(&settings, "%s_sha256=%s\n", download.Arch, quote(download.SHA256))
	}

	var names []string
	for _, ca := range b.CAs {
		names = append(names, certfile.FileName(ca))
	}
	fmt.Fprintf(&settings, "ca=%s\n", quote(string(certfile.Encode(b.CAs...))))
	fmt.Fprintf(&settings, "ca_names=%s\n", quote(strings.Join(names, " ")))
	fmt.Fprintf(&settings, "ca_refresh=%s\n", quote(b.caRefreshConfig()))

	text := strings.Replace(script, settingsPlaceholder, settings.String(), 1)
	shared, _, _ := strings.Cut(text, rolePrefix)
	_, own, _ := strings.Cut(text, rolePrefix+role+"\n")
	own, _, _ = strings.Cut(own, rolePrefix)

	return shared + own
}

// caRefreshConfig returns the config file that sets CARefreshURL, or "".
func (b Bootstrap) caRefreshConfig() string {
	if b.CARefreshURL == "" {
		return ""
	}

	return "[tls]\nca_refresh_url = " + strings.ReplaceAll(b.CARefreshURL, "$", "$$") + "\n"
}

// quote returns text as one word of a shell.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Format returns the script as a "heat" template, as a "cloud-config", as Nova's "vendor-data", or as the
// "script" alone. An "ignition" config does the same job with no script.
func (b Bootstrap) Format(format string) (string, error) {
	switch format {
	case "heat":
		upgrade := userdata.Indent(b.scriptFor("upgrade"), 8)

		return heatTemplate + userdata.Indent(b.Script(), 12) + upgradeResource + upgrade, nil
	case "cloud-config":
		return cloudConfig + userdata.Indent(b.Script(), 6), nil
	case "script":
		return b.Script(), nil
	case "vendor-data":
		// A script and not a cloud-config, whose lists a tenant's own would replace.
		return asJSON(map[string]string{"cloud-init": b.scriptFor("vendor")})
	case "ignition":
		return b.ignition()
	}

	return "", fmt.Errorf("unknown format %q: choose heat, cloud-config, script, vendor-data or ignition", format)
}

func asJSON(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)

	return text.String(), err
}

// The script has a shell of its own, so that its exit ends no other entry of runcmd.
const cloudConfig = "#cloud-config\n" + userdata.MergeRule + `runcmd:
  - - /bin/sh
    - -c
    - |
`

// The attribute is a MIME message, as that of heat-templates' type is: a template that makes it a part of type
// "multipart" would silently lose a bare script.
const heatTemplate = `# This is the resource type Heat::InstallConfigAgent. As agent.yaml, it needs this environment:
#   resource_registry: {"Heat::InstallConfigAgent": agent.yaml}
# Give your template a resource boot_config of that type, and each server these two properties:
#   user_data_format: SOFTWARE_CONFIG
#   user_data: {get_attr: [boot_config, config]}
# To upgrade servers in place, also give each user_data_update_policy: IGNORE, and a deployment with:
#   config: {get_attr: [boot_config, upgrade]}
heat_template_version: "2014-10-16"
description: Boot configuration that installs and starts os-collect-config.
outputs:
  config:
    description: The user_data for a server.
    value: {get_attr: [install_config_agent, config]}
  upgrade:
    description: A script config that brings a running server to this binary, and adds these CAs.
    value: {get_resource: upgrade_config_agent}
resources:
  install_config_agent:
    type: OS::Heat::MultipartMime
    properties:
      parts:
        - subtype: x-shellscript
          config: |
`

// The script bears being run again, so a run that is cut short finishes the upgrade.
const upgradeResource = `  upgrade_config_agent:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      options: {on_interrupt: rerun, on_replace: wait}
      config: |
`
