package cfn

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// fallbackTerm is how long a fallback is kept before the first endpoint is tried again.
const fallbackTerm = 5 * time.Minute

// A choice is the endpoint that answered last.
type choice struct {
	url   string
	since time.Time
}

// failOver asks each endpoint in turn, starting with the one that worked last, until Heat answers.
func (s *Source) failOver(ctx context.Context, urls []string, resource string) (*transport.Reply, error) {
	if len(urls) == 1 {
		s.choice.url = urls[0]
		return s.describe(ctx, urls[0], resource)
	}
	if i := slices.Index(urls, s.choice.url); i > 0 && time.Since(s.choice.since) < fallbackTerm {
		urls = slices.Concat(urls[i:i+1], urls[:i], urls[i+1:])
	}
	// Going on to the next endpoint counts as a retry, so a dead one is asked once in a round.
	policy, once := retry.From(ctx), retry.With(ctx, retry.Policy{})
	for round := 1; ; round++ {
		var failures error
		worthRetrying := false
		for _, address := range urls {
			reply, err := s.describe(once, address, resource)
			if answered(reply, err) {
				s.choose(address, failures)
				return reply, err
			}
			if err == nil {
				err = problem.New(problem.Malformed, "%s: %w", redact.URL(address), notHeat(reply.Body))
			}
			_, passing := retry.Passing(err)
			if worthRetrying = worthRetrying || passing; failures != nil {
				err = fmt.Errorf("%w; %w", failures, err)
			}
			failures = err
		}
		if wait, again := policy.Wait(round, 0); !worthRetrying || !again || !retry.Sleep(ctx, wait) {
			return nil, failures
		}
	}
}

// choose records that address answered, after the failures of those before it.
func (s *Source) choose(address string, failures error) {
	switch {
	case address == s.choice.url && failures == nil:
		return
	case address == s.choice.url:
	case failures != nil:
		s.opts.Log.Warn("cfn: now using "+redact.URL(address), "because", failures)
	case s.choice.url != "":
		s.opts.Log.Info("cfn: back to " + redact.URL(address))
	}
	s.choice = choice{address, time.Now()}
}

// answered reports whether Heat itself gave its verdict, which another endpoint would only repeat.
func answered(reply *transport.Reply, err error) bool {
	if err == nil {
		return reply.Same || isDescription(reply.Body)
	}
	return reply != nil && reply.ErrorCode != "" && reply.Status < 500
}
