// Package stamp notices cheaply that files have changed, so that a poll at rest reads none.
package stamp

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// granularity is the coarsest step of file times that a guest's file system is likely to have.
const granularity = time.Second

// A Stamp remembers the state of some paths. The zero Stamp is never current.
type Stamp struct {
	paths  []string
	states []state
	valid  bool
}

type state struct {
	inode, device uint64
	size          int64
	changed       int64
	absent        bool
}

// Take records paths, which the caller began to read at the given time. A path that changed
// around then may have changed after it was read, so such a Stamp is not current either.
func Take(began time.Time, paths []string) Stamp {
	s := Stamp{paths: slices.Clone(paths), valid: true}
	from, to := began.Add(-granularity).UnixNano(), time.Now().Add(granularity).UnixNano()
	for _, path := range paths {
		now, ok := look(path)
		if !ok || now.changed >= from && now.changed <= to {
			return Stamp{}
		}
		s.states = append(s.states, now)
	}
	return s
}

// Current reports whether every path is as it was.
func (s Stamp) Current() bool {
	for i, path := range s.paths {
		if now, ok := look(path); !ok || now != s.states[i] {
			return false
		}
	}
	return s.valid
}

func look(path string) (state, bool) {
	var st unix.Stat_t
	switch err := unix.Stat(path, &st); err {
	case nil:
		return state{inode: st.Ino, device: st.Dev, size: st.Size, changed: st.Ctim.Nano()}, true
	case unix.ENOENT, unix.ENOTDIR, unix.EACCES, unix.ELOOP:
		return state{absent: true}, true
	}
	return state{}, false
}
