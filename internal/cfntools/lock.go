package cfntools

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
)

// maxInitWait is how long a cfn-init waits for another to end.
const maxInitWait = time.Hour

// lockInit waits until no other cfn-init is running, unless the other cfn-init is this one's caller. The lock file
// names the process that holds the lock.
func (t *Tools) lockInit(ctx context.Context) (unlock func(), err error) {
	path := filepath.Join(t.stateDir(), "cfn-init.lock")
	if holder := holderOf(path); t.isCalledBy(holder) {
		return func() {}, nil
	}

	tooLong := problem.New(problem.CFNInitRunning, "another cfn-init has been at work for over %s", maxInitWait).
		WithFix("see what it is doing with `os-collect-config doctor`")
	ctx, cancel := context.WithTimeoutCause(ctx, maxInitWait, tooLong)
	defer cancel()

	_ = os.MkdirAll(t.stateDir(), 0o700) // Lock says what is wrong
	release, err := durable.Lock(ctx, path, func() {
		t.Log.Info("wait for another cfn-init to end", "pid", holderOf(path).PID)
	})
	if err != nil && ctx.Err() != nil {
		return nil, err
	}

	self := process.Self()
	if err == nil {
		err = recordHolder(path, self, release)
	}
	if err != nil {
		t.Log.Warn("this run cannot keep another cfn-init from running beside it: " + err.Error())

		return func() {}, nil
	}
	t.Env = t.Env.With(cfninit.CallerVariable, callerValue(self))

	return func() {
		_ = os.Truncate(path, 0) // a holder that has exited counts for nothing
		release()
	}, nil
}

// recordHolder writes holder to the lock file. On failure it releases the lock, since a nested cfn-init could not
// recognise its caller and would wait.
func recordHolder(path string, holder process.ID, release func()) error {
	text, _ := json.Marshal(holder) // it has only a number and strings
	err := os.WriteFile(path, text, 0o600)
	if err != nil {
		release()
	}

	return err
}

func holderOf(path string) process.ID {
	var holder process.ID
	text, _ := os.ReadFile(path)
	_ = json.Unmarshal(text, &holder) // the file is empty while nobody holds it

	return holder
}

func callerValue(caller process.ID) string { return fmt.Sprintf("%d:%s", caller.PID, caller.Start) }

// isCalledBy reports whether holder is waiting for this process. A command may drop the variable, as sudo does,
// or leave the tree of processes, as setsid does.
func (t *Tools) isCalledBy(holder process.ID) bool {
	if !holder.Alive() {
		return false
	}

	return t.Env.Get(cfninit.CallerVariable) == callerValue(holder) || holder.IsAncestor() ||
		isStartingUnit(holder, cfninit.OwnUnit())
}

// isStartingUnit reports whether holder, or a command of holder's, is running systemctl on unit.
func isStartingUnit(holder process.ID, unit string) bool {
	if unit == "" {
		return false
	}

	dirs, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well-formed

	return slices.ContainsFunc(dirs, func(dir string) bool {
		args := readList(dir + "/cmdline")
		namesUnit := slices.Contains(args, unit) || slices.Contains(args, strings.TrimSuffix(unit, ".service"))

		return namesUnit && filepath.Base(args[0]) == "systemctl" &&
			process.Env(readList(dir+"/environ")).Get(cfninit.CallerVariable) == callerValue(holder)
	})
}

// readList reads one of a process's lists in /proc.
func readList(path string) []string {
	data, _ := os.ReadFile(path) // the process may have ended

	return strings.Split(string(data), "\x00")
}
