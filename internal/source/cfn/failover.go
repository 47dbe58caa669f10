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

// fallbackPeriod is how long a fallback is kept before the first endpoint is tried again.
const fallbackPeriod = 5 * time.Minute

// A choice is the endpoint that answered last.
type choice struct {
	url   string
	since time.Time
}

// order returns urls with the chosen one first, during its fallbackPeriod.
func (c choice) order(urls []string) []string {
	i := slices.Index(urls, c.url)
	if i <= 0 || time.Since(c.since) >= fallbackPeriod {
		return urls
	}

	return slices.Concat([]string{c.url}, urls[:i], urls[i+1:])
}

// failOver asks each endpoint in turn, starting with the one that worked last, until Heat answers.
func (s *Source) failOver(ctx context.Context, urls []string, resource string) (*transport.Reply, error) {
	if len(urls) == 1 {
		s.choice.url = urls[0]
		return s.describe(ctx, urls[0], resource)
	}

	urls = s.choice.order(urls)
	policy := retry.From(ctx)
	// Going on to the next endpoint counts as a retry, so a dead one is asked once in a round.
	once := retry.With(ctx, retry.Policy{})
	for round := 1; ; round++ {
		var failures error
		worthRetrying := false
		for _, address := range urls {
			reply, err := s.describe(once, address, resource)
			if heatAnswered(reply, err) {
				s.choose(address, failures)
				return reply, err
			}

			if err == nil {
				err = problem.New(problem.Malformed, "%s: %w", redact.URL(address), notHeat(reply.Body))
			}
			_, retryable := retry.IsRetryable(err)
			worthRetrying = worthRetrying || retryable
			failures = addFailure(failures, err)
		}

		if policy.RetryWithLongerTimeout(failures) && ctx.Err() == nil {
			continue
		}

		wait, again := policy.Wait(round, 0)
		if !worthRetrying || !again || !retry.Sleep(ctx, wait) {
			return nil, failures
		}
	}
}

// addFailure joins errors in one line.
func addFailure(failures, err error) error {
	if failures == nil {
		return err
	}

	return fmt.Errorf("%w; %w", failures, err)
}

// choose records that address answered, after the failures of those before it.
func (s *Source) choose(address string, failures error) {
	moved := address != s.choice.url
	if !moved && failures == nil {
		return // its fallbackPeriod does not start again
	}

	if moved && failures != nil {
		s.opts.Log.Warn("cfn: now using "+redact.URL(address), "because", failures)
	} else if moved && s.choice.url != "" {
		s.opts.Log.Info("cfn: back to " + redact.URL(address))
	}

	s.choice = choice{url: address, since: time.Now()}
}

// heatAnswered reports whether Heat itself gave its verdict, which another endpoint would only repeat.
func heatAnswered(reply *transport.Reply, err error) bool {
	if err == nil {
		return reply.Same || isDescription(reply.Body)
	}

	return reply != nil && reply.ErrorCode != "" && reply.Status < 500
}
