package logging

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// onceEvery is when a warning is news again, since the first has probably left the log.
	onceEvery = 24 * time.Hour
	// maxSaid bounds how many warnings are remembered.
	maxSaid = 4096
)

type onceKey struct{}

// WarnOnce is for a fault that lasts, and that each poll, reload or run would meet again. A Log
// writes such a warning once a day.
func WarnOnce(log *slog.Logger, message string) {
	log.WarnContext(context.WithValue(context.Background(), onceKey{}, true), message)
}

// said holds when each warning of WarnOnce was last written, by its hash.
type said struct {
	mu   sync.Mutex
	when map[uint64]time.Time
}

// isRepeat reports whether record is to be left out, and remembers it if not.
func (s *said) isRepeat(ctx context.Context, record slog.Record) bool {
	if ctx.Value(onceKey{}) == nil {
		return false
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	key := hashOf(record.Message)
	if last, found := s.when[key]; found && record.Time.Sub(last) < onceEvery {
		return true
	}

	if s.when == nil || len(s.when) >= maxSaid {
		s.when = map[uint64]time.Time{}
	}
	s.when[key] = record.Time

	return false
}
