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

// A verdict says what the console gets for a notice.
type verdict int

const (
	leftOut verdict = iota
	admitted
	// firstHeldBack is news that is over the allowance, when the console has yet to hear that some is.
	firstHeldBack
)

// told decides which notices the console gets. The service and each of its commands share a history
// through a file. If that cannot be kept, each goes by its own.
type told struct {
	now func() process.Moment

	mu      sync.Mutex
	history history
	// settled has the fingerprint of each subject whose last notice needs no more thought.
	settled map[string]uint64
}

// A history is what the console has been told since the boot.
type history struct {
	Boot       string               `json:"boot"`
	Faults     []fault              `json:"faults"`
	Allowances map[string]allowance `json:"allowances"`
}

// A fault has been told, and its end has not.
type fault struct {
	Subject     string `json:"subject"`
	Fingerprint uint64 `json:"fingerprint"`
}

// An allowance is the rate limit of one kind of notice.
type allowance struct {
	// WholeAt is the time since boot at which a whole burst is allowed again.
	WholeAt time.Duration `json:"whole_at"`
	// Exceeded says that the console has heard of lines being left out since it was last whole.
	Exceeded bool `json:"exceeded"`
}

// admit judges n by the history that is kept at path.
func (t *told) admit(path string, n Notice) verdict {
	subject := n.Kind + " " + n.Name
	fingerprint := Fingerprint(n.Err)

	t.mu.Lock()
	defer t.mu.Unlock()

	if last, isKnown := t.settled[subject]; isKnown && last == fingerprint {
		return leftOut
	}

	unlock := lockHistory(path)
	defer unlock()

	now := t.now()
	t.load(path, now.Boot)
	if t.history.fingerprintOf(subject) == fingerprint {
		t.settle(subject, fingerprint)

		return leftOut
	}

	result := t.history.spend(n.Kind, now.Uptime)
	if result == admitted {
		t.history.remember(subject, fingerprint)
		t.settle(subject, fingerprint)
	}
	if result != leftOut {
		t.save(path)
	}

	return result
}

func (t *told) settle(subject string, fingerprint uint64) {
	if t.settled == nil || len(t.settled) >= maxFaults {
		t.settled = map[string]uint64{}
	}
	t.settled[subject] = fingerprint
}

// lockHistory does without the lock if it must: the worst that follows is a line too many.
func lockHistory(path string) (unlock func()) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()

	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	unlock, err := durable.Lock(ctx, path+".lock", func() {})
	if err != nil {
		return func() {}
	}

	return unlock
}

func (t *told) load(path, boot string) {
	shared, err := textfile.ReadJSON[history](path, maxHistory)
	if err == nil && shared.Boot == boot {
		t.history = shared
	}

	t.history.Boot = boot
	if t.history.Allowances == nil {
		t.history.Allowances = map[string]allowance{}
	}
}

func (t *told) save(path string) {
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

// spend takes one line from the allowance of kind, if it has one left.
func (h *history) spend(kind string, uptime time.Duration) verdict {
	left := h.Allowances[kind]
	if left.WholeAt <= uptime {
		left = allowance{WholeAt: uptime}
	}

	result := leftOut
	switch {
	case left.WholeAt-uptime <= (burst-1)*spacing:
		left.WholeAt += spacing
		result = admitted
	case !left.Exceeded:
		left.Exceeded = true
		result = firstHeldBack
	}
	h.Allowances[kind] = left

	return result
}
