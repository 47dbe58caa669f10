package deployment

import (
	"crypto/sha256"
	"fmt"
	"time"
)

// maxLeaders bounds the resources that are remembered, beyond those that are listed.
const maxLeaders = 1000

// Leaders remembers the newest config that has ever been seen for each resource. A list that has only
// an older one is either a rollback or stale, and only a new poll can tell which.
type Leaders map[string]Leader

// A Leader is the newest config of one resource. Its ID is "" if several tie.
type Leader struct {
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
}

// resourceKey is short, since names of nested stacks are not.
func resourceKey(d Deployment) string {
	sum := sha256.Sum256([]byte(d.resource))

	return fmt.Sprintf("%x", sum[:8])
}

// Observe takes in list, and reports whether that changed anything.
func (l Leaders) Observe(list []Deployment) (changed bool) {
	for _, d := range list {
		if !d.competes() {
			continue
		}

		key := resourceKey(d)
		leader, known := l[key]
		switch {
		case !known || d.Created.After(leader.Created):
			l[key] = Leader{ID: d.ID, Created: d.Created}
			changed = true
		case d.Created.Equal(leader.Created) && leader.ID != d.ID && leader.ID != "":
			l[key] = Leader{Created: d.Created}
			changed = true
		}
	}

	for len(l) > maxLeaders+len(list) {
		delete(l, l.oldest())
	}

	return changed
}

func (l Leaders) oldest() string {
	oldest := ""
	for key, leader := range l {
		if oldest == "" || leader.Created.Before(l[oldest].Created) {
			oldest = key
		}
	}

	return oldest
}

// Outdate reports whether another config that may be newer than d has been seen for its resource.
func (l Leaders) Outdate(d Deployment) bool {
	leader, known := l[resourceKey(d)]

	return d.competes() && known && leader.ID != d.ID && !leader.Created.Before(d.Created)
}
