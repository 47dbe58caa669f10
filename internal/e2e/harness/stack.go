package harness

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

// LabPace polls the lab, where a poll takes half a second, about as often as it can bear.
const LabPace = "[DEFAULT]\npolling_interval = 1\n"

// LabFile returns the path of a file in the lab's folder.
func LabFile(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("LAB_DIR"), "/tmp/heat-lab"), name)
}

// LabCA returns the lab's CA as PEM.
func LabCA(t testing.TB) string { return testkit.Read(t, LabFile("ca.pem")) }

// A Stack is one on the real Heat, with a server called "server".
type Stack struct {
	t                   testing.TB
	Name, ID            string
	token, Orchestrator string
}

// NewStack logs in to the lab, and returns a Stack that is not yet created.
func NewStack(t testing.TB) *Stack {
	t.Helper()
	const login = `{"auth": {
		"identity": {"methods": ["password"],
			"password": {"user": {"name": "admin", "domain": {"id": "default"}, "password": "lab"}}},
		"scope": {"project": {"name": "admin", "domain": {"id": "default"}}}}}`

	s := &Stack{t: t, Name: "s" + strings.ToLower(rand.Text()[:10])}
	body, header := s.Call("POST", "http://127.0.0.1:28500/v3/auth/tokens", login)
	s.token = header.Get("X-Subject-Token")
	s.Orchestrator = "http://127.0.0.1:28504/v1/" + body.Get("token", "project", "id").Text()

	return s
}

// Call sends one request to the lab. A 404 is no failure, since tests wait for things to appear.
func (s *Stack) Call(method, url, body string) (jsondoc.Value, http.Header) {
	s.t.Helper()
	reply := s.send(method, url, body)

	// Just after Keystone has been restarted, Heat may turn a request away before it acts on it.
	for tries := 0; reply.StatusCode == http.StatusServiceUnavailable && tries < 30; tries++ {
		reply.Body.Close()
		time.Sleep(time.Second)
		reply = s.send(method, url, body)
	}
	defer reply.Body.Close()

	data, err := io.ReadAll(reply.Body)
	refused := reply.StatusCode >= 300 && reply.StatusCode != http.StatusNotFound
	if err != nil || refused {
		s.t.Fatalf("%s %s: %s %v %.2000s", method, url, reply.Status, err, data)
	}
	value, _ := jsondoc.Parse(data)

	return value, reply.Header
}

func (s *Stack) send(method, url, body string) *http.Response {
	s.t.Helper()
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	testkit.Check(s.t, err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "X-Auth-Token": {s.token}}

	direct := &http.Transport{DisableKeepAlives: true}
	reply, err := direct.RoundTrip(req)
	testkit.Check(s.t, err)

	return reply
}

// API calls Heat at a path below the stack's URL.
func (s *Stack) API(method, path, body string) jsondoc.Value {
	s.t.Helper()
	value, _ := s.Call(method, s.Orchestrator+"/stacks/"+s.Name+"/"+s.ID+path, body)

	return value
}

// StackRequest returns the body that creates or updates a stack. It has members beside the template.
func StackRequest(members string, resources []string) string {
	template := "heat_template_version: 2018-08-31\nresources:\n" + strings.Join(resources, "")

	return `{` + members + `, "template": ` + jsondoc.NewString(template).Compact() + `}`
}

// Create creates a stack of resources, and waits until the first of them is complete.
func Create(t testing.TB, resources ...string) *Stack {
	t.Helper()
	return CreateWithin(t, 20, resources...)
}

// CreateWithin is create for a stack that times out after so many minutes.
func CreateWithin(t testing.TB, minutes int, resources ...string) *Stack {
	t.Helper()
	s := NewStack(t)
	members := fmt.Sprintf(`"stack_name": %q, "timeout_mins": %d`, s.Name, minutes)
	created, _ := s.Call("POST", s.Orchestrator+"/stacks", StackRequest(members, resources))
	s.ID = created.Get("stack", "id").Text()

	first, _, _ := strings.Cut(strings.TrimSpace(resources[0]), ":")
	s.AwaitResource(first, "CREATE_COMPLETE")

	return s
}

// Update gives the stack new resources, and waits until the update has started.
func (s *Stack) Update(resources ...string) {
	s.t.Helper()
	before := s.API("GET", "?resolve_outputs=false", "").Get("stack", "updated_time")
	s.API("PUT", "", StackRequest(`"timeout_mins": 60`, resources))

	s.Poll("the update to start", func() bool {
		now := s.API("GET", "?resolve_outputs=false", "").Get("stack")

		return now.Get("updated_time") != before || strings.HasSuffix(now.Get("stack_status").Text(), "IN_PROGRESS")
	})
}

