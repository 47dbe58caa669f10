package agent

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"
)

// summaryInterval is how often a failure that goes on is logged again.
const summaryInterval = 10 * time.Minute

// repeats logs a failure when it is new, and after that only a summary now and then.
type repeats struct {
	last            string
	logged          time.Time
	count, unlogged int
}

func (r *repeats) failed(log *slog.Logger, level slog.Level, message string) {
	r.count++
	r.unlogged++
	switch key := withoutTimes(message); {
	case key != r.last:
		r.last = key
	case time.Since(r.logged) >= summaryInterval:
		message = fmt.Sprintf("%s (repeated %d times in %s)", message, r.unlogged, time.Since(r.logged).Round(time.Second))
	default:
		log.Debug(message)
		return
	}
	log.Log(context.Background(), level, message)
	r.logged, r.unlogged = time.Now(), 0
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
	return strings.Join(slices.DeleteFunc(strings.Fields(message), func(word string) bool {
		return len(word) >= 16 && strings.ContainsFunc(word, unicode.IsDigit) && !strings.Contains(word, "/")
	}), " ")
}
