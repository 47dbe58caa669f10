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

// serviceLock is held for a service's life, applyLock from Compare to Finish, and stateLock for one
// write to .state. So a one-shot run can work beside the service, and polls go on during a command.
const (
	serviceLock = "service.lock"
	applyLock   = "apply.lock"
	stateLock   = "state.lock"
)

// commandCheck is how often a command that an earlier agent left running is looked for.
const commandCheck = 100 * time.Millisecond

var errNested = errors.New(
	"the refresh command cannot run the agent on the same cache: each would wait for the other")

func (c Cache) lock(ctx context.Context, name string, waiting func()) (unlock func(), err error) {
	if err := os.MkdirAll(c.StateDir(), dirMode); err != nil {
		return nil, c.unusable(err)
	}

	unlock, err = durable.Lock(ctx, c.state(name), waiting)
	if ctx.Err() != nil {
		return unlock, err // a cancelled wait is no fault of the cache
	}

	return unlock, c.unusable(err)
}

// LockService waits until no other service uses the cache.
func (c Cache) LockService(ctx context.Context, waiting func()) (unlock func(), err error) {
	return c.lock(ctx, serviceLock, waiting)
}

// ServiceLockFile identifies the file that LockService locks, or returns "" if there is none. A lock on
// a file that has been removed keeps nobody out.
func (c Cache) ServiceLockFile() string {
	info, err := os.Stat(c.state(serviceLock))
	if err != nil {
		return ""
	}

	return textfile.Identity(info)
}

// LockState waits until no other process is writing to .state.
func (c Cache) LockState(ctx context.Context) (unlock func(), err error) {
	return c.lock(ctx, stateLock, func() {})
}

// Lock waits until no other agent is applying a change, and no command that an earlier agent left
// behind is running. It then clears away what a crash or a stop left.
func (c Cache) Lock(ctx context.Context) (unlock func(), err error) {
	// awaitCommand reports a record that cannot be read.
	if running, _ := c.command(); running.IsAncestor() {
		return nil, errNested
	}

	unlock, err = c.lock(ctx, applyLock, func() {
		c.Log.Info("waiting for another agent that is running the command", "cachedir", c.Dir)
	})
	if err != nil {
		return nil, err
	}

	if err := c.cleanUp(ctx); err != nil {
		unlock()
		return nil, err
	}

	return unlock, nil
}

func (c Cache) cleanUp(ctx context.Context) error {
	if err := c.awaitCommand(ctx); err != nil {
		return err
	}
	c.removeObsoleteFiles()

	unlock, err := c.LockState(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	durable.Sweep(c.Dir)
	durable.Sweep(c.StateDir())

	return nil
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
		if !retry.Sleep(ctx, commandCheck) {
			return context.Cause(ctx)
		}
	}
	c.CommandEnded()

	return nil
}

// A commandRecord is the content of commandFile.
type commandRecord struct {
	Format int `json:"format"`
	process.ID
}

// CommandStarted records the command's process for the next agent. The caller holds the lock.
func (c Cache) CommandStarted(id process.ID) error {
	data, _ := json.Marshal(commandRecord{Format: format, ID: id}) // it is only numbers and text

	return c.unusable(durable.WriteVolatile(c.state(commandFile), data, fileMode))
}

// CommandEnded removes the record of CommandStarted. A record that stays is harmless: its process is gone.
func (c Cache) CommandEnded() { _ = os.Remove(c.state(commandFile)) }

// CommandRunning reports whether the command of some agent is running.
func (c Cache) CommandRunning() bool {
	running, _ := c.command() // a record that cannot be read names no process

	return running.Alive()
}

func (c Cache) command() (process.ID, error) {
	// Only a power cut damages the record, and that ends the command too.
	record, err := textfile.ReadJSON[commandRecord](c.state(commandFile), maxFile)
	if err != nil && !textfile.IsAbsent(err) && !errors.Is(err, textfile.ErrDamaged) {
		return process.ID{}, c.unusable(err)
	}

	return record.ID, nil
}
