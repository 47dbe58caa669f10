package signal

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A Target is where one deployment's result goes. It goes to URL if there is one, and otherwise
// with Login to Queue or Resource. With neither URL nor Login, no signal is wanted.
type Target struct {
	URL  string
	Verb string

	Login    openstack.Credentials
	Queue    string
	Resource openstack.Resource
	// Server is the id of the server that the deployment is for.
	Server string
}

// TargetOf reads the inputs that Heat adds to a deployment.
func TargetOf(d deployment.Deployment) Target {
	inputs := d.HeatInputs()
	for name, value := range inputs {
		inputs[name] = strings.Clone(value) // a target outlives its list
	}

	target := Target{
		Resource: openstack.Resource{Stack: inputs["deploy_stack_id"], Name: inputs["deploy_resource_name"]},
		Server:   inputs["deploy_server_id"],
	}

	switch {
	case inputs["deploy_signal_transport"] == "NO_SIGNAL":

	case inputs["deploy_signal_id"] != "":
		target.URL = inputs["deploy_signal_id"]
		target.Verb = strings.ToUpper(cmp.Or(inputs["deploy_signal_verb"], http.MethodPost))

	default:
		target.Queue = inputs["deploy_queue_id"]
		target.Login = openstack.Credentials{
			AuthURL:   inputs["deploy_auth_url"],
			UserID:    inputs["deploy_user_id"],
			Password:  inputs["deploy_password"],
			ProjectID: inputs["deploy_project_id"],
			Region:    inputs["deploy_region_name"],
		}
	}

	return target
}

// Wanted reports whether the deployment expects a signal.
func (t Target) Wanted() bool { return t.URL != "" || t.Login.AuthURL != "" }

// IsStored reports whether a signal waits, in a Swift object or a queue, until Heat next looks for one. Heat
// uses the same place for each action of a resource. Any other signal is dropped if Heat is not waiting.
func (t Target) IsStored() bool {
	if t.URL != "" {
		return strings.Contains(t.URL, "temp_url_sig=")
	}

	return t.Queue != ""
}

// Way names the endpoint without any secret, as in "signal to https://heat.test".
func (t Target) Way() string {
	address, err := transport.ParseURL(t.URL)

	switch {
	case err == nil:
		return "signal to " + address.Scheme + "://" + address.Host
	case t.URL != "":
		return "signal by URL"
	case t.Queue != "":
		return "signal by Zaqar"
	}

	return "signal by Heat's API"
}
