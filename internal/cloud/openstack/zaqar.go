package openstack

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// ZaqarService is Zaqar's type in the catalog.
const ZaqarService = "messaging"

// A Queue is one queue, as one user.
type Queue struct {
	Session *Session
	Name    string
	// ClientID is the UUID by which Zaqar tells its clients apart.
	ClientID string
}

// NewQueue returns a Queue.
func NewQueue(session *Session, name string) *Queue {
	return &Queue{Session: session, Name: name, ClientID: randomUUID()}
}

func randomUUID() string {
	var id [16]byte
	rand.Read(id[:])
	id[6] = id[6]&0x0f | 0x40 // version 4
	id[8] = id[8]&0x3f | 0x80 // the variant of RFC 9562

	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// Messages sends a request to the queue's messages. Only the last part of a link is ever used, so
// the token stays with the catalog's endpoint and a path prefix is kept.
func (q *Queue) Messages(ctx context.Context, method, suffix string, body []byte) (*transport.Reply, error) {
	locate := func(endpoint string) string {
		return strings.TrimSuffix(endpoint, "/v2") + "/v2/queues/" + url.PathEscape(q.Name) + "/messages" + suffix
	}

	req := transport.Request{Method: method, Header: http.Header{"Client-Id": {q.ClientID}}, Body: body}
	return q.Session.Do(ctx, ZaqarService, locate, req)
}

// Post adds a message that lives for an hour.
func (q *Queue) Post(ctx context.Context, body jsondoc.Value) error {
	messages := `{"messages":[{"ttl":3600,"body":` + body.Compact() + `}]}`
	_, err := q.Messages(ctx, http.MethodPost, "", []byte(messages))
	return err
}
