package agent

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
)

// summaryInterval is how often a failure that goes on is logged again.
const summaryInterval = 10 * time.Minute

// repeats logs a failure when it is new, and then only a summary every summaryInterval.
type repeats struct {
	// last is the logging.Fingerprint of the latest failure.
	last     uint64
	loggedAt time.Time
	count    int
	unlogged int
}

// failed counts the failure err, which message describes, and returns what to log for it.
func (r *repeats) failed(now time.Time, level slog.Level, err error, message string) logLine {
	r.count++
	r.unlogged++

	key := logging.Fingerprint(err)
	if key == r.last {
		quietFor := now.Sub(r.loggedAt)
		if quietFor < summaryInterval {
			return logLine{level: slog.LevelDebug, message: message}
		}
		message = fmt.Sprintf("%s (repeated %d times in %s)", message, r.unlogged, quietFor.Round(time.Second))
	}

	r.last = key
	r.loggedAt = now
	r.unlogged = 0

	return logLine{level: level, message: message}
}

// recovered returns how many failures there were since the last call.
func (r *repeats) recovered() int {
	count := r.count
	*r = repeats{}

	return count
}
