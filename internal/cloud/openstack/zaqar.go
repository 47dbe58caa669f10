package openstack

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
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
	req.NoReplay = method == http.MethodPost

	return q.Session.Do(ctx, ZaqarService, locate, req)
}

// Post adds a message that Zaqar removes after lifetime.
func (q *Queue) Post(ctx context.Context, body jsondoc.Value, lifetime time.Duration) error {
	messages := fmt.Appendf(nil, `{"messages":[{"ttl":%.0f,"body":%s}]}`, lifetime.Seconds(), body.Compact())
	_, err := q.Messages(ctx, http.MethodPost, "", messages)

	return err
}

// Clear removes the messages in the first page of the queue.
func (q *Queue) Clear(ctx context.Context) error {
	reply, err := q.Messages(ctx, http.MethodGet, "?echo=true", nil)
	if err != nil || reply.Status == http.StatusNoContent {
		return err
	}

	page, err := jsondoc.TakeEnvelope(reply.Body, 3)
	if err != nil {
		return problem.New(problem.Malformed, "the reply from Zaqar: %w", err)
	}

	for message := range page.Get("messages").Items() {
		if err := q.Delete(ctx, MessageID(message)); err != nil {
			return err
		}
	}

	return nil
}

// MessageID returns the id of an item in a page of messages.
func MessageID(message jsondoc.Value) string {
	href, _, _ := strings.Cut(message.Get("href").Text(), "?")
	id := cmp.Or(message.Get("id").Text(), path.Base(href))

	return strings.Clone(id) // or it would keep its whole page in memory
}

// Delete removes a message, unless it has gone already.
func (q *Queue) Delete(ctx context.Context, id string) error {
	reply, err := q.Messages(ctx, http.MethodDelete, "/"+url.PathEscape(id), nil)
	if reply != nil && reply.Status == http.StatusNotFound {
		return nil
	}

	return err
}
