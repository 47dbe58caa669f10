//go:build e2e || bench || vm

package e2e

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// labPace polls the lab, where a poll takes half a second, about as often as it can bear.
const labPace = "[DEFAULT]\npolling_interval = 1\n"

func labFile(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("LAB_DIR"), "/tmp/heat-lab"), name)
}

func labCA(t testing.TB) string { return testkit.Read(t, labFile("ca.pem")) }

// A stack is one on the real Heat, with a server called "server".
type stack struct {
	t                   testing.TB
	name, id            string
	token, orchestrator string
}

func newStack(t testing.TB) *stack {
	t.Helper()
	const login = `{"auth": {
		"identity": {"methods": ["password"],
			"password": {"user": {"name": "admin", "domain": {"id": "default"}, "password": "lab"}}},
		"scope": {"project": {"name": "admin", "domain": {"id": "default"}}}}}`

	s := &stack{t: t, name: "s" + strings.ToLower(rand.Text()[:10])}
	body, header := s.call("POST", "http://127.0.0.1:28500/v3/auth/tokens", login)
	s.token = header.Get("X-Subject-Token")
	s.orchestrator = "http://127.0.0.1:28504/v1/" + body.Get("token", "project", "id").Text()

	return s
}

// call sends one request to the lab. A 404 is no failure, since tests wait for things to appear.
func (s *stack) call(method, url, body string) (jsondoc.Value, http.Header) {
	s.t.Helper()
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	testkit.Check(s.t, err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "X-Auth-Token": {s.token}}

	direct := &http.Transport{DisableKeepAlives: true}
	reply, err := direct.RoundTrip(req)
	testkit.Check(s.t, err)
	defer reply.Body.Close()

	data, err := io.ReadAll(reply.Body)
	refused := reply.StatusCode >= 300 && reply.StatusCode != http.StatusNotFound
	if err != nil || refused {
		s.t.Fatalf("%s %s: %s %v %.2000s", method, url, reply.Status, err, data)
	}
	value, _ := jsondoc.Parse(data)

	return value, reply.Header
}

func (s *stack) api(method, path, body string) jsondoc.Value {
	s.t.Helper()
	value, _ := s.call(method, s.orchestrator+"/stacks/"+s.name+"/"+s.id+path, body)

	return value
}

// stackRequest returns the body that creates or updates a stack. It has members beside the template.
func stackRequest(members string, resources []string) string {
	template := "heat_template_version: 2018-08-31\nresources:\n" + strings.Join(resources, "")

	return `{` + members + `, "template": ` + jsondoc.NewString(template).Compact() + `}`
}

// create creates a stack of resources, and waits until the first of them is complete.
func create(t testing.TB, resources ...string) *stack {
	t.Helper()
	return createWithin(t, 20, resources...)
}

// createWithin is create for a stack that times out after so many minutes.
func createWithin(t testing.TB, minutes int, resources ...string) *stack {
	t.Helper()
	s := newStack(t)
	members := fmt.Sprintf(`"stack_name": %q, "timeout_mins": %d`, s.name, minutes)
	created, _ := s.call("POST", s.orchestrator+"/stacks", stackRequest(members, resources))
	s.id = created.Get("stack", "id").Text()

	first, _, _ := strings.Cut(strings.TrimSpace(resources[0]), ":")
	s.awaitResource(first, "CREATE_COMPLETE")

	return s
}

func (s *stack) update(resources ...string) {
	s.t.Helper()
	before := s.api("GET", "?resolve_outputs=false", "").Get("stack", "updated_time")
	s.api("PUT", "", stackRequest(`"timeout_mins": 60`, resources))

	s.poll("the update to start", func() bool {
		now := s.api("GET", "?resolve_outputs=false", "").Get("stack")

		return now.Get("updated_time") != before || strings.HasSuffix(now.Get("stack_status").Text(), "IN_PROGRESS")
	})
}

// poll is testkit.Eventually at a pace that leaves the lab time to work.
func (s *stack) poll(what string, done func() bool) {
	s.t.Helper()
	testkit.Eventually(s.t, what, func() bool {
		time.Sleep(300 * time.Millisecond)

		return done()
	})
}

func (s *stack) awaitResource(name, status string) {
	s.t.Helper()
	s.poll(name+" to be "+status, func() bool {
		resource := s.api("GET", "/resources/"+name, "").Get("resource")
		now := resource.Get("resource_status").Text()
		if now != status && strings.HasSuffix(now, "FAILED") {
			s.t.Fatalf("%s is %s: %s", name, now, resource.Get("resource_status_reason").Text())
		}

		return now == status
	})
}

