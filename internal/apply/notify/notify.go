// Package notify sends signals to Heat: the results of deployments, and wait conditions.
package notify

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// A Target is where one deployment's result goes. At most one of URL, Queue and Resource is used,
// in that order; with none, no signal is wanted.
type Target struct {
	URL, Verb string
	Queue     string
	Resource  openstack.Resource
	Login     openstack.Credentials
}

// TargetOf reads the inputs that Heat adds to a deployment.
func TargetOf(deployment jsondoc.Value) Target {
	in := map[string]string{}
	for input := range deployment.Get("inputs").Items() {
		if name := input.Get("name").Text(); strings.HasPrefix(name, "deploy_") {
			in[name] = input.Get("value").Text()
		}
	}
	if in["deploy_signal_transport"] == "NO_SIGNAL" {
		return Target{}
	}
	t := Target{URL: in["deploy_signal_id"], Verb: cmp.Or(strings.ToUpper(in["deploy_signal_verb"]), http.MethodPost)}
	if t.URL == "" && in["deploy_auth_url"] != "" {
		t.Queue, t.Resource = in["deploy_queue_id"], openstack.Resource{Stack: in["deploy_stack_id"], Name: in["deploy_resource_name"]}
		t.Login = openstack.Credentials{
			AuthURL: in["deploy_auth_url"], UserID: in["deploy_user_id"], Password: in["deploy_password"],
			ProjectID: in["deploy_project_id"], Region: in["deploy_region_name"],
		}
	}
	return t
}

// Wanted reports whether the deployment expects a signal.
func (t Target) Wanted() bool { return t.URL != "" || t.Login.AuthURL != "" }

// A Sender sends signals.
type Sender struct {
	Client *transport.Client
	// QueueClient is for Zaqar, which has a setting of its own for verification.
	QueueClient *transport.Client
	// HeatInterface and ZaqarInterface choose among the catalog's endpoints.
	HeatInterface, ZaqarInterface string
}

// Result sends a deployment's result, cut to fit.
func (s Sender) Result(ctx context.Context, t Target, result jsondoc.Value) error {
	fitted := Fit(result, MaxResult)
	err := s.send(ctx, t, fitted)
	// Zaqar's default limit is lower than Heat's, and a front end may have its own.
	if reply := transport.Failure(err); reply != nil && len(fitted.Compact()) > smallResult &&
		(reply.Status == http.StatusBadRequest || reply.Status == http.StatusRequestEntityTooLarge) {
		return s.send(ctx, t, Fit(result, smallResult))
	}
	return err
}

func (s Sender) send(ctx context.Context, t Target, result jsondoc.Value) (err error) {
	req := transport.Request{Method: http.MethodPost, Body: []byte(result.Compact())}
	switch {
	case t.URL != "":
		req.Method, req.URL, req.Header = t.Verb, t.URL, http.Header{"Content-Type": {"application/json"}}
		_, err = s.Client.Do(ctx, req)
	case t.Queue != "":
		session, _ := s.session(t)
		err = openstack.NewQueue(session, t.Queue).Post(ctx, result)
	case t.Wanted():
		session, _ := s.session(t)
		_, err = session.Do(ctx, openstack.HeatService, t.Resource.Locate("signal"), req)
	}
	return err
}

func (s Sender) session(t Target) (*openstack.Session, *transport.Client) {
	client := s.Client
	if t.Login.Interface = s.HeatInterface; t.Queue != "" {
		client, t.Login.Interface = s.QueueClient, s.ZaqarInterface
	}
	return openstack.New(t.Login, client), client
}

// Probe goes as far towards t as it can without sending a signal: it logs in, if t needs that, and
// asks the endpoint's host for its root.
func (s Sender) Probe(ctx context.Context, t Target) (err error) {
	address, client := t.URL, s.Client
	if address == "" {
		service := openstack.HeatService
		if t.Queue != "" {
			service = openstack.ZaqarService
		}
		var session *openstack.Session
		session, client = s.session(t)
		if _, address, err = session.Endpoint(ctx, service); err != nil {
			return err
		}
	}
	u, err := transport.ParseURL(address)
	if err != nil {
		return err
	}
	// Any answer will do, since the root is not what a signal is sent to.
	reply, err := client.Do(ctx, transport.Request{URL: u.Scheme + "://" + u.Host + "/"})
	if reply != nil && reply.Status < 502 && reply.Status != http.StatusProxyAuthRequired || problem.CodeOf(err) == problem.Redirected {
		return nil
	}
	return err
}

// IsPermanent reports whether sending the same signal again cannot help. A refused certificate is
// not permanent: the CA may yet arrive.
func IsPermanent(err error) bool {
	if _, passing := retry.Passing(err); passing {
		return false
	}
	return transport.Failure(err) != nil || problem.CodeOf(err) == problem.SettingsInvalid
}
