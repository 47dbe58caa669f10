package logging

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// onceEvery is when a warning is written again, since the first has probably been rotated out of the log.
	onceEvery = 24 * time.Hour
	// maxWarnings bounds how many warnings are remembered.
	maxWarnings = 4096
)

type onceKey struct{}

// WarnOnce is for a fault that lasts, and that each poll, reload or run would meet again. A Log
// writes such a warning once a day.
func WarnOnce(log *slog.Logger, message string) {
	log.WarnContext(context.WithValue(context.Background(), onceKey{}, true), message)
}

// warnedOnce holds when each warning of WarnOnce was last written, by its hash.
type warnedOnce struct {
	mu   sync.Mutex
	when map[uint64]time.Time
}

// isRepeat reports whether record is to be left out, and remembers it if not.
func (s *warnedOnce) isRepeat(ctx context.Context, record slog.Record) bool {
	if ctx.Value(onceKey{}) == nil {
		return false
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	key := hashOf(record.Message)
	if last, found := s.when[key]; found && record.Time.Sub(last) < onceEvery {
		return true
	}

	if s.when == nil || len(s.when) >= maxWarnings {
		s.when = map[uint64]time.Time{}
	}
	s.when[key] = record.Time

	return false
}
