package cache

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	// serviceLock is held for a service's life, applyLock from Begin to Commit, and stateLock for one
	// write to .state. So a one-shot run can work beside the service, and polls go on during a command.
	serviceLock = "service.lock"
	applyLock   = "apply.lock"
	stateLock   = "state.lock"
)

func (c Cache) lock(ctx context.Context, name string, waiting func()) (unlock func(), err error) {
	if err := os.MkdirAll(c.StateDir(), dirMode); err != nil {
		return nil, c.unusable(err)
	}
	if unlock, err = durable.Lock(ctx, c.state(name), waiting); err != nil && ctx.Err() == nil {
		err = c.unusable(err)
	}
	return unlock, err
}

// LockService waits until no other service uses the cache.
func (c Cache) LockService(ctx context.Context, waiting func()) (unlock func(), err error) {
	return c.lock(ctx, serviceLock, waiting)
}

// LockState waits until no other process is writing to .state.
func (c Cache) LockState(ctx context.Context) (unlock func(), err error) {
	return c.lock(ctx, stateLock, func() {})
}

// Lock waits until no other agent is applying a change, and no command that an earlier agent left
// behind is running. It then clears away what a crash left.
func (c Cache) Lock(ctx context.Context) (unlock func(), err error) {
	if running, _ := c.command(); running.IsAncestor() {
		return nil, errors.New("the refresh command cannot run the agent on the same cache: each would wait for the other")
	}
	unlock, err = c.lock(ctx, applyLock, func() { c.Log.Info("waiting for another agent that is running the command", "cachedir", c.Dir) })
	if err != nil {
		return nil, err
	}
	if err = c.awaitCommand(ctx); err == nil {
		err = c.sweep(ctx)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// awaitCommand watches the command's own process, not a lock that it inherits, so that a daemon
// that it leaves behind holds nothing.
func (c Cache) awaitCommand(ctx context.Context) error {
	running, err := c.command()
	if err != nil || running.PID == 0 {
		return err
	}
	if running.Alive() {
		c.Log.Info("waiting for the command that an earlier agent left running", "pid", running.PID)
	}
	for running.Alive() {
		if !retry.Sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	c.CommandEnded()
	return nil
}

func (c Cache) sweep(ctx context.Context) error {
	unlock, err := c.lock(ctx, stateLock, func() {})
	if err != nil {
		return err
	}
	defer unlock()
	c.RemoveHandover()
	durable.Sweep(c.Dir)
	durable.Sweep(c.StateDir())
	return nil
}

// CommandRunning reports whether the command of some agent is running.
func (c Cache) CommandRunning() bool {
	running, _ := c.command() // a record that cannot be read names no process
	return running.Alive()
}

// CommandStarted records the command's process for the next agent. The caller holds the lock.
func (c Cache) CommandStarted(id process.ID) error {
	data, err := json.Marshal(commandRecord{format, id})
	if err == nil {
		err = durable.WriteVolatile(c.state(commandFile), data, fileMode)
	}
	return c.unusable(err)
}

// CommandEnded removes what CommandStarted recorded. One that stays only names a process that is gone.
func (c Cache) CommandEnded() { _ = os.Remove(c.state(commandFile)) }

type commandRecord struct {
	Format int `json:"format"`
	process.ID
}

func (c Cache) command() (process.ID, error) {
	data, err := os.ReadFile(c.state(commandFile))
	if err != nil && !textfile.IsAbsent(err) {
		return process.ID{}, c.unusable(err)
	}
	var record commandRecord
	_ = json.Unmarshal(data, &record) // only a power cut damages it, and that ends the command too
	return record.ID, nil
}
