package agent

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"
)

// summaryInterval is how often a failure that goes on is logged again.
const summaryInterval = 10 * time.Minute

// repeats has a failure logged when it is new, and after that only a summary now and then.
type repeats struct {
	last     string
	loggedAt time.Time
	count    int
	unlogged int
}

// failed counts a failure, and returns what to log for it.
func (r *repeats) failed(now time.Time, level slog.Level, message string) logLine {
	r.count++
	r.unlogged++

	key := withoutTimes(message)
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

// withoutTimes drops the long words with digits in them, such as times and request ids, which make
// each repeat of one fault look new.
func withoutTimes(message string) string {
	varies := func(word string) bool {
		return len(word) >= 16 && strings.ContainsFunc(word, unicode.IsDigit) && !strings.Contains(word, "/")
	}

	return strings.Join(slices.DeleteFunc(strings.Fields(message), varies), " ")
}
