package logging

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	// Each kind of notice may have burst lines at once, and then one in each spacing.
	burst   = 10
	spacing = time.Minute
	// maxFaults bounds how many faults are remembered, and maxHistory the file that holds them.
	maxFaults  = 256
	maxHistory = 1 << 20
)

// A decision says what the console gets for a notice.
type decision int

const (
	skipped decision = iota
	written
	// firstDropped is the first new notice over the rate limit. The console gets a line about the limit instead.
	firstDropped
)

// A consoleLimiter decides which notices the console gets. The service and each of its commands share a history
// through a file. If that cannot be kept, each goes by its own.
type consoleLimiter struct {
	now func() process.Moment

	mu      sync.Mutex
	history history
	// settled has each subject's last recorded fingerprint, so that a repeat reads no file.
	settled map[string]uint64
}

// A history records the notices on the console since the boot.
type history struct {
	Boot    string            `json:"boot"`
	Faults  []fault           `json:"faults"`
	Buckets map[string]bucket `json:"allowances"`
}

// A fault is one that the console has shown, with no recovery since.
type fault struct {
	Subject     string `json:"subject"`
	Fingerprint uint64 `json:"fingerprint"`
}

// A bucket is the rate limit of one kind of notice.
type bucket struct {
	// FullAt is the time since boot at which a whole burst is allowed again.
	FullAt time.Duration `json:"whole_at"`
	// Exceeded says that the console has had the line about the rate limit since the bucket was last full.
	Exceeded bool `json:"exceeded"`
}

// admit judges n by the history that is kept at path.
func (t *consoleLimiter) admit(path string, n Notice) decision {
	subject := n.Kind + " " + n.Name
	fingerprint := consoleFingerprint(n.Err)

	t.mu.Lock()
	defer t.mu.Unlock()

	if last, isKnown := t.settled[subject]; isKnown && last == fingerprint {
		return skipped
	}

	unlock := lockHistory(path)
	defer unlock()

	now := t.now()
	t.load(path, now.Boot)
	if t.history.fingerprintOf(subject) == fingerprint {
		t.settle(subject, fingerprint)

		return skipped
	}

	result := t.history.spend(n.Kind, Rate{Burst: burst, Spacing: spacing}, now.Uptime)
	if result == written {
		t.history.remember(subject, fingerprint)
		t.settle(subject, fingerprint)
	}
	if result != skipped {
		t.save(path)
	}

	return result
}

// allow reports whether a line of kind is within rate, by the history that is kept at path.
func (t *consoleLimiter) allow(path, kind string, rate Rate) bool {
	t.mu.Lock()
	defer t.mu.Unlock()

	unlock := lockHistory(path)
	defer unlock()

	now := t.now()
	t.load(path, now.Boot)
	if t.history.spend(kind, rate, now.Uptime) != written {
		return false
	}
	t.save(path)

	return true
}

func (t *consoleLimiter) settle(subject string, fingerprint uint64) {
	if t.settled == nil || len(t.settled) >= maxFaults {
		t.settled = map[string]uint64{}
	}
	t.settled[subject] = fingerprint
}

// lockHistory goes on without the lock if it cannot get it: at worst the console gets a line twice.
func lockHistory(path string) (unlock func()) {
	ctx, cancel := context.WithTimeout(context.Background(), stallTimeout)
	defer cancel()

	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	unlock, err := durable.Lock(ctx, path+".lock", func() {})
	if err != nil {
		return func() {}
	}

	return unlock
}

func (t *consoleLimiter) load(path, boot string) {
	shared, err := textfile.ReadJSON[history](path, maxHistory)
	if err == nil && shared.Boot == boot {
		t.history = shared
	}

	t.history.Boot = boot
	if t.history.Buckets == nil {
		t.history.Buckets = map[string]bucket{}
	}
}

func (t *consoleLimiter) save(path string) {
	data, _ := json.Marshal(t.history) // it is only numbers and text

	// An older history must not come back in place of this one.
	if err := durable.WriteVolatile(path, data, 0o600); err != nil {
		_ = os.Remove(path)
	}
}

func (h *history) fingerprintOf(subject string) uint64 {
	for _, f := range h.Faults {
		if f.Subject == subject {
			return f.Fingerprint
		}
	}

	return 0
}

func (h *history) remember(subject string, fingerprint uint64) {
	h.Faults = slices.DeleteFunc(h.Faults, func(f fault) bool { return f.Subject == subject })
	if fingerprint != 0 {
		h.Faults = append(h.Faults, fault{Subject: subject, Fingerprint: fingerprint})
	}
	if len(h.Faults) > maxFaults {
		h.Faults = h.Faults[1:]
	}
}

// spend takes one line from the bucket of kind, if it has one left.
func (h *history) spend(kind string, rate Rate, uptime time.Duration) decision {
	left := h.Buckets[kind]
	if left.FullAt <= uptime {
		left = bucket{FullAt: uptime}
	}

	result := skipped
	switch {
	case left.FullAt-uptime <= time.Duration(rate.Burst-1)*rate.Spacing:
		left.FullAt += rate.Spacing
		result = written
	case !left.Exceeded:
		left.Exceeded = true
		result = firstDropped
	}
	h.Buckets[kind] = left

	return result
}
