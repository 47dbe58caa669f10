package diagnose

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// enoughSpace is the least free space with which a disk is not full.
const enoughSpace = 1 << 20

// examineCache reports whether the agent could write in dir.
func examineCache(dir string) Findings {
	var findings Findings
	if err := checkWritable(dir); err != nil {
		findings.Add("agent", Error, problem.New(problem.CacheUnusable, "cannot write in %s: %w", dir, err).
			WithFix("run this as root, free some space, or set cachedir"))
	} else {
		findings.pass("agent", "cache", dir+" is writable")
	}

	return findings
}

// checkWritable says why files could not be written in dir, which need not exist yet. It writes nothing.
func checkWritable(dir string) error {
	err := unix.Access(dir+"/", unix.W_OK|unix.X_OK)
	if parent := filepath.Dir(dir); errors.Is(err, unix.ENOENT) && parent != dir {
		return checkWritable(parent)
	}
	if err != nil {
		return err
	}

	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return err
	}

	lacksSpace := disk.Blocks > 0 && disk.Bfree*uint64(disk.Bsize) < enoughSpace
	lacksInodes := disk.Files > 0 && disk.Ffree == 0
	if lacksSpace || lacksInodes {
		return unix.ENOSPC
	}

	return nil
}
