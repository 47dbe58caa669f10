package testkit

import (
	"cmp"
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
	lastID  int
	sockets []*websocket.Conn
}

// CloudState is what a test may read and change, with Cloud.With.
type CloudState struct {
	Metadata string
	// Password, if set, is the valid one in place of Secret.
	Password string
	// Token is the only valid one, and Lifetime that of the next.
	Token    string
	Lifetime time.Duration
	// Queue holds the messages by id, and is listed in the order of the ids.
	Queue         map[int]Message
	RefuseDeletes bool
	// SocketStatus, if set, is the answer to every action on the websocket.
	SocketStatus  int
	Logins        int
	Subscriptions int
	Signals       []string
}

// A Message is one in a Cloud's queue.
type Message struct {
	// ID is the next free one if it is zero.
	ID   int
	Body string
	// Age is what every listing gives as the time since it was posted.
	Age time.Duration
}

// NewCloud starts a Cloud.
func NewCloud(t testing.TB) *Cloud {
	c := &Cloud{CloudState: CloudState{Metadata: "{}", Lifetime: time.Hour, Queue: map[int]Message{}}}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /v3/auth/tokens", c.login)
	mux.HandleFunc("/ws", c.socket)
	mux.Handle("GET /heat/stacks/name/uuid/resources/server/metadata", cloudAPI{cloud: c, answer: c.metadata})
	mux.Handle("POST /heat/stacks/name/uuid/resources/step/signal", cloudAPI{cloud: c, answer: c.signal})
	mux.Handle("POST /zaqar/v2/queues/q/messages", cloudAPI{cloud: c, answer: c.signal})
	mux.Handle("GET /zaqar/v2/queues/q/messages", cloudAPI{cloud: c, answer: c.list})
	mux.Handle("DELETE /zaqar/v2/queues/q/messages/{id}", cloudAPI{cloud: c, answer: c.delete})
	c.URL = Serve(t, mux, nil)

	return c
}

// A cloudAPI is a call that needs the token. It is answered with the state locked.
type cloudAPI struct {
	cloud  *Cloud
	answer func(*http.Request) (status int, body string)
}

func (a cloudAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.cloud.mu.Lock()
	defer a.cloud.mu.Unlock()

	token := r.Header.Get("X-Auth-Token")
	if token != a.cloud.Token {
		Answer(http.StatusUnauthorized, `{"error": {"message": "the token `+token+` is not valid"}}`)(w, r)
		return
	}

	Answer(a.answer(r))(w, r)
}

// Section returns the [heat] or [zaqar] section that polls c.
func (c *Cloud) Section(name string) string {
	own := map[string]string{"heat": "stack_id = name/uuid\nresource_name = server", "zaqar": "queue_id = q"}
	const section = "[%s]\nauth_url = %s\nuser_id = user\npassword = %s\nproject_id = project\n%s\n"

	return fmt.Sprintf(section, name, c.URL, Secret, own[name])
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
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.CloudState, len(c.Queue)
}

// Post adds a new message to the queue, and pushes it to the websockets.
func (c *Cloud) Post(t testing.TB, body string) {
	c.PostMessage(t, Message{Body: body})
}

// PostMessage is Post for a message whose id or age matters.
func (c *Cloud) PostMessage(t testing.TB, m Message) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if m.ID == 0 {
		m.ID = c.lastID + 1
	}
	c.lastID = max(c.lastID, m.ID)
	c.Queue[m.ID] = m

	for _, conn := range c.sockets {
		_ = conn.Write(t.Context(), websocket.MessageText, []byte(`{"body": `+m.Body+`}`))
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
	project := auth.Get("auth", "scope", "project", "id").Text()
	if password != cmp.Or(c.Password, Secret) || project != "project" {
		message := jsondoc.NewString("wrong password " + password)
		Answer(http.StatusUnauthorized, `{"error": {"message": `+message.Compact()+`}}`)(w, r)
		return
	}

	c.Logins++
	c.Token = "secret-token-" + strconv.Itoa(c.Logins)
	w.Header().Set("X-Subject-Token", c.Token)

	// Its clock is years behind, which must not matter.
	issued := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	expires := issued.Add(c.Lifetime)
	token := fmt.Sprintf(`{"token": {"issued_at": %q, "expires_at": %q, "catalog": [%s]}}`,
		issued.Format(time.RFC3339), expires.Format(time.RFC3339), c.catalog())
	Answer(http.StatusCreated, token)(w, r)
}

// catalog gives each service three endpoints, of which only the public one in region One works.
func (c *Cloud) catalog() string {
	const service = `{"type": %q, "endpoints": [
		{"interface": "internal", "region": "One", "url": "%s/internal"},
		{"interface": "public", "region": "One", "url": %q},
		{"interface": "public", "region": "Two", "url": "%[2]s/two"}]}`

	return strings.Join([]string{
		fmt.Sprintf(service, "orchestration", c.URL, c.URL+"/heat"),
		fmt.Sprintf(service, "messaging", c.URL, c.URL+"/zaqar/"),
		fmt.Sprintf(service, "messaging-websocket", c.URL, "ws"+strings.TrimPrefix(c.URL, "http")+"/ws"),
	}, ",")
}

func (c *Cloud) metadata(*http.Request) (int, string) {
	return http.StatusOK, `{"metadata": ` + c.Metadata + `}`
}

func (c *Cloud) signal(r *http.Request) (int, string) {
	body, _ := io.ReadAll(r.Body)
	c.Signals = append(c.Signals, string(body))

	return http.StatusOK, "{}"
}

// list gives two messages a page.
func (c *Cloud) list(r *http.Request) (int, string) {
	const (
		message = `{"id": "%d", "href": "/v2/queues/q/messages/%[1]d", "age": %d, "body": %s}`
		page    = `{"messages": [%s], "links": [{"rel": "next", "href": "/v2/queues/q/messages?marker=%d"}]}`
	)

	marker, _ := strconv.Atoi(r.URL.Query().Get("marker"))
	var messages []string
	for _, id := range slices.Sorted(maps.Keys(c.Queue)) {
		if id > marker && len(messages) < 2 {
			m := c.Queue[id]
			messages = append(messages, fmt.Sprintf(message, id, int(m.Age.Seconds()), m.Body))
			marker = id
		}
	}

	return http.StatusOK, fmt.Sprintf(page, strings.Join(messages, ","), marker)
}

func (c *Cloud) delete(r *http.Request) (int, string) {
	if c.RefuseDeletes {
		return http.StatusForbidden, ""
	}

	id, _ := strconv.Atoi(r.PathValue("id"))
	delete(c.Queue, id)

	return http.StatusNoContent, ""
}

func (c *Cloud) socket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}

	for {
		var request struct{ Action string }
		if err := wsjson.Read(r.Context(), conn, &request); err != nil {
			return
		}

		state := c.With(func(s *CloudState) {
			if request.Action == "subscription_create" {
				s.Subscriptions++
				c.sockets = append(c.sockets, conn)
			}
		})
		answer := fmt.Sprintf(`{"headers": {"status": %d}}`, cmp.Or(state.SocketStatus, http.StatusOK))
		_ = conn.Write(r.Context(), websocket.MessageText, []byte(answer))
	}
}
