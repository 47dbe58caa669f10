package process

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	// killTimeout bounds the wait for a process that is stuck in the kernel.
	killTimeout = 5 * time.Second
	// maxPollInterval is the longest time between two looks at the processes that are to end.
	maxPollInterval = 250 * time.Millisecond
)

// A Tree is a process, its descendants, and the process group that it leads if it leads one.
type Tree struct {
	Root ID
	// Pipes were made for Root's output alone. A process that prints to one is of the tree, although its parent
	// has ended.
	Pipes []*os.File
}

// Terminate is Tree.Terminate for a process that need not be our child.
func (id ID) Terminate(ctx context.Context, grace time.Duration) error {
	return Tree{Root: id}.Terminate(ctx, grace)
}

// Terminate sends SIGTERM to the tree, and SIGKILL to what remains of it after grace. It returns nil once the
// processes are gone, or the cause of ctx's end if that comes first.
func (t Tree) Terminate(ctx context.Context, grace time.Duration) error {
	if t.Root.PID <= 1 || t.Root.Rebooted() || t.Root.isReused(stat(t.Root.PID)) {
		return nil
	}

	members := &processSet{starts: map[int]string{t.Root.PID: t.Root.Start}, selects: t.selects}
	members.signal(syscall.SIGTERM)
	if members.awaitEnd(ctx, grace) {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	members.signal(syscall.SIGKILL)
	members.awaitEnd(ctx, killTimeout)

	return nil
}

// selects reports whether a process is of the tree, whoever its parent is.
func (t Tree) selects(pid int, now status) bool {
	printsTo := func(pipe *os.File) bool {
		ours := openFile(os.Getpid(), pipe.Fd())

		return ours != "" && (openFile(pid, 1) == ours || openFile(pid, 2) == ours)
	}

	return now.group == t.Root.PID || slices.ContainsFunc(t.Pipes, printsTo)
}

// openFile returns the kernel's name for a file that a process has open, such as "pipe:[4711]", or "".
func openFile(pid int, fd uintptr) string {
	name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd))

	return name
}

// KillDescendants kills all that descend from this process, and waits until they are dead. It spares a
// child that leads a session, which is one that was meant to outlive us. It needs /proc.
func KillDescendants() {
	isChild := func(pid int, now status) bool { return now.parent == os.Getpid() && now.session != pid }

	members := &processSet{starts: map[int]string{}, selects: isChild}
	members.signal(syscall.SIGKILL)
	members.awaitEnd(context.Background(), killTimeout)
}

// A processSet holds the live processes that selects accepts, and their descendants, but never this process.
type processSet struct {
	// starts has the start time of each member, by its number.
	starts  map[int]string
	selects func(pid int, now status) bool
}

// grow adds the processes that have become members, and returns their numbers.
func (s *processSet) grow() []int {
	maps.DeleteFunc(s.starts, func(pid int, start string) bool {
		return pid == os.Getpid() || !ID{PID: pid, Start: start}.Alive()
	})

	var added []int
	entries, _ := os.ReadDir("/proc") // without /proc, only the first members are known
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if _, known := s.starts[pid]; err != nil || known || pid == os.Getpid() {
			continue
		}

		now := stat(pid)
		_, isChild := s.starts[now.parent]
		if now.start != "" && now.state != "Z" && (isChild || s.selects(pid, now)) {
			s.starts[pid] = now.start
			added = append(added, pid)
		}
	}

	return added
}

// signal sends signal to every member. Each is stopped first, so that it cannot start a child that is then lost.
func (s *processSet) signal(signal syscall.Signal) {
	s.grow()

	// Kill fails only for a process that has ended, or that is not ours to end.
	var stopped []int
	for found := slices.Sorted(maps.Keys(s.starts)); len(found) > 0; found = s.grow() {
		for _, pid := range found {
			_ = syscall.Kill(pid, syscall.SIGSTOP)
		}
		stopped = append(stopped, found...)
	}

	// Children go on first, since a parent such as sudo stops itself when it sees its child stopped.
	for _, pid := range slices.Backward(stopped) {
		_ = syscall.Kill(pid, signal)
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}

// awaitEnd reports whether every member has ended within limit, and before ctx.
func (s *processSet) awaitEnd(ctx context.Context, limit time.Duration) bool {
	expired := time.After(limit)

	for interval := time.Millisecond; ; interval = min(2*interval, maxPollInterval) {
		s.grow()
		if len(s.starts) == 0 {
			return true
		}

		select {
		case <-time.After(interval):
		case <-expired:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
