package userdata

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"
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

	// fetching is a lock that a caller can give up waiting for. It guards download.
	fetching chan struct{}
	download *download
}

// A reading is one pass over some places.
type reading struct {
	// key is the places and the needs, and stamp is of the places.
	key   string
	stamp stamp.Stamp

	unwrappings []unwrapping
	copies      []Copy
	skipped     []error
	// unread holds the places that could not be read.
	unread []string
}

// An unwrapping is the result of parsing one copy's bytes, whichever place they came from.
type unwrapping struct {
	// sum is of the bytes and the needs.
	sum   [sha256.Size]byte
	form  form
	found Copy
	err   error
}

// NewCache returns an empty Cache, which logs a debug line each time that it unwraps.
func NewCache(log *slog.Logger) *Cache {
	return &Cache{log: log, fetching: make(chan struct{}, 1)}
}

func (c *Cache) read(places Places, needs Needs) (copies []Copy, skipped []error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	key := fmt.Sprintf("%#v %q", places, needs)
	if key != c.last.key || !c.last.stamp.Current() {
		c.last = c.readAgain(places, needs)
		c.last.key = key
	}

	return slices.Clone(c.last.copies), slices.Clone(c.last.skipped)
}

func (c *Cache) readAgain(places Places, needs Needs) reading {
	var next reading
	began := time.Now()

	present := places.withoutAbsentDrives()
	for _, raw := range present.readUserData() {
		c.take(&next, raw, needs)
	}

	userCopies := next.copies
	for _, file := range places.vendorFiles() {
		rule := ruleFor(file, userCopies)
		if rule.disabled {
			continue
		}

		for _, raw := range present.readVendorData(file) {
			raw.excluded = rule.excluded
			c.take(&next, raw, needs)
		}
	}

	// A failure to read, as for want of descriptors, may pass with no change to any file.
	if len(next.unread) == 0 {
		next.stamp = stamp.Take(began, places.Watched())
	}

	return next
}

// take adds one copy to next.
func (c *Cache) take(next *reading, raw rawCopy, needs Needs) {
	if raw.err != nil {
		// A damaged drive is reported once, and not for each of its files.
		isOnIt := func(drive string) bool { return strings.HasPrefix(raw.place, drive+" (") }
		if !slices.ContainsFunc(next.unread, isOnIt) {
			next.skipped = append(next.skipped, skip(raw.place, raw.form, raw.err))
		}
		next.unread = append(next.unread, raw.place)

		return
	}

	done := c.unwrap(raw, needs, next.unwrappings)
	next.unwrappings = append(next.unwrappings, done)

	if found, err := done.at(raw.place); err == nil {
		next.copies = append(next.copies, found)
	} else {
		next.skipped = append(next.skipped, err)
	}
}

func (c *Cache) unwrapGiven(raw rawCopy, needs Needs) unwrapping {
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.unwrap(raw, needs, nil)
}

// unwrap does its work only for bytes that are neither in the cache nor in recent.
func (c *Cache) unwrap(raw rawCopy, needs Needs, recent []unwrapping) unwrapping {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %d %q", needs, raw.form, raw.excluded)
	hash.Write(raw.data)
	sum := [sha256.Size]byte(hash.Sum(nil))

	for _, known := range slices.Concat(recent, c.last.unwrappings) {
		if known.sum == sum {
			return known
		}
	}

	c.log.Debug("unwrapping the "+raw.form.String()+" in "+raw.place, "bytes", len(raw.data))
	found, err := needs.extract(raw)

	return unwrapping{sum: sum, form: raw.form, found: found, err: err}
}

// at returns the outcome for the copy in place.
func (u unwrapping) at(place string) (Copy, error) {
	if u.err != nil {
		return Copy{}, skip(place, u.form, u.err)
	}

	found := u.found
	found.Place = place

	return found, nil
}
