package refresh

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// LockName is the name of os-refresh-config's lock in /var/run.
const LockName = "os-refresh-config.lock"

// ErrLocked says that another refresh, or the Python program, is at work.
var ErrLocked = errors.New("another refresh is running")

// A Lock keeps other refreshes out. Its file says what the holder is doing. Children do not inherit it.
type Lock struct {
	file   *os.File
	holder process.ID
}

// Progress is what a Lock's file holds.
type Progress struct {
	Process process.ID `json:"process"`
	// Step is the place of the script that is running, or "", and Since is when it began.
	Step  string         `json:"step"`
	Since process.Moment `json:"since"`
}

// TryLock takes the lock on path, or fails at once.
func TryLock(path string) (*Lock, error) {
	_ = os.MkdirAll(filepath.Dir(path), 0o755) // a minimal root has no /var/run; the next step reports a failure

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, problem.New(problem.RefreshLocked, "cannot take the lock: %w", err).
			WithFix("run this as root, or name another file with --lockfile")
	}

	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()

		return nil, lockProblem(path, err)
	}

	lock := &Lock{file: file, holder: process.Of(os.Getpid())}
	lock.Note("")

	return lock, nil
}

func lockProblem(path string, err error) error {
	if !errors.Is(err, syscall.EWOULDBLOCK) {
		return problem.New(problem.RefreshLocked, "cannot lock %s: %w", path, err).
			WithFix("name a file on a local disk with --lockfile")
	}

	holder := ""
	if progress, ok := ReadProgress(path); ok {
		holder = fmt.Sprintf(" as process %d", progress.Process.PID)
	}

	return problem.New(problem.RefreshLocked, "%w%s, and holds %s", ErrLocked, holder, path).
		WithFix("wait for it to end; the agent tries again by itself")
}

// Note records that the script at place has begun, or with "" that none is running. It is only for doctor.
func (l *Lock) Note(place string) {
	data, _ := json.Marshal(Progress{Process: l.holder, Step: place, Since: process.Now()}) // only numbers and text

	_ = l.file.Truncate(0)
	_, _ = l.file.WriteAt(append(data, '\n'), 0)
}

// Release empties the file, as os-refresh-config does, and lets the next refresh in.
func (l *Lock) Release() {
	_ = l.file.Truncate(0)

	// Closing alone would leave the lock with a child that is between fork and exec.
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	l.file.Close()
}

// ReadProgress returns what the holder of the lock on path is doing, if that is a living refresh.
func ReadProgress(path string) (progress Progress, isRunning bool) {
	data, err := textfile.Read(path, 4<<10)
	if err != nil || json.Unmarshal(data, &progress) != nil {
		return Progress{}, false
	}

	return progress, progress.Process.Alive()
}
