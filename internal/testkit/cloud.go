package testkit

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// A Cloud is a small Keystone, Heat API and Zaqar over plain HTTP, for the faults that the real ones
// in the lab cannot be made to have. Its user is "user", in "project", with the password Secret.
type Cloud struct {
	URL string

	mu sync.Mutex
	CloudState
	nextID  int
	sockets []*websocket.Conn
}

// CloudState is what a test may read and change, with Cloud.With.
type CloudState struct {
	Metadata string
	// Token is the only valid one, and Lifetime that of the next.
	Token    string
	Lifetime time.Duration
	// Queue holds the bodies of the messages, by id.
	Queue                 map[int]string
	RefuseDeletes         bool
	Logins, Subscriptions int
	Signals               []string
}

// NewCloud starts a Cloud.
func NewCloud(t testing.TB) *Cloud {
	c := &Cloud{CloudState: CloudState{Metadata: "{}", Lifetime: time.Hour, Queue: map[int]string{}}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v3/auth/tokens", c.login)
	mux.HandleFunc("/ws", c.socket)
	for pattern, handler := range map[string]func(*http.Request) (int, string){
		"GET /heat/stacks/name/uuid/resources/server/metadata": func(*http.Request) (int, string) { return 200, `{"metadata": ` + c.Metadata + `}` },
		"POST /heat/stacks/name/uuid/resources/step/signal":    c.signal,
		"POST /zaqar/v2/queues/q/messages":                     c.signal,
		"GET /zaqar/v2/queues/q/messages":                      c.list,
		"DELETE /zaqar/v2/queues/q/messages/{id}":              c.delete,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if token := r.Header.Get("X-Auth-Token"); token != c.Token {
				Answer(401, `{"error": {"message": "the token `+token+` is not valid"}}`)(w, r)
				return
			}
			Answer(handler(r))(w, r)
		})
	}
	c.URL = Serve(t, mux, nil)
	return c
}

// Section returns the [heat] or [zaqar] section that polls c.
func (c *Cloud) Section(name string) string {
	own := map[string]string{"heat": "stack_id = name/uuid\nresource_name = server", "zaqar": "queue_id = q"}[name]
	return fmt.Sprintf("[%s]\nauth_url = %s\nuser_id = user\npassword = %s\nproject_id = project\n%s\n", name, c.URL, Secret, own)
}

// With calls change with the state locked, and returns a copy of it.
func (c *Cloud) With(change func(*CloudState)) CloudState {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.CloudState)
	return c.CloudState
}

// State returns a copy of the state, and the number of messages.
func (c *Cloud) State() (state CloudState, queued int) {
	return c.With(func(s *CloudState) { queued = len(s.Queue) }), queued
}

// Post adds a message to the queue, and pushes it to the websockets.
func (c *Cloud) Post(t testing.TB, body string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nextID++
	c.Queue[c.nextID] = body
	for _, conn := range c.sockets {
		_ = conn.Write(t.Context(), websocket.MessageText, []byte(`{"body": `+body+`}`))
	}
}

// DropSockets closes every websocket.
func (c *Cloud) DropSockets() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.sockets {
		_ = conn.CloseNow()
	}
	c.sockets = nil
}

func (c *Cloud) login(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	auth, _ := jsondoc.Parse(body)
	password := auth.Get("auth", "identity", "password", "user", "password").Text()
	if password != Secret || auth.Get("auth", "scope", "project", "id").Text() != "project" {
		Answer(401, `{"error": {"message": `+jsondoc.NewString("wrong password "+password).Compact()+`}}`)(w, r)
		return
	}
	c.Logins++
	c.Token = "secret-token-" + strconv.Itoa(c.Logins)
	var catalog []string
	for service, url := range map[string]string{"orchestration": c.URL + "/heat", "messaging": c.URL + "/zaqar/", "messaging-websocket": "ws" + c.URL[4:] + "/ws"} {
		catalog = append(catalog, fmt.Sprintf(`{"type": %q, "endpoints": [{"interface": "internal", "region": "One", "url": "%s/internal"},
			{"interface": "public", "region": "One", "url": %q}, {"interface": "public", "region": "Two", "url": "%[2]s/two"}]}`, service, c.URL, url))
	}
	// Its clock is years behind, which must not matter.
	issued := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	w.Header().Set("X-Subject-Token", c.Token)
	Answer(201, fmt.Sprintf(`{"token": {"issued_at": %q, "expires_at": %q, "catalog": [%s]}}`,
		issued.Format(time.RFC3339), issued.Add(c.Lifetime).Format(time.RFC3339), strings.Join(catalog, ",")))(w, r)
}

func (c *Cloud) signal(r *http.Request) (int, string) {
	body, _ := io.ReadAll(r.Body)
	c.Signals = append(c.Signals, string(body))
	return 200, "{}"
}

// list gives two messages a page.
func (c *Cloud) list(r *http.Request) (int, string) {
	marker, _ := strconv.Atoi(r.URL.Query().Get("marker"))
	var messages []string
	for _, id := range slices.Sorted(maps.Keys(c.Queue)) {
		if id > marker && len(messages) < 2 {
			messages, marker = append(messages, fmt.Sprintf(`{"href": "/v2/queues/q/messages/%d", "body": %s}`, id, c.Queue[id])), id
		}
	}
	return 200, fmt.Sprintf(`{"messages": [%s], "links": [{"rel": "next", "href": "/v2/queues/q/messages?marker=%d"}]}`, strings.Join(messages, ","), marker)
}

func (c *Cloud) delete(r *http.Request) (int, string) {
	if c.RefuseDeletes {
		return 403, ""
	}
	id, _ := strconv.Atoi(r.PathValue("id"))
	delete(c.Queue, id)
	return 204, ""
}

func (c *Cloud) socket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	for err == nil {
		var request struct{ Action string }
		if err = wsjson.Read(r.Context(), conn, &request); err == nil && request.Action == "subscription_create" {
			c.With(func(s *CloudState) { s.Subscriptions, c.sockets = s.Subscriptions+1, append(c.sockets, conn) })
		}
		_ = wsjson.Write(r.Context(), conn, json.RawMessage(`{"headers": {"status": 200}}`))
	}
}
