package cache

import (
	"context"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/durable"
	"github.com/oscollectconfig/os-collect-config/internal/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/process"
	"github.com/oscollectconfig/os-collect-config/internal/retry"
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

// Lock waits until no other agent is applying a change, and no command that an earlier agent left
// behind is running. It then clears away what a crash left.
func (c Cache) Lock(ctx context.Context) (unlock func(), err error) {
	// A command leads its own process group, so this is the command calling the agent.
	if running, _ := c.command(); running.Alive() && running.PID == syscall.Getpgrp() {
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
	return c.CommandEnded()
}

func (c Cache) sweep(ctx context.Context) error {
	unlock, err := c.lock(ctx, stateLock, func() {})
	if err != nil {
		return err
	}
	defer unlock()
	durable.Sweep(c.Dir)
	durable.Sweep(c.StateDir())
	return nil
}

// CommandStarted records the command's process for the next agent. The caller holds the lock.
func (c Cache) CommandStarted(id process.ID) error {
	return c.writeState(commandFile, member("pid", jsondoc.NewInt(id.PID)),
		member("start", jsondoc.NewString(id.Start)), member("boot", jsondoc.NewString(id.Boot)))
}

// CommandEnded removes what CommandStarted recorded.
func (c Cache) CommandEnded() error { return c.unusable(durable.Remove(c.state(commandFile))) }

func (c Cache) command() (process.ID, error) {
	state, err := c.readState(commandFile)
	pid, _ := strconv.Atoi(state.Get("pid").Text())
	return process.ID{PID: pid, Start: state.Get("start").Text(), Boot: state.Get("boot").Text()}, err
}
