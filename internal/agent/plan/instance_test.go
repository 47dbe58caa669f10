package plan

import (
	"fmt"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const login = `"auth_url": "http://127.0.0.1:1", "user_id": "u", "project_id": "p", "password": "%s"`

// bootOf returns settings that name a transport, with a secret to fill in, and that section in a config file.
func bootOf(transport string) (object, rendered string) {
	const renderedLogin = "auth_url = http://127.0.0.1:1\nuser_id = u\nproject_id = p\npassword = %s\n"

	switch transport {
	case "heat":
		object = login + `, "stack_id": "s/1", "resource_name": "r"`
		rendered = renderedLogin + "stack_id = s/1\nresource_name = r"
	case "zaqar":
		object = login + `, "queue_id": "q"`
		rendered = renderedLogin + "queue_id = q"
	default:
		object = `"metadata_url": "http://127.0.0.1:1/%s?temp_url_sig=one"`
		rendered = "metadata_url = http://127.0.0.1:1/%s?temp_url_sig=another"
	}

	return fmt.Sprintf(`{"collectors": [%q], %[1]q: {%s}}`, transport, object), "[" + transport + "]\n" + rendered
}

func TestACopyRefusesTheRotatedCredentialsOfEachTransport(t *testing.T) {
	for _, transport := range []string{"heat", "request", "zaqar"} {
		object, rendered := bootOf(transport)
		r := newRig(t, "")
		r.write("instance-id", "i-original")
		r.write("cfn-init-data", offering(fmt.Sprintf(object, "first")))

		planner, _ := r.start(Collect)
		r.learn(planner, transport, fmt.Sprintf(object, "rotated"))

		r.write("instance-id", "i-copy")
		r.configure(fmt.Sprintf(rendered, "rotated"))
		planner, plan := r.start(Collect)
		testkit.Problem(t, fetch(t, plan, transport), problem.OtherInstance, "i-original")
		testkit.Problem(t, planner.Refusal(), problem.OtherInstance)

		plan = r.reload(planner, fmt.Sprintf(rendered, "by-hand"))
		testkit.Check(t, planner.Refusal())
		testkit.Equal(t, "the old boot metadata is not waited for", specOf(t, plan, "heat_local").Optional, true)
	}
}

func TestAReviewFollowsCloudInitStepByStep(t *testing.T) {
	object, _ := bootOf("heat")
	first := offering(fmt.Sprintf(object, "first"))
	second := offering(fmt.Sprintf(object, "second"))

	r := newRig(t, "collectors = heat")
	r.write("cfn-init-data", first)
	r.write("user-data", heatsim.UserData("", first))
	planner, _ := r.start(Collect)

	steps := []struct{ file, contents, password string }{
		{file: "instance-id", contents: "i-original", password: "first"},
		{file: "instance-id", contents: "i-copy", password: "first"},
		{file: "user-data", contents: heatsim.UserData("", second)},
		{file: "cfn-init-data", contents: second, password: "second"},
		{file: "instance-id", contents: "i-copy-of-the-copy", password: "second"},
		{file: "user-data", contents: "#cloud-config"},
		{file: "cache/.state/instance.json", password: "second"},
	}
	for i, step := range steps {
		path := r.write(step.file, step.contents)
		if step.contents == "" {
			testkit.Check(t, os.Remove(path))
		}

		planner.Review(t.Context())
		testkit.Equal(t, fmt.Sprint("the password after step ", i), planner.Config().Heat.Password, step.password)

		_, isNew := planner.Review(t.Context())
		testkit.Equal(t, fmt.Sprint("a second plan after step ", i), isNew, false)
	}
}

func TestAtRestAReviewLooksAtOneFile(t *testing.T) {
	r := newRig(t, "collectors = heat_local")
	id := r.write("instance-id", "i-original")
	r.write("cfn-init-data", offering(`{"splay": 1}`))
	planner, _ := r.start(Collect)
	planner.Review(t.Context())

	testkit.Equal(t, "files", fmt.Sprint(planner.watched()), "["+id+"]")
}
