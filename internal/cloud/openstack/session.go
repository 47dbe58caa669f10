// Package openstack speaks to Keystone, Heat's API and Zaqar as a user that Heat made. The sources
// and the signals share it.
package openstack

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// Credentials are a user that Heat made for a server or a deployment.
type Credentials struct {
	AuthURL   string
	UserID    string
	Password  string
	ProjectID string
	// Region may be empty for any.
	Region string
	// Interface is "public", "internal" or "admin".
	Interface string
}

// A Session makes requests as one user.
type Session struct {
	creds  Credentials
	client *transport.Client

	mu sync.Mutex
	// login is nil before the first, and once it is forgotten.
	login *login
}

// New returns a Session. It logs in when it is first used.
func New(creds Credentials, client *transport.Client) *Session {
	return &Session{creds: creds, client: client}
}

// Do sends req to the catalog's endpoint for service; locate turns that endpoint into the request's
// URL. After a 401 it logs in again and repeats the request once.
func (s *Session) Do(
	ctx context.Context, service string, locate func(endpoint string) string, req transport.Request,
) (*transport.Reply, error) {
	reply, err := s.send(ctx, service, locate, req)
	if isUnauthorized(reply) {
		return s.send(ctx, service, locate, req)
	}
	return reply, err
}

// send sends req with the current token, and forgets the token if it is refused.
func (s *Session) send(
	ctx context.Context, service string, locate func(endpoint string) string, req transport.Request,
) (*transport.Reply, error) {
	token, endpoint, err := s.Endpoint(ctx, service)
	if err != nil {
		return nil, err
	}

	header := http.Header{
		"Accept":       {"application/json"},
		"Content-Type": {"application/json"},
		"X-Auth-Token": {token},
	}
	maps.Copy(header, req.Header)

	req.URL = locate(endpoint)
	req.Header = header
	req.Secrets = []string{token, s.creds.Password}

	reply, err := s.client.Do(ctx, req)
	if isUnauthorized(reply) {
		s.Forget()
	}
	return reply, err
}

func isUnauthorized(reply *transport.Reply) bool {
	return reply != nil && reply.Status == http.StatusUnauthorized
}

// Endpoint returns a current token, and the URL of service without a final slash.
func (s *Session) Endpoint(ctx context.Context, service string) (token, endpoint string, err error) {
	if kept := s.kept(); kept != nil && time.Now().Before(kept.renewAt) {
		// A service that the catalog lacks may have been added since, which only a login shows.
		if endpoint, err := kept.catalog.find(service, s.creds); err == nil {
			return kept.token, endpoint, nil
		}
	}

	fresh, err := logIn(ctx, s.client, s.creds)
	if err != nil {
		return "", "", fmt.Errorf("log in to Keystone: %w", err)
	}
	s.keep(fresh)

	endpoint, err = fresh.catalog.find(service, s.creds)
	return fresh.token, endpoint, err
}

// Forget drops the token.
func (s *Session) Forget() { s.keep(nil) }

func (s *Session) kept() *login {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.login
}

func (s *Session) keep(l *login) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.login = l
}
