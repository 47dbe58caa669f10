package openstack

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

const password = "hunter2!"

// A fakeCloud is a Keystone, and a service that records what it is sent. It needs no socket, so it
// works in virtual time.
type fakeCloud struct {
	// times and catalog are parts of the next token's JSON.
	times   string
	catalog string
	// keystone and service answer in the place of each, if they are set.
	keystone http.HandlerFunc
	service  http.HandlerFunc

	logins   []sent
	requests []sent
}

// A sent is a request that the cloud got.
type sent struct {
	line   string // the method and the URL
	header http.Header
	body   string
}

func newCloud() *fakeCloud {
	return &fakeCloud{
		times:   lasting(time.Hour),
		catalog: entry(HeatService, "http://heat.test/v1/") + "," + entry(ZaqarService, "http://zaqar.test"),
	}
}

// lasting returns the times of a token from a server whose clock is years from ours.
func lasting(lifetime time.Duration) string {
	issued := time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)
	return fmt.Sprintf(`"issued_at": %q, "expires_at": %q`,
		issued.Format(time.RFC3339), issued.Add(lifetime).Format(time.RFC3339))
}

func entry(service, url string) string {
	return fmt.Sprintf(`{"type": %q, "endpoints": [{"interface": "public", "url": %q}]}`, service, url)
}

func (c *fakeCloud) session() *Session {
	quiet := slog.New(slog.DiscardHandler)
	client := transport.New(transport.Options{Timeout: time.Minute, MaxBody: 1 << 20, Log: quiet, Network: c})

	return New(Credentials{
		AuthURL:   "http://keystone.test/v2.0",
		UserID:    "user",
		Password:  password,
		ProjectID: "project",
		Interface: "public",
	}, client)
}

func (c *fakeCloud) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	request := sent{line: r.Method + " " + r.URL.String(), header: r.Header, body: string(body)}

	w := httptest.NewRecorder()
	if strings.HasPrefix(r.Host, "keystone") {
		c.logins = append(c.logins, request)
		c.logIn(w, r)
		return w.Result(), nil
	}

	c.requests = append(c.requests, request)
	if c.service != nil {
		c.service(w, r)
	}
	return w.Result(), nil
}

func (c *fakeCloud) logIn(w http.ResponseWriter, r *http.Request) {
	if c.keystone != nil {
		c.keystone(w, r)
		return
	}

	w.Header().Set("X-Subject-Token", fmt.Sprint("token-", len(c.logins)))
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, `{"token": {%s, "catalog": [%s]}}`, c.times, c.catalog)
}

// poll asks Heat for a resource's metadata.
func poll(t *testing.T, session *Session) (*transport.Reply, error) {
	resource := Resource{Stack: "name/uuid", Name: "server"}
	return session.Do(t.Context(), HeatService, resource.Locate("metadata"), transport.Request{})
}
