package daemon

import (
	"context"
	"sync"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
)

// A turn is a service's hold on its cache. A cache that is unusable cannot be locked, and one that is
// emptied loses its lock, so the lock is taken again whenever it is found to be missing.
type turn struct {
	cache cache.Cache
	// unlock is nil unless the lock is held, on file.
	unlock func()
	file   string
	// terms counts how often the lock has been taken.
	terms int
}

// take waits for the lock. If the cache is unusable it does without: the service reports that, and
// recovers with it.
func (t *turn) take(ctx context.Context, waiting func()) {
	unlock, err := t.cache.LockService(ctx, waiting)
	if err != nil {
		return
	}

	t.unlock = unlock
	t.file = t.cache.ServiceLockFile()
	t.terms++
}

// claim takes the lock if it is not held, and reports false if another service has it.
func (t *turn) claim(ctx context.Context) bool {
	if t.unlock != nil && t.file == t.cache.ServiceLockFile() {
		return true
	}
	t.release()

	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()

	isTaken := false
	t.take(ctx, func() {
		isTaken = true
		giveUp()
	})

	return !isTaken || t.unlock != nil
}

func (t *turn) release() {
	if t.unlock != nil {
		t.unlock()
		t.unlock = nil
	}
}

// awaitTurn waits until the cache has no other service, or ctx ends.
func (d Daemon) awaitTurn(ctx context.Context, turn *turn, controls agent.Controls) (waited bool) {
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

	turn.take(ctx, func() {
		message := "another agent is already running on " + turn.cache.Dir + "; waiting for it to stop"
		d.Planner.Log.Error(message)
		tellSystemd("STATUS=" + d.Planner.Logs.Clean(message))
		waited = true
	})

	return waited
}
