package openstack

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// A token is renewed when a tenth of its life is left, or maxRenewalMargin if that is less.
const maxRenewalMargin = 5 * time.Minute

// A login is what Keystone gives for a password.
type login struct {
	token   string
	catalog catalog
	renewAt time.Time
}

// tokenBody is the part of Keystone's answer that we use.
type tokenBody struct {
	IssuedAt  time.Time `json:"issued_at"`
	ExpiresAt time.Time `json:"expires_at"`
	Catalog   catalog   `json:"catalog"`
}

func logIn(ctx context.Context, client *transport.Client, creds Credentials) (*login, error) {
	sender := &gophercloudSender{client: client, password: creds.Password}
	identity := &gophercloud.ServiceClient{
		ProviderClient: &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: sender}},
		Endpoint:       identityURL(creds.AuthURL),
	}
	result := tokens.Create(ctx, identity, &tokens.AuthOptions{
		UserID:   creds.UserID,
		Password: creds.Password,
		Scope:    tokens.Scope{ProjectID: creds.ProjectID},
	})

	if problem.CodeOf(sender.err) == problem.CredentialsRefused {
		return nil, problem.New(problem.CredentialsRefused, "%w", sender.err).
			WithFix("compare user_id, password and project_id with the resource's metadata in Heat; " +
				"the user is deleted with its resource")
	}
	if sender.err != nil {
		return nil, sender.err
	}

	var body tokenBody
	err := result.ExtractInto(&body)
	token := result.Header.Get("X-Subject-Token")
	if err != nil || token == "" {
		// gophercloud's errors quote the body, so they are not passed on.
		return nil, problem.New(problem.Malformed,
			"%s did not answer with a Keystone v3 token", redact.URL(identity.Endpoint)).
			WithFix("check auth_url")
	}

	lifetime := body.lifetime()
	margin := min(lifetime/10, maxRenewalMargin)
	return &login{token: token, catalog: body.Catalog, renewAt: time.Now().Add(lifetime - margin)}, nil
}

// lifetime comes from the server's two times if it gives both, because the guest's clock may be wrong.
func (b tokenBody) lifetime() time.Duration {
	if b.IssuedAt.IsZero() {
		return time.Until(b.ExpiresAt)
	}
	return b.ExpiresAt.Sub(b.IssuedAt)
}

// identityURL returns the v3 URL for every form that Heat has been seen to give: no version, /v2.0,
// /v3 and /v3/v3.
func identityURL(authURL string) string {
	ending := regexp.MustCompile(`(/+v(2\.0|2|3|3\.\d+))*(/auth/tokens)?/*$`)
	return ending.ReplaceAllString(authURL, "") + "/v3/"
}

// A gophercloudSender sends gophercloud's requests through the one transport, and keeps its error
// unchanged.
type gophercloudSender struct {
	client   *transport.Client
	password string
	err      error
}

func (s *gophercloudSender) RoundTrip(request *http.Request) (*http.Response, error) {
	defer request.Body.Close()
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}

	reply, err := s.client.Do(request.Context(), transport.Request{
		Method:  request.Method,
		URL:     request.URL.String(),
		Header:  request.Header,
		Body:    body,
		Secrets: []string{s.password},
	})
	s.err = err
	if err != nil {
		return nil, err
	}

	return &http.Response{
		StatusCode: reply.Status,
		Header:     reply.Header,
		Body:       io.NopCloser(bytes.NewReader(reply.Body)),
		Request:    request,
	}, nil
}
