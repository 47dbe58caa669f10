// Package openstack speaks to Keystone, Heat's API and Zaqar as a user that Heat made. The sources
// and the signals share it.
package openstack

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// Credentials are a user that Heat made for a server or a deployment.
type Credentials struct {
	AuthURL, UserID, Password, ProjectID string
	// Region may be empty for any. Interface is "public", "internal" or "admin".
	Region, Interface string
}

// A Session makes requests as one user.
type Session struct {
	creds  Credentials
	client *transport.Client

	mu      sync.Mutex
	current *login
}

type login struct {
	token   string
	catalog []tokens.CatalogEntry
	renewAt time.Time
}

// New returns a Session. It logs in when it is first used.
func New(creds Credentials, client *transport.Client) *Session {
	return &Session{creds: creds, client: client}
}

// Do sends req to the catalog's endpoint for service; locate turns that endpoint into the request's
// URL. After a 401 it logs in again and repeats the request once.
func (s *Session) Do(ctx context.Context, service string, locate func(endpoint string) string, req transport.Request) (*transport.Reply, error) {
	for tries := 1; ; tries++ {
		token, endpoint, err := s.Endpoint(ctx, service)
		if err != nil {
			return nil, err
		}
		header := http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}, "X-Auth-Token": {token}}
		for name, values := range req.Header {
			header[name] = values
		}
		out := req
		out.URL, out.Header, out.Secrets = locate(endpoint), header, []string{token, s.creds.Password}
		reply, err := s.client.Do(ctx, out)
		if reply == nil || reply.Status != http.StatusUnauthorized {
			return reply, err
		}
		if s.Forget(); tries == 2 {
			return reply, err
		}
	}
}

// Endpoint returns a current token, and the URL of service without a final slash.
func (s *Session) Endpoint(ctx context.Context, service string) (token, endpoint string, err error) {
	s.mu.Lock()
	l := s.current
	s.mu.Unlock()
	if l != nil && time.Now().Before(l.renewAt) {
		// A service that the catalog lacks may have been added since, which only a login shows.
		if endpoint, err := s.find(l.catalog, service); err == nil {
			return l.token, endpoint, nil
		}
	}
	if l, err = s.login(ctx); err != nil {
		return "", "", fmt.Errorf("log in to Keystone: %w", err)
	}
	s.mu.Lock()
	s.current = l
	s.mu.Unlock()
	endpoint, err = s.find(l.catalog, service)
	return l.token, endpoint, err
}

// Forget drops the token.
func (s *Session) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = nil
}

func (s *Session) login(ctx context.Context) (*login, error) {
	through := &adapter{client: s.client, password: s.creds.Password}
	identity := &gophercloud.ServiceClient{
		ProviderClient: &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: through}},
		Endpoint:       versioned(s.creds.AuthURL),
	}
	result := tokens.Create(ctx, identity, &tokens.AuthOptions{
		UserID: s.creds.UserID, Password: s.creds.Password, Scope: tokens.Scope{ProjectID: s.creds.ProjectID},
	})
	if problem.CodeOf(through.err) == problem.CredentialsRefused {
		return nil, problem.New(problem.CredentialsRefused, "%w", through.err).
			WithFix("compare user_id, password and project_id with the resource's metadata in Heat; the user is deleted with its resource")
	} else if through.err != nil {
		return nil, through.err
	}
	var body struct {
		IssuedAt  time.Time             `json:"issued_at"`
		ExpiresAt time.Time             `json:"expires_at"`
		Catalog   []tokens.CatalogEntry `json:"catalog"`
	}
	// gophercloud's errors quote the body, so they are not passed on.
	if result.ExtractInto(&body) != nil || result.Header.Get("X-Subject-Token") == "" {
		return nil, problem.New(problem.Malformed, "%s did not answer with a Keystone v3 token", redact.URL(identity.Endpoint)).
			WithFix("check auth_url")
	}
	// The lifetime comes from the server's two times, because the guest's clock may be wrong.
	lifetime := body.ExpiresAt.Sub(body.IssuedAt)
	if body.IssuedAt.IsZero() {
		lifetime = time.Until(body.ExpiresAt)
	}
	return &login{result.Header.Get("X-Subject-Token"), body.Catalog, time.Now().Add(lifetime - min(lifetime/10, 5*time.Minute))}, nil
}

// versioned returns the v3 URL for every form that Heat has been seen to give: no version, /v2.0,
// /v3 and /v3/v3.
func versioned(authURL string) string {
	return regexp.MustCompile(`(/+v(2\.0|2|3|3\.\d+))*(/auth/tokens)?/*$`).ReplaceAllString(authURL, "") + "/v3/"
}

func (s *Session) find(catalog []tokens.CatalogEntry, service string) (string, error) {
	var offered, urls []string
	region := s.creds.Region
	// Templates render an unset region as one of these words.
	isBlank := slices.Contains([]string{"", "null", "None"}, region)
	for _, entry := range catalog {
		for _, e := range entry.Endpoints {
			offered = append(offered, fmt.Sprintf("%s (%s, %s)", entry.Type, e.Interface, e.Region))
			switch {
			case entry.Type != service || e.Interface != s.creds.Interface:
			case region != "" && (e.Region == region || e.RegionID == region):
				return strings.TrimRight(e.URL, "/"), nil
			case isBlank:
				urls = append(urls, e.URL)
			}
		}
	}
	if len(urls) > 0 {
		return strings.TrimRight(urls[0], "/"), nil
	}
	where := ""
	if !isBlank {
		where = fmt.Sprintf(" in the region %q", region)
	}
	slices.Sort(offered)
	return "", problem.New(problem.NoEndpoint, "Keystone's catalog has no %s endpoint for %s%s; it has: %s",
		s.creds.Interface, service, where, redact.Shorten(cmp.Or(strings.Join(offered, ", "), "nothing"), 2000)).
		WithFix("set region_name and interface to one of these")
}

// adapter sends gophercloud's requests through the one transport, and keeps its error unchanged.
type adapter struct {
	client   *transport.Client
	password string
	err      error
}

func (a *adapter) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	var reply *transport.Reply
	reply, a.err = a.client.Do(r.Context(), transport.Request{
		Method: r.Method, URL: r.URL.String(), Header: r.Header, Body: body, Secrets: []string{a.password},
	})
	if a.err != nil {
		return nil, a.err
	}
	return &http.Response{StatusCode: reply.Status, Header: reply.Header, Body: io.NopCloser(bytes.NewReader(reply.Body)), Request: r}, nil
}
