// Package zaqar reads metadata from a Zaqar queue.
//
// Every message is the whole metadata, but Heat posts outside its lock, so an older list of
// deployments can arrive after a newer one. The messages are therefore merged: see [mergedMessages].
package zaqar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Name is the collector's, and its document's.
const Name = "zaqar"

// maxPages ends a listing that a faulty server would keep going.
const maxPages = 1000

// A Source is the zaqar collector.
type Source struct {
	queue *openstack.Queue
	log   *slog.Logger
}

// New returns a Source that is polled.
func New(queue *openstack.Queue, log *slog.Logger) *Source {
	return &Source{queue: queue, log: log}
}

// Fetch implements source.Source. It reads every page and deletes nothing.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	waiting, ids, err := s.readQueue(ctx)
	if err != nil {
		return source.Result{}, err
	}

	result := source.Result{NoNews: true}
	if len(waiting.receipts) > 0 {
		result = source.Result{Merge: waiting.merge}
	}

	if len(ids) > 0 {
		result.Ack = func(ctx context.Context) error { return s.delete(ctx, ids) }
	}

	return result, nil
}

// readQueue returns the messages that hold metadata, and the ids of all.
func (s *Source) readQueue(ctx context.Context) (*backlog, []string, error) {
	waiting := &backlog{}
	var ids []string

	query := url.Values{"echo": {"true"}}
	for range maxPages {
		page, err := s.readPage(ctx, query)
		if err != nil {
			return nil, nil, err
		}

		for _, m := range page.messages {
			ids = append(ids, m.id)
			if err := source.WantObject("a message", m.body); err != nil {
				logging.WarnOnce(s.log, "zaqar: "+err.Error()+", and is skipped")
				continue
			}

			waiting.add(m, page.clock)
		}

		if len(page.messages) == 0 || page.next == nil || page.next.Encode() == query.Encode() {
			return waiting, ids, nil
		}
		query = page.next
	}

	return nil, nil, problem.New(problem.TooLarge, "the queue has more than the limit of %d pages", maxPages)
}

// A page is one reply to a request for the messages.
type page struct {
	// messages are oldest first.
	messages []message
	// next is the query for the following page, or nil.
	next  url.Values
	clock clock
}

func (s *Source) readPage(ctx context.Context, query url.Values) (page, error) {
	reply, err := s.queue.Messages(ctx, http.MethodGet, "?"+query.Encode(), nil)
	if err != nil || reply.Status == http.StatusNoContent {
		return page{}, err
	}

	// The metadata lies three levels down: in a message, in the list, in the reply.
	listing, err := jsondoc.TakeEnvelope(reply.Body, 3)
	if err == nil && listing.Get("messages").Kind() != jsondoc.Array {
		err = errors.New("it has no list of messages")
	}
	if err != nil {
		return page{}, problem.New(problem.Malformed, "the reply from Zaqar: %w", err)
	}

	p := page{next: nextQuery(listing), clock: readClock(reply.Header)}
	for item := range listing.Get("messages").Items() {
		p.messages = append(p.messages, readMessage(item, p.clock))
	}

	return p, nil
}

func nextQuery(listing jsondoc.Value) url.Values {
	for link := range listing.Get("links").Items() {
		target, err := url.Parse(link.Get("href").Text())
		if err != nil || link.Get("rel").Text() != "next" {
			continue
		}

		query := target.Query()
		query.Set("echo", "true")

		return query
	}

	return nil
}

// A clock is Zaqar's, as it was read from one reply. All times in this package are by that clock, in
// Unix seconds, since a guest's own may be set while the agent runs.
type clock struct {
	now int64
	// ahead is how far it is ahead of the guest's.
	ahead int64
}

func readClock(header http.Header) clock {
	guest := time.Now().Unix()
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return clock{now: guest}
	}

	return clock{now: date.Unix(), ahead: date.Unix() - guest}
}

// A message is one item of a page.
type message struct {
	id     string
	posted int64
	body   jsondoc.Value
}

func readMessage(item jsondoc.Value, c clock) message {
	// Zaqar's Swift store gives a fraction. An age that is missing or negative counts as none.
	seconds, _, _ := strings.Cut(item.Get("age").Text(), ".")
	age, _ := strconv.ParseUint(seconds, 10, 32)

	return message{
		id:     openstack.MessageID(item),
		posted: c.now - int64(age),
		body:   item.Get("body"),
	}
}

// delete goes oldest first and stops at a failure, so an old message never outlives a newer one.
func (s *Source) delete(ctx context.Context, ids []string) error {
	for _, id := range ids {
		if err := s.queue.Delete(ctx, id); err != nil {
			return fmt.Errorf("delete a message that was read: %w", err)
		}
	}

	return nil
}
