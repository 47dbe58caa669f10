package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A WebStack is one of the template in docs/cloudformation.md.
type WebStack struct {
	*Stack
	trustCA string
}

// request returns the body that creates or updates the stack. The lab has no Nova, so the instance becomes a
// deployed server with the same metadata, and its user script becomes a value.
func (w WebStack) request(members, greeting string) string {
	template := testkit.Read(w.t, testkit.Repo(w.t, "testdata/cloudformation/web.yaml"))
	template = strings.NewReplacer(
		"AWS::EC2::Instance", "OS::Heat::DeployedServer",
		"    Properties:\n      ImageId: {Ref: Image}\n      InstanceType: m1.small\n"+
			"      SubnetId: {Ref: Subnet}\n      UserData:\n",
		"  Script:\n    Type: OS::Heat::Value\n    Properties:\n      value:\n").Replace(template)

	return fmt.Sprintf(`{%s, "template": %q,
		"parameters": {"Image": "none", "Subnet": "none", "TrustCA": %q, "Greeting": %q}}`,
		members, template, w.trustCA, greeting)
}

// CreateWebStack creates a WebStack, and waits until its server can boot.
func CreateWebStack(t *testing.T, greeting string) WebStack {
	embedded := guest.New(t, Binary(t), "").Run(0, "trust", "embed", "--format", "script", LabFile("ca.pem"))
	w := WebStack{Stack: NewStack(t), trustCA: embedded.Stdout}

	created, _ := w.Call("POST", w.Orchestrator+"/stacks", w.request(fmt.Sprintf(`"stack_name": %q`, w.Name), greeting))
	w.ID = created.Get("stack", "id").Text()
	w.AwaitResource("Server", "CREATE_COMPLETE")
	w.AwaitResource("Script", "CREATE_COMPLETE")

	return w
}

// Greet updates the stack, and wants it to end in status.
func (w WebStack) Greet(greeting, status string) {
	w.t.Helper()
	w.API("PUT", "", w.request(`"timeout_mins": 20`, greeting))
	w.Poll("the new metadata", func() bool {
		return w.Block().Get("config", "files", "/var/www/html/index.html", "content").Text() == greeting
	})
	w.Await(status)
}

// Block returns the server's Init block.
func (w WebStack) Block() jsondoc.Value {
	return w.API("GET", "/resources/Server/metadata", "").Get("metadata", cfninit.Key)
}

// AccessKey returns the id of the server's access key.
func (w WebStack) AccessKey() string {
	return w.API("GET", "/resources/Keys", "").Get("resource", "physical_resource_id").Text()
}

// HandleURL returns the URL of the wait condition handle.
func (w WebStack) HandleURL() string {
	_, quoted, _ := strings.Cut(strings.TrimSpace(w.Attribute("Script", "value")), "-e $? '")

	return strings.TrimSuffix(quoted, "'")
}

// UserData returns all that Heat would hand to Nova for the instance.
func (w WebStack) UserData() string {
	metadata := jsondoc.NewObject(jsondoc.Member{Key: cfninit.Key, Value: w.Block()})

	return HeatUserData(w.t, "HEAT_CFNTOOLS", metadata, w.Attribute("Script", "value"))
}
