package daemon

import (
	"context"
	"sync"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
)

// A serviceLock keeps other services off a cache. An unusable cache cannot be locked, and an emptied one loses its
// lock file, so the lock is taken again whenever it is found to be missing.
type serviceLock struct {
	cache cache.Cache
	// unlock is nil unless the lock is held, on file.
	unlock func()
	file   string
	// generation counts how often the lock has been taken.
	generation int
}

// take waits for the lock. If the cache is unusable, the service runs without the lock and reports the fault.
func (l *serviceLock) take(ctx context.Context, waiting func()) {
	unlock, err := l.cache.LockService(ctx, waiting)
	if err != nil {
		return
	}

	l.unlock = unlock
	l.file = l.cache.ServiceLockFile()
	l.generation++
}

// ensure takes the lock if it is not held, and reports false if another service has it.
func (l *serviceLock) ensure(ctx context.Context) bool {
	if l.unlock != nil && l.file == l.cache.ServiceLockFile() {
		return true
	}
	l.release()

	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()

	isTaken := false
	l.take(ctx, func() {
		isTaken = true
		giveUp()
	})

	return !isTaken || l.unlock != nil
}

func (l *serviceLock) release() {
	if l.unlock != nil {
		l.unlock()
		l.unlock = nil
	}
}

// awaitLock waits until the cache has no other service, or ctx ends.
func (d Daemon) awaitLock(ctx context.Context, lock *serviceLock, controls agent.Controls) (waited bool) {
	waiting, stop := context.WithCancel(ctx)
	var heartbeats sync.WaitGroup
	defer heartbeats.Wait()
	defer stop()

	heartbeats.Go(func() {
		for waiting.Err() == nil {
			select {
			case <-waiting.Done():
			case <-controls.Heartbeat:
				controls.Alive()
			}
		}
	})

	lock.take(ctx, func() {
		message := "another agent is already running on " + lock.cache.Dir + "; waiting for it to stop"
		d.Planner.Log.Error(message)
		notifySystemd("STATUS=" + d.Planner.Logs.Clean(message))
		waited = true
	})

	return waited
}
