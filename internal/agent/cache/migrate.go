package cache

import "os"

// removeObsoleteFiles removes what released versions kept for their command. The first holds the sources' secrets.
func (c Cache) removeObsoleteFiles() {
	for _, name := range []string{"handover.json", "recall.json", "phases-done", "signalled"} {
		_ = os.Remove(c.state(name)) // the next run tries again
	}
}
