package harness

import (
	"cmp"
	"fmt"
	"strings"
)

// Server returns the resource "server", which polls by transport and has greeting in its metadata.
func Server(transport, greeting string) string {
	heatNames := map[string]string{
		"cfn":     "POLL_SERVER_CFN",
		"heat":    "POLL_SERVER_HEAT",
		"request": "POLL_TEMP_URL",
		"zaqar":   "ZAQAR_MESSAGE",
	}

	return fmt.Sprintf(`  server:
    type: OS::Heat::DeployedServer
    metadata: {greeting: %q}
    properties: {software_config_transport: %s}
`, greeting, heatNames[transport])
}

// A Deployment is a config and its deployment to the server. The script gets the input "text".
type Deployment struct {
	Name, Script, Group, Signal string
	// text is YAML; actions and options are the comma-separated contents of a YAML list and map.
	Text, Actions, Options string
}

// Echo is the usual script. It notes its run, and gives its input with a plus as the result.
const Echo = `#!/bin/sh
echo "$deploy_action $text" >> "$HOME/ran"
printf '%s+' "$text" > "$heat_outputs_path.result"
`

// String returns the two resources as YAML.
func (d Deployment) String() string {
	heatNames := map[string]string{
		"cfn":     "CFN_SIGNAL",
		"heat":    "HEAT_SIGNAL",
		"request": "TEMP_URL_SIGNAL",
		"zaqar":   "ZAQAR_SIGNAL",
	}
	group := cmp.Or(d.Group, "script")
	script := cmp.Or(d.Script, Echo)
	signal := heatNames[cmp.Or(d.Signal, "cfn")]
	text := cmp.Or(d.Text, "x")
	actions := cmp.Or(d.Actions, "CREATE, UPDATE")

	return fmt.Sprintf(`  %[1]s_config:
    type: OS::Heat::SoftwareConfig
    properties: {group: %s, config: %q, inputs: [{name: text}], outputs: [{name: result}], options: {%[7]s}}
  %[1]s:
    type: OS::Heat::SoftwareDeployment
    properties:
      name: %[1]s
      config: {get_resource: %[1]s_config}
      server: {get_resource: server}
      signal_transport: %[4]s
      input_values: {text: %s}
      actions: [%s]
`, d.Name, group, script, signal, text, actions, d.Options)
}

// Chain returns n deployments, step1 to stepN, each of which takes the result of the one before.
func Chain(n int) string {
	resources := ""
	text := "x"
	for i := 1; i <= n; i++ {
		resources += Deployment{Name: fmt.Sprint("step", i), Text: text}.String()
		text = fmt.Sprintf("{get_attr: [step%d, result]}", i)
	}

	return resources
}

// NoSignal is String for a deployment that Heat does not wait for.
func (d Deployment) NoSignal() string {
	d.Signal = ""

	return strings.Replace(d.String(), "CFN_SIGNAL", "NO_SIGNAL", 1)
}
