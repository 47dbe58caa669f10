package durable

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// lockInterval is how often a taken lock is tried again. A blocking flock could not be cancelled.
const lockInterval = 50 * time.Millisecond

// Lock takes the exclusive lock on path, creating the file, and returns what releases it. If
// another process has it, Lock calls waiting once and waits. Children do not inherit the lock.
func Lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}

	if err := acquire(ctx, file, waiting); err != nil {
		file.Close()

		return nil, err
	}

	return func() { release(file) }, nil
}

func acquire(ctx context.Context, file *os.File, waiting func()) error {
	for attempt := 0; ; attempt++ {
		err := tryLock(file)
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("lock %s: %w", file.Name(), err)
		}

		if attempt == 0 {
			waiting()
		}

		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(lockInterval):
		}
	}
}

func tryLock(file *os.File) error {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

func release(file *os.File) {
	// Closing alone would leave the lock with a child that is between fork and exec.
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	file.Close()
}
