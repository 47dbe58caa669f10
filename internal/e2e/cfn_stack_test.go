//go:build e2e || vm

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A webStack is one of the template in docs/cloudformation.md.
type webStack struct {
	*stack
	trustCA string
}

// request returns the body that creates or updates the stack. The lab has no Nova, so the instance becomes a
// deployed server with the same metadata, and its user script becomes a value.
func (w webStack) request(members, greeting string) string {
	template := testkit.Read(w.t, testkit.Repo(w.t, "testdata/cloudformation/web.yaml"))
	template = strings.NewReplacer(
		"AWS::EC2::Instance", "OS::Heat::DeployedServer",
		"    Properties:\n      ImageId: {Ref: Image}\n      InstanceType: m1.small\n      UserData:\n",
		"  Script:\n    Type: OS::Heat::Value\n    Properties:\n      value:\n").Replace(template)

	return fmt.Sprintf(`{%s, "template": %q, "parameters": {"Image": "none", "TrustCA": %q, "Greeting": %q}}`,
		members, template, w.trustCA, greeting)
}

func createWebStack(t *testing.T, greeting string) webStack {
	embedded := guest.New(t, binary(t), "").Run(0, "trust", "embed", "--format", "script", labFile("ca.pem"))
	w := webStack{stack: newStack(t), trustCA: embedded.Stdout}

	created, _ := w.call("POST", w.orchestrator+"/stacks", w.request(fmt.Sprintf(`"stack_name": %q`, w.name), greeting))
	w.id = created.Get("stack", "id").Text()
	w.awaitResource("Server", "CREATE_COMPLETE")
	w.awaitResource("Script", "CREATE_COMPLETE")

	return w
}

// greet updates the stack, and wants it to end in status.
func (w webStack) greet(greeting, status string) {
	w.t.Helper()
	w.api("PUT", "", w.request(`"timeout_mins": 20`, greeting))
	w.poll("the new metadata", func() bool {
		return w.block().Get("config", "files", "/var/www/html/index.html", "content").Text() == greeting
	})
	w.await(status)
}

func (w webStack) block() jsondoc.Value {
	return w.api("GET", "/resources/Server/metadata", "").Get("metadata", cfninit.Key)
}

func (w webStack) accessKey() string {
	return w.api("GET", "/resources/Keys", "").Get("resource", "physical_resource_id").Text()
}

func (w webStack) handleURL() string {
	_, quoted, _ := strings.Cut(strings.TrimSpace(w.attribute("Script", "value")), "-e $? '")

	return strings.TrimSuffix(quoted, "'")
}

// userData returns all that Heat would hand to Nova for the instance.
func (w webStack) userData() string {
	metadata := jsondoc.NewObject(jsondoc.Member{Key: cfninit.Key, Value: w.block()})

	return heatUserData(w.t, "HEAT_CFNTOOLS", metadata, w.attribute("Script", "value"))
}
