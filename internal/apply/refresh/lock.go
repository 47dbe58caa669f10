package refresh

import (
	"bytes"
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

// maxProgress is above the size of a Progress.
const maxProgress = 16 << 10

// ErrLocked says that another refresh, or the Python program, is at work.
var ErrLocked = errors.New("another refresh is running")

// A Lock keeps other refreshes out. Its file says what the holder is doing. Children do not inherit it.
type Lock struct {
	file     *os.File
	progress Progress
}

// Progress is what a Lock's file holds.
type Progress struct {
	Process process.ID `json:"process"`
	// Step is the name of the running step, or "", and Since is when the step began.
	Step  string         `json:"step"`
	Since process.Moment `json:"since"`
	// Failure says why the phases last failed. It is "" once they have succeeded.
	Failure string `json:"failure,omitempty"`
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

	lock := &Lock{file: file, progress: ReadProgress(path)}
	lock.progress.Process = process.Self()
	lock.Note("")

	return lock, nil
}

func lockProblem(path string, err error) error {
	if !errors.Is(err, syscall.EWOULDBLOCK) {
		return problem.New(problem.RefreshLocked, "cannot lock %s: %w", path, err).
			WithFix("name a file on a local disk with --lockfile")
	}

	holder := ""
	if progress := ReadProgress(path); progress.Process.Alive() {
		holder = fmt.Sprintf(" as process %d", progress.Process.PID)
	}

	return problem.New(problem.RefreshLocked, "%w%s, and holds %s", ErrLocked, holder, path).
		WithFix("wait for it to end; the agent tries again by itself")
}

// Note records that the named step has begun, or with "" that no step is running.
func (l *Lock) Note(stepName string) {
	l.progress.Step = stepName
	l.progress.Since = process.Now()
	l.write()
}

// NoteEnd records how the phases ended. failure is nil after a success.
func (l *Lock) NoteEnd(failure error) {
	l.progress.Failure = ""
	if failure != nil {
		l.progress.Failure = fmt.Sprintf("%.1000s", failure)
	}

	l.Note("")
}

// write gives up on a failure, since the progress is only for doctor.
func (l *Lock) write() {
	data, _ := json.Marshal(l.progress) // it is only numbers and text
	data = append(data, '\n')

	_, _ = l.file.WriteAt(data, 0)
	_ = l.file.Truncate(int64(len(data)))
}

// Release unlocks the file. Unless it records a failure, the file is left empty, as os-refresh-config leaves it.
func (l *Lock) Release() {
	if l.progress.Failure == "" {
		_ = l.file.Truncate(0)
	}

	// Closing alone would leave the lock with a child that is between fork and exec.
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	l.file.Close()
}

// ReadProgress returns what the last holder of the lock on path wrote there, which may be nothing.
func ReadProgress(path string) Progress {
	data, err := textfile.Read(path, maxProgress)
	if err != nil {
		return Progress{}
	}

	// What follows the first line is the end of a longer one, which is about to be cut off.
	line, _, _ := bytes.Cut(data, []byte("\n"))

	var progress Progress
	if json.Unmarshal(line, &progress) != nil {
		return Progress{}
	}

	return progress
}
