package userdata

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
)

// A Cache lets a process read user_data only when a file has changed, and unwrap it only when its
// bytes or the Needs have. It is safe for concurrent use.
type Cache struct {
	log *slog.Logger

	mu   sync.Mutex
	last reading
	// given is what Reader.Unwrap was last given.
	given []unwrapping
}

// A reading is one pass over some places.
type reading struct {
	// question is the places and the needs, and stamp is of the places.
	question string
	stamp    stamp.Stamp

	unwrappings []unwrapping
	copies      []Copy
	skipped     []error
}

// An unwrapping is what came of some bytes, wherever they were.
type unwrapping struct {
	// sum is of the bytes and the needs.
	sum   [sha256.Size]byte
	found Copy
	err   error
}

// NewCache returns an empty Cache, which logs a debug line each time that it unwraps.
func NewCache(log *slog.Logger) *Cache { return &Cache{log: log} }

func (c *Cache) read(places Places, needs Needs) (copies []Copy, skipped []error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	question := fmt.Sprintf("%q %q", places, needs)
	if question != c.last.question || !c.last.stamp.Current() {
		c.last = c.readAgain(places, needs)
		c.last.question = question
	}

	return slices.Clone(c.last.copies), slices.Clone(c.last.skipped)
}

func (c *Cache) readAgain(places Places, needs Needs) reading {
	var next reading
	began := time.Now()
	allRead := true

	for _, raw := range places.read() {
		if raw.err != nil {
			next.skipped = append(next.skipped, skip(raw.place, raw.err))
			allRead = false

			continue
		}

		done := c.unwrap(raw, needs, next.unwrappings)
		next.unwrappings = append(next.unwrappings, done)

		if found, err := done.at(raw.place); err == nil {
			next.copies = append(next.copies, found)
		} else {
			next.skipped = append(next.skipped, err)
		}
	}

	// A failure to read, as for want of descriptors, may pass with no change to any file.
	if allRead {
		next.stamp = stamp.Take(began, places.watched())
	}

	return next
}

func (c *Cache) unwrapGiven(place string, data []byte, needs Needs) (Copy, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	done := c.unwrap(rawCopy{place: place, data: data}, needs, nil)
	c.given = []unwrapping{done}

	return done.at(place)
}

// unwrap does its work only for bytes that are neither in the cache nor in recent.
func (c *Cache) unwrap(raw rawCopy, needs Needs, recent []unwrapping) unwrapping {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", needs)
	hash.Write(raw.data)
	sum := [sha256.Size]byte(hash.Sum(nil))

	for _, known := range slices.Concat(recent, c.last.unwrappings, c.given) {
		if known.sum == sum {
			return known
		}
	}

	c.log.Debug("unwrapping the user_data in "+raw.place, "bytes", len(raw.data))
	found, err := needs.extract(raw.data)

	return unwrapping{sum: sum, found: found, err: err}
}

// at returns the outcome for the copy in place.
func (u unwrapping) at(place string) (Copy, error) {
	if u.err != nil {
		return Copy{}, skip(place, u.err)
	}

	found := u.found
	found.Place = place

	return found, nil
}
