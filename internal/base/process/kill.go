package process

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// killPatience bounds the wait for a process that is stuck in the kernel.
const killPatience = 5 * time.Second

// KillDescendants kills all that descend from this process, and waits until they are dead. It spares a
// child that leads a session, which is one that was meant to outlive us. It needs /proc.
func KillDescendants() {
	var doomed []ID

	// Each is stopped first, so that it cannot start another that is then lost with its parent.
	for found := descendants(doomed); len(found) > 0; found = descendants(doomed) {
		for _, id := range found {
			_ = syscall.Kill(id.PID, syscall.SIGSTOP) // it fails only if the process has ended
		}
		doomed = append(doomed, found...)
	}

	for _, id := range doomed {
		_ = syscall.Kill(id.PID, syscall.SIGKILL)
	}

	limit := time.Now().Add(killPatience)
	for slices.ContainsFunc(doomed, ID.Alive) && time.Now().Before(limit) {
		time.Sleep(5 * time.Millisecond)
	}
}

// descendants returns the children of this process and of known, apart from known themselves.
func descendants(known []ID) []ID {
	isKnown := map[int]bool{}
	for _, id := range known {
		isKnown[id.PID] = true
	}

	var found []ID
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || isKnown[pid] {
			continue
		}

		now := stat(pid)
		if isKnown[now.parent] || now.parent == os.Getpid() && now.session != pid {
			found = append(found, ID{PID: pid, Start: now.start})
		}
	}

	return found
}
