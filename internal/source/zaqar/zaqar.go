// Package zaqar reads metadata from a Zaqar queue, and posts to one.
package zaqar

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/keystone"
	"github.com/oscollectconfig/os-collect-config/internal/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/transport"
)

const (
	// Service is Zaqar's type in the catalog.
	Service = "messaging"
	// maxPages ends a listing that a faulty server would keep going.
	maxPages = 1000
)

// A Queue is one queue, as one user.
type Queue struct {
	session  *keystone.Session
	name     string
	clientID string
}

// NewQueue returns a Queue.
func NewQueue(session *keystone.Session, name string) *Queue {
	var id [16]byte
	rand.Read(id[:])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return &Queue{session, name, fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])}
}

// messages sends a request to the queue's messages. Only the last part of a link is ever used, so
// the token stays with the catalog's endpoint and a path prefix is kept.
func (q *Queue) messages(ctx context.Context, method, suffix string, body []byte) (*transport.Reply, error) {
	locate := func(endpoint string) string {
		return strings.TrimSuffix(endpoint, "/v2") + "/v2/queues/" + url.PathEscape(q.name) + "/messages" + suffix
	}
	return q.session.Do(ctx, Service, locate, transport.Request{Method: method, Body: body, Header: http.Header{"Client-Id": {q.clientID}}})
}

// Post adds a message that lives for an hour.
func (q *Queue) Post(ctx context.Context, body jsondoc.Value) error {
	_, err := q.messages(ctx, http.MethodPost, "", []byte(`{"messages":[{"ttl":3600,"body":`+body.Compact()+`}]}`))
	return err
}

// A Source is the zaqar collector. Every message is the whole metadata, so the newest wins.
type Source struct {
	queue *Queue
	log   *slog.Logger
}

// New returns a Source that is polled.
func New(queue *Queue, log *slog.Logger) *Source { return &Source{queue, log} }

// Fetch implements source.Source. It reads every page and deletes nothing.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	var ids []string
	var newest jsondoc.Value
	query := url.Values{"echo": {"true"}}
	for page := 1; ; page++ {
		listing, err := s.list(ctx, query)
		if err != nil {
			return source.Result{}, err
		}
		before := len(ids)
		for message := range listing.Get("messages").Items() {
			href, _, _ := strings.Cut(message.Get("href").Text(), "?")
			ids = append(ids, cmp.Or(message.Get("id").Text(), path.Base(href)))
			if err := source.WantObject("a message", message.Get("body")); err != nil {
				s.log.Warn("zaqar: " + err.Error() + ", and is skipped")
			} else {
				newest = message.Get("body")
			}
		}
		next := nextQuery(listing)
		if len(ids) == before || next == nil || next.Encode() == query.Encode() {
			break
		}
		if query = next; page == maxPages {
			return source.Result{}, problem.New(problem.TooLarge, "the queue has more than the limit of %d pages", maxPages)
		}
	}
	result := source.Result{NoNews: true}
	if newest.IsSet() {
		result = source.One("zaqar", newest.Clone())
	}
	if len(ids) > 0 {
		result.Ack = func(ctx context.Context) error { return s.delete(ctx, ids) }
	}
	return result, nil
}

func (s *Source) list(ctx context.Context, query url.Values) (jsondoc.Value, error) {
	reply, err := s.queue.messages(ctx, http.MethodGet, "?"+query.Encode(), nil)
	if err != nil || reply.Status == http.StatusNoContent {
		return jsondoc.Value{}, err
	}
	listing, err := jsondoc.ParseDepth(reply.Body, jsondoc.MaxDepth+3)
	if err == nil && listing.Get("messages").Kind() != jsondoc.Array {
		err = errors.New("it has no list of messages")
	}
	if err != nil {
		return listing, problem.New(problem.Malformed, "the reply from Zaqar: %w", err)
	}
	return listing, nil
}

func nextQuery(listing jsondoc.Value) url.Values {
	for link := range listing.Get("links").Items() {
		if u, err := url.Parse(link.Get("href").Text()); err == nil && link.Get("rel").Text() == "next" {
			query := u.Query()
			query.Set("echo", "true")
			return query
		}
	}
	return nil
}

// delete goes oldest first and stops at a failure, so an old message never outlives a newer one.
func (s *Source) delete(ctx context.Context, ids []string) error {
	for _, id := range ids {
		reply, err := s.queue.messages(ctx, http.MethodDelete, "/"+url.PathEscape(id), nil)
		if err != nil && (reply == nil || reply.Status != http.StatusNotFound) {
			return fmt.Errorf("delete a message that was read: %w", err)
		}
	}
	return nil
}
