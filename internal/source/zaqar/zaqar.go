// Package zaqar reads metadata from a Zaqar queue.
package zaqar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// maxPages ends a listing that a faulty server would keep going.
const maxPages = 1000

// A Source is the zaqar collector. Every message is the whole metadata, so the newest wins.
type Source struct {
	queue *openstack.Queue
	log   *slog.Logger
}

// New returns a Source that is polled.
func New(queue *openstack.Queue, log *slog.Logger) *Source { return &Source{queue, log} }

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
	reply, err := s.queue.Messages(ctx, http.MethodGet, "?"+query.Encode(), nil)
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
		reply, err := s.queue.Messages(ctx, http.MethodDelete, "/"+url.PathEscape(id), nil)
		if err != nil && (reply == nil || reply.Status != http.StatusNotFound) {
			return fmt.Errorf("delete a message that was read: %w", err)
		}
	}
	return nil
}
