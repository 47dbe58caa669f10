// Package stamp notices cheaply that files have changed, so that a poll at rest reads none.
package stamp

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// granularity is the coarsest step of file times that a guest's file system is likely to have.
	granularity = time.Second
	// maxLinks is how many symbolic links Linux follows in one path.
	maxLinks = 40
)

// A Stamp remembers the state of some paths. The zero Stamp is never current.
type Stamp struct {
	paths  []string
	states []state
	valid  bool
}

type state struct {
	inode   uint64
	device  uint64
	size    int64
	changed int64
	absent  bool
}

// Take records paths, which the caller began to read at the given time. A path that changed or
// vanished around then may have done so after it was read, so such a Stamp is not current either.
func Take(began time.Time, paths []string) Stamp {
	reading := period{
		from: began.Add(-granularity).UnixNano(),
		to:   time.Now().Add(granularity).UnixNano(),
	}

	stamp := Stamp{paths: slices.Clone(paths), valid: true}
	for _, path := range paths {
		now, known := stat(path)
		if !known || reading.holds(now.changed) {
			return Stamp{}
		}
		if now.absent && mayHaveVanished(path, reading) {
			return Stamp{}
		}

		stamp.states = append(stamp.states, now)
	}

	return stamp
}

// Current reports whether every path is as it was.
func (s Stamp) Current() bool {
	for i, path := range s.paths {
		now, known := stat(path)
		if !known || now != s.states[i] {
			return false
		}
	}

	return s.valid
}

func stat(path string) (_ state, known bool) {
	var info unix.Stat_t
	switch err := unix.Stat(path, &info); err {
	case nil:
		return state{inode: info.Ino, device: info.Dev, size: info.Size, changed: info.Ctim.Nano()}, true
	case unix.ENOENT, unix.ENOTDIR, unix.EACCES, unix.ELOOP:
		return state{absent: true}, true
	}

	return state{}, false
}

// A period is a span of file times, in nanoseconds.
type period struct {
	from, to int64
}

func (p period) holds(moment int64) bool {
	return moment >= p.from && moment <= p.to
}

// mayHaveVanished reports whether path, which is absent now, may have been there during the period.
// A file that is gone has no time of its own, but its going changed the folder that held it.
func mayHaveVanished(path string, during period) bool {
	for range maxLinks {
		var info unix.Stat_t
		for unix.Lstat(path, &info) != nil && path != filepath.Dir(path) {
			path = filepath.Dir(path)
		}
		if during.holds(info.Ctim.Nano()) {
			return true
		}

		// If what remains of the path is a link, the folder that changed is at its other end.
		if info.Mode&unix.S_IFMT != unix.S_IFLNK {
			return false
		}

		target, err := os.Readlink(path)
		if err != nil {
			return false
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.EvalSymlinks(filepath.Dir(path)) // it holds the link, so it exists
			target = filepath.Join(dir, target)
		}
		path = target
	}

	return false
}