func (s *stack) status() string {
	s.t.Helper()
	return s.api("GET", "?resolve_outputs=false", "").Get("stack", "stack_status").Text()
}

// await waits for the stack to settle, wants status, and returns the reason.
func (s *stack) await(status string) string {
	s.t.Helper()
	var now jsondoc.Value
	s.poll("the stack to be "+status, func() bool {
		now = s.api("GET", "?resolve_outputs=false", "").Get("stack")

		return !strings.HasSuffix(now.Get("stack_status").Text(), "IN_PROGRESS")
	})

	if got := now.Get("stack_status").Text(); got != status {
		s.t.Fatalf("the stack is %s, want %s: %s", got, status, now.Get("stack_status_reason").Text())
	}

	return now.Get("stack_status_reason").Text()
}

func (s *stack) attribute(resource, name string) string {
	s.t.Helper()
	return s.api("GET", "/resources/"+resource+"?with_attr="+name, "").Get("resource", "attributes", name).Text()
}

// output returns what a deployment signalled.
func (s *stack) output(resource, name string) string {
	s.t.Helper()
	id := s.api("GET", "/resources/"+resource, "").Get("resource", "physical_resource_id").Text()
	shown, _ := s.call("GET", s.orchestrator+"/software_deployments/"+id, "")

	return shown.Get("software_deployment", "output_values", name).Text()
}

// awaitListed waits until the server's metadata lists so many deployments.
func (s *stack) awaitListed(n int) {
	s.t.Helper()
	s.poll(fmt.Sprint(n, " deployments to be listed"), func() bool {
		listed := s.api("GET", "/resources/server/metadata", "").Get("metadata", "deployments")

		return len(slices.Collect(listed.Items())) == n
	})
}

// bootMetadata returns the server's cfn-init-data, which Heat writes before any deployment exists.
func (s *stack) bootMetadata() jsondoc.Value {
	s.t.Helper()
	metadata := s.api("GET", "/resources/server/metadata", "").Get("metadata")

	return metadata.With("deployments", jsondoc.NewArray())
}

// heatUserData has the installed Heat wrap a server's metadata and its property user_data, as it does for Nova.
func heatUserData(t testing.TB, format string, metadata jsondoc.Value, property string) string {
	t.Helper()
	builder := testkit.Repo(t, "testdata/lab/user_data.py")

	return testkit.Tool(t, "/usr/bin/python3", builder, format, metadata.Compact(), property)
}

// section returns the server's settings for transport, as a config file has them.
func (s *stack) section(transport string) string {
	text := "[" + transport + "]\n"
	for key, value := range s.bootMetadata().Get("os-collect-config", transport).Members() {
		text += key + " = " + value.Text() + "\n"
	}

	return text
}

// boot returns a guest that has only a command, and user_data with the CA and the boot metadata.
func (s *stack) boot(command string) *guest.Guest {
	g := guest.New(s.t, binary(s.t), labPace+"command = "+command+"\n")
	g.Boot(labCA(s.t), s.bootMetadata().Compact())

	return g
}

func server(transport, greeting string) string {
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

// A deployment is a config and its deployment to the server. The script gets the input "text".
type deployment struct {
	name, script, group, signal string
	// text is YAML; actions and options are the comma-separated contents of a YAML list and map.
	text, actions, options string
}

// echo is the usual script. It notes its run, and gives its input with a plus as the result.
const echo = `#!/bin/sh
echo "$deploy_action $text" >> "$HOME/ran"
printf '%s+' "$text" > "$heat_outputs_path.result"
`

func (d deployment) String() string {
	heatNames := map[string]string{
		"cfn":     "CFN_SIGNAL",
		"heat":    "HEAT_SIGNAL",
		"request": "TEMP_URL_SIGNAL",
		"zaqar":   "ZAQAR_SIGNAL",
	}
	group := cmp.Or(d.group, "script")
	script := cmp.Or(d.script, echo)
	signal := heatNames[cmp.Or(d.signal, "cfn")]
	text := cmp.Or(d.text, "x")
	actions := cmp.Or(d.actions, "CREATE, UPDATE")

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
`, d.name, group, script, signal, text, actions, d.options)
}

// chain returns n deployments, step1 to stepN, each of which takes the result of the one before.
func chain(n int) string {
	resources := ""
	text := "x"
	for i := 1; i <= n; i++ {
		resources += deployment{name: fmt.Sprint("step", i), text: text}.String()
		text = fmt.Sprintf("{get_attr: [step%d, result]}", i)
	}

	return resources
}
