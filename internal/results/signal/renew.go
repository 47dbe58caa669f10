package signal

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/source/cfn"
)

// The URL of a CFN_SIGNAL has a Timestamp from when its deployment was created.
const (
	// usualLifetime is how long Keystone accepts one by default.
	usualLifetime = 15 * time.Minute
	// shortestLifetime is the least that an operator can make that.
	shortestLifetime = time.Minute
)

// A Key is the server's own [cfn] key, or cfn-init's. Heat accepts it on the signals of the server's stack.
type Key struct {
	Access string
	Secret string
	// Endpoints are the URLs that it is configured for. It signs nothing for any other host.
	Endpoints []string
}

func (k Key) isFor(address *url.URL) bool {
	if k.Access == "" || k.Secret == "" {
		return false
	}

	for _, endpoint := range k.Endpoints {
		own, err := transport.ParseURL(endpoint)
		if err != nil {
			continue
		}
		if own.Scheme == address.Scheme && strings.EqualFold(transport.HostHeader(own), transport.HostHeader(address)) {
			return true
		}
	}

	return false
}

// keyFor returns a key that may sign for address.
func (s Sender) keyFor(ctx context.Context, address *url.URL) (Key, bool) {
	for _, find := range []func(context.Context) Key{s.waitKey, s.Key} {
		if find == nil {
			continue
		}
		if key := find(ctx); key.isFor(address) {
			return key, true
		}
	}

	return Key{}, false
}

// sendToURL sends request to its signed URL. If that is refused and has expired, it signs the same
// request afresh.
func (s Sender) sendToURL(ctx context.Context, request transport.Request) error {
	reply, refusal := s.Client.Do(ctx, request)
	if !hasStatus(refusal, http.StatusUnauthorized, http.StatusForbidden) {
		return refusal
	}

	address, err := transport.ParseURL(request.URL)
	if err != nil {
		return err
	}

	// The guest's own clock may be wrong, but it is all there is if the reply has no date.
	skew, _ := reply.Skew()
	age := ageOf(address, time.Now().Add(skew))
	if age < shortestLifetime {
		return refusal
	}

	key, found := s.keyFor(ctx, address)
	if !found {
		err := fmt.Errorf("%w; this guest has no [cfn] key for that host to sign it afresh", refusal)

		return explainExpiry(age, err)
	}

	s.Log.Info("the signal's URL was refused and is old, so it is signed afresh with this server's own key",
		"url", redact.URL(request.URL), "age", age)
	request.Sign = cfn.Resign(key.Access, key.Secret, skew)
	request.Secrets = append(request.Secrets, key.Secret)

	_, err = s.Client.Do(ctx, request)
	if hasStatus(err, http.StatusUnauthorized, http.StatusForbidden) {
		return explainExpiry(age, fmt.Errorf("%w, although it was signed afresh with this server's own key", err))
	}

	return err
}

// sendAsServer sends a result whose URL has expired to Heat's own API, if the server has a login there.
func (s Sender) sendAsServer(ctx context.Context, target Target, body []byte, expired error) error {
	if s.Login == nil || target.Resource.Stack == "" || target.Resource.Name == "" {
		return expired
	}

	target.Login = s.Login(ctx)
	if target.Login.AuthURL == "" {
		return expired
	}

	s.Log.Info("the signal's URL was refused and is old, so the result goes to Heat's API with this server's login")
	err := s.sendToAPI(ctx, target, body)
	if IsRefusal(err) {
		return fmt.Errorf("%w; this server's login is refused too: %s", expired, err.Error())
	}

	return err
}

// ageOf returns how long before now address was signed, or 0 if it does not say.
func ageOf(address *url.URL, now time.Time) time.Duration {
	signed, err := time.Parse(time.RFC3339, address.Query().Get("Timestamp"))
	if err != nil {
		return 0
	}

	return now.Sub(signed).Round(time.Second)
}

// errOldURL is in the chain of the refusal of a URL that may have expired.
var errOldURL = errors.New("old")

func explainExpiry(age time.Duration, refusal error) error {
	const fix = "set `signal_transport: HEAT_SIGNAL` in the template, which does not expire, and update the stack"

	if age < usualLifetime {
		return problem.New(problem.SignalRefused, "%w; the URL is %s %w", refusal, age, errOldURL).
			WithFix("see whether Keystone is working; if this cloud's URLs expire so soon, %s", fix)
	}

	return problem.New(problem.SignalExpired,
		"the URL has expired: it is %s %w, and a CFN_SIGNAL lasts 15 minutes: %w", age, errOldURL, refusal).
		WithFix(fix)
}
