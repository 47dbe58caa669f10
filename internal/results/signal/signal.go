// Package signal sends signals to Heat: the results of deployments, and wait conditions.
package signal

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A Sender sends signals.
type Sender struct {
	Client *transport.Client
	// QueueClient is for Zaqar, which has a setting of its own for verification.
	QueueClient *transport.Client
	// HeatInterface and ZaqarInterface choose among the catalog's endpoints.
	HeatInterface  string
	ZaqarInterface string
	// Key returns the server's own key. It is called only for a URL that has expired, and may be nil.
	Key func(context.Context) Key
	// Login returns the server's own user, or zero credentials. It may be nil.
	Login func(context.Context) openstack.Credentials
	Log   *slog.Logger

	// waitKey is the Key of the Wait that is being sent.
	waitKey func(context.Context) Key
}

// A Signal is one deployment's result on its way.
type Signal struct {
	Target Target
	// Deployment says which members of Result are outputs, and which are error outputs.
	Deployment deployment.Deployment
	Result     jsondoc.Value
}

// Deliver sends a deployment's result, fitted to the receiver's limit. It returns the result that it sent last,
// which is a failure if the outputs did not fit.
func (s Sender) Deliver(ctx context.Context, signal Signal) (jsondoc.Value, error) {
	whole := signal.Result
	signal.Result = deployment.Fit(whole, signal.Deployment, deployment.MaxResult)

	err := s.send(ctx, signal)
	if !isTooLarge(err) || len(signal.Result.Compact()) <= deployment.SmallResult {
		return signal.Result, err
	}

	// Zaqar's default limit is lower than Heat's, and a front end may have its own.
	signal.Result = deployment.Fit(whole, signal.Deployment, deployment.SmallResult)

	return signal.Result, s.send(ctx, signal)
}

// isTooLarge reports whether a request was refused for its size. Heat and Zaqar say so in the body of a 400, which
// is also how Heat throttles.
func isTooLarge(err error) bool {
	if hasStatus(err, http.StatusBadRequest) {
		return bytes.Contains(transport.Failure(err).Body, []byte(" size"))
	}

	return hasStatus(err, http.StatusRequestEntityTooLarge)
}

func (s Sender) send(ctx context.Context, signal Signal) error {
	target := signal.Target
	body := []byte(signal.Result.Compact())

	switch {
	case target.URL != "":
		request := transport.Request{Method: target.Verb, URL: target.URL, Header: jsonHeader(), Body: body}
		request.NoReplay = true

		err := s.sendToURL(ctx, request)
		if errors.Is(err, errOldURL) {
			return s.sendAsServer(ctx, target, body, err)
		}

		return err

	case !target.Wanted():
		return nil

	case target.Queue != "":
		return openstack.NewQueue(s.session(target), target.Queue).Post(ctx, signal.Result, MessageLifetime)
	}

	return s.sendToAPI(ctx, target, body)
}

func (s Sender) sendToAPI(ctx context.Context, target Target, body []byte) error {
	request := transport.Request{Method: http.MethodPost, Body: body, NoReplay: true}
	_, err := s.session(target).Do(ctx, openstack.HeatService, target.Resource.Locate("signal"), request)

	return err
}

// MessageLifetime is how long a result stays in a Zaqar queue if nobody removes it. Heat takes a message only while
// it waits, so one that stayed would settle the resource's next action.
const MessageLifetime = 2 * time.Minute

// Withdraw removes what Heat has not taken from target's queue.
func (s Sender) Withdraw(ctx context.Context, target Target) error {
	return openstack.NewQueue(s.session(target), target.Queue).Clear(ctx)
}

// ErrNoLogin says that Heat's API cannot be asked.
var ErrNoLogin = errors.New("there is no login for Heat's API")

// List asks Heat's API for the deployments of target's server. It logs in as target, or else as the server. Heat
// leaves out the deployments of stacks that the user does not belong to.
func (s Sender) List(ctx context.Context, target Target) ([]deployment.Deployment, error) {
	login := target.Login
	if login.AuthURL == "" && s.Login != nil {
		login = s.Login(ctx)
	}
	if login.AuthURL == "" || target.Server == "" {
		return nil, ErrNoLogin
	}

	locate := openstack.LocateDeployments(target.Server)
	reply, err := s.session(Target{Login: login}).Do(ctx, openstack.HeatService, locate, transport.Request{})
	if err != nil {
		return nil, err
	}

	answer, _ := jsondoc.TakeEnvelope(reply.Body, 1)
	list := answer.Get("metadata")
	if list.Kind() != jsondoc.Array {
		return nil, problem.New(problem.Malformed, "Heat's API has answered with no list of deployments")
	}

	return deployment.List(list), nil
}

func jsonHeader() http.Header { return http.Header{"Content-Type": {"application/json"}} }

func (s Sender) clientFor(target Target) *transport.Client {
	if target.Queue != "" {
		return s.QueueClient
	}

	return s.Client
}

func (s Sender) session(target Target) *openstack.Session {
	login := target.Login
	login.Interface = s.HeatInterface
	if target.Queue != "" {
		login.Interface = s.ZaqarInterface
	}

	return openstack.New(login, s.clientFor(target))
}

// Probe goes as far towards target as it can without sending a signal: it logs in, if target needs
// that, and asks the endpoint's host for its root.
func (s Sender) Probe(ctx context.Context, target Target) error {
	endpoint, err := s.endpoint(ctx, target)
	if err != nil {
		return err
	}

	address, err := transport.ParseURL(endpoint)
	if err != nil {
		return err
	}

	reply, err := s.clientFor(target).Do(ctx, transport.Request{URL: address.Scheme + "://" + address.Host + "/"})
	// Any answer of the server's own will do, since the root is not what a signal is sent to.
	answered := reply != nil && reply.Status < http.StatusBadGateway && reply.Status != http.StatusProxyAuthRequired
	if answered || problem.CodeOf(err) == problem.Redirected {
		return nil
	}

	return err
}

func (s Sender) endpoint(ctx context.Context, target Target) (string, error) {
	if target.URL != "" {
		return target.URL, nil
	}

	service := openstack.HeatService
	if target.Queue != "" {
		service = openstack.ZaqarService
	}
	_, endpoint, err := s.session(target).Endpoint(ctx, service)

	return endpoint, err
}

// IsRefusal reports whether a server answered err, and did not say that it is busy or broken. Even a
// refusal may pass: Heat answers 403 while Keystone is down, and Swift throttles with 498.
func IsRefusal(err error) bool {
	_, passing := retry.IsRetryable(err)

	return !passing && transport.Failure(err) != nil
}

// MayHaveArrived reports whether the receiver may have acted on a signal that ended with err.
func MayHaveArrived(err error) bool {
	if reply := transport.Failure(err); reply != nil {
		return reply.Status >= http.StatusInternalServerError && reply.Status != http.StatusServiceUnavailable
	}

	switch code := problem.CodeOf(err); code.Step() {
	case "settings", "lookup", "proxy", "tls":
		return false
	default:
		return code != problem.ConnectionRefused
	}
}

func hasStatus(err error, statuses ...int) bool {
	reply := transport.Failure(err)

	return reply != nil && slices.Contains(statuses, reply.Status)
}