// Poll is testkit.Eventually at a pace that leaves the lab time to work.
func (s *Stack) Poll(what string, done func() bool) {
	s.t.Helper()
	testkit.Eventually(s.t, what, func() bool {
		time.Sleep(300 * time.Millisecond)

		return done()
	})
}

// AwaitResource waits until a resource has status, and fails the test if the resource fails instead.
func (s *Stack) AwaitResource(name, status string) {
	s.t.Helper()
	s.Poll(name+" to be "+status, func() bool {
		resource := s.API("GET", "/resources/"+name, "").Get("resource")
		now := resource.Get("resource_status").Text()
		if now != status && strings.HasSuffix(now, "FAILED") {
			s.t.Fatalf("%s is %s: %s", name, now, resource.Get("resource_status_reason").Text())
		}

		return now == status
	})
}

// Status returns the stack's status.
func (s *Stack) Status() string {
	s.t.Helper()
	return s.API("GET", "?resolve_outputs=false", "").Get("stack", "stack_status").Text()
}

// Await waits for the stack to settle, wants status, and returns the reason.
func (s *Stack) Await(status string) string {
	s.t.Helper()
	var now jsondoc.Value
	s.Poll("the stack to be "+status, func() bool {
		now = s.API("GET", "?resolve_outputs=false", "").Get("stack")

		return !strings.HasSuffix(now.Get("stack_status").Text(), "IN_PROGRESS")
	})

	if got := now.Get("stack_status").Text(); got != status {
		s.t.Fatalf("the stack is %s, want %s: %s", got, status, now.Get("stack_status_reason").Text())
	}

	return now.Get("stack_status_reason").Text()
}

// Attribute returns an attribute of a resource.
func (s *Stack) Attribute(resource, name string) string {
	s.t.Helper()
	return s.API("GET", "/resources/"+resource+"?with_attr="+name, "").Get("resource", "attributes", name).Text()
}

// Output returns what a deployment signalled.
func (s *Stack) Output(resource, name string) string {
	s.t.Helper()
	id := s.API("GET", "/resources/"+resource, "").Get("resource", "physical_resource_id").Text()
	shown, _ := s.Call("GET", s.Orchestrator+"/software_deployments/"+id, "")

	return shown.Get("software_deployment", "output_values", name).Text()
}

// AwaitListed waits until the server's metadata lists so many deployments.
func (s *Stack) AwaitListed(n int) {
	s.t.Helper()
	s.Poll(fmt.Sprint(n, " deployments to be listed"), func() bool {
		listed := s.API("GET", "/resources/server/metadata", "").Get("metadata", "deployments")

		return len(slices.Collect(listed.Items())) == n
	})
}

// BootMetadata returns the server's cfn-init-data, which Heat writes before any deployment exists.
func (s *Stack) BootMetadata() jsondoc.Value {
	s.t.Helper()
	metadata := s.API("GET", "/resources/server/metadata", "").Get("metadata")

	return metadata.With("deployments", jsondoc.NewArray())
}

// HeatUserData has the installed Heat wrap a server's metadata and its property user_data, as it does for Nova.
func HeatUserData(t testing.TB, format string, metadata jsondoc.Value, property string) string {
	t.Helper()
	builder := testkit.Repo(t, "testdata/lab/user_data.py")

	return testkit.Tool(t, "/usr/bin/python3", builder, format, metadata.Compact(), property)
}

// Section returns the server's settings for transport, as a config file has them.
func (s *Stack) Section(transport string) string {
	text := "[" + transport + "]\n"
	for key, value := range s.BootMetadata().Get("os-collect-config", transport).Members() {
		text += key + " = " + value.Text() + "\n"
	}

	return text
}

// Boot returns a guest that has only a command, and user_data with the CA and the boot metadata.
func (s *Stack) Boot(command string) *guest.Guest {
	g := guest.New(s.t, Binary(s.t), LabPace+"command = "+command+"\n")
	g.Boot(LabCA(s.t), s.BootMetadata().Compact())

	return g
}

// UserData returns all that Heat would hand to Nova for a server whose property user_data is property.
func (s *Stack) UserData(property string) string {
	return HeatUserData(s.t, "SOFTWARE_CONFIG", s.BootMetadata(), property)
}

// PointedAt returns s's server with a template that tells its agent to poll url. On an update, Heat lets
// such a section replace its own.
func (s *Stack) PointedAt(url string) string {
	section := s.BootMetadata().Get("os-collect-config", "cfn").With("metadata_url", jsondoc.NewString(url))
	metadata := "metadata: {os-collect-config: {cfn: " + section.Line() + "}, "

	return strings.Replace(Server("cfn", "hello"), "metadata: {", metadata, 1)
}
