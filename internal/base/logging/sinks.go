package logging

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"log/syslog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/coreos/go-systemd/v22/journal"
)

const programName = "os-collect-config"

// An entry is one thing to log, ready to be written.
type entry struct {
	level slog.Level
	// line is the whole of it, and message is for a destination that adds the time and level itself.
	line    string
	message string

	// onStderr is its form on standard error, and hasStderr says that it has been sent there.
	onStderr  string
	hasStderr bool
}

func (e entry) size() int { return len(e.line) + len(e.message) + len(e.onStderr) }

// priority returns syslog's number for the entry's level.
func (e entry) priority() journal.Priority {
	switch {
	case e.level >= slog.LevelError:
		return journal.PriErr
	case e.level >= slog.LevelWarn:
		return journal.PriWarning
	case e.level >= slog.LevelInfo:
		return journal.PriInfo
	}

	return journal.PriDebug
}

// A sink is a destination. Its writes may block.
type sink interface {
	write(entry) error
	io.Closer
}

// The destinations besides standard error.
const (
	toFile = iota
	toSyslog
	toJournal
	sinkKinds
)

// openSinks opens each destination that opts names, and returns an error for each that it cannot.
func openSinks(opts Options) (sinks [sinkKinds]sink, errs []error) {
	var failures [sinkKinds]error
	if opts.File != "" {
		sinks[toFile], failures[toFile] = openFile(opts.File, opts.Watch)
	}
	if opts.Syslog {
		sinks[toSyslog], failures[toSyslog] = openSyslog(opts.Facility)
	}
	if opts.Journal {
		sinks[toJournal], failures[toJournal] = openJournal()
	}

	return sinks, slices.DeleteFunc(failures[:], func(err error) bool { return err == nil })
}

// A streamSink is standard error.
type streamSink struct {
	stream io.Writer
}

func (s *streamSink) write(e entry) error {
	// If this pipe is closed, the runtime ends the process with SIGPIPE, and systemd restarts it.
	_, err := io.WriteString(s.stream, e.onStderr)

	return err
}

func (*streamSink) Close() error { return nil }

type fileSink struct {
	// file is replaced by write, which Close may interrupt.
	file  atomic.Pointer[os.File]
	path  string
	watch bool
}

func openFile(path string, watch bool) (sink, error) {
	file := &fileSink{path: path, watch: watch}
	if err := file.reopen(); err != nil {
		return nil, err
	}

	return file, nil
}

func (f *fileSink) reopen() error {
	// Without O_NONBLOCK, a pipe that has no reader would hang the agent.
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
	if err != nil {
		return fmt.Errorf("log_file: %w", err)
	}

	if old := f.file.Swap(file); old != nil {
		old.Close()
	}

	return nil
}

func (f *fileSink) write(e entry) error {
	if f.watch && f.wasMoved() {
		if err := f.reopen(); err != nil {
			return err
		}
	}

	_, err := f.file.Load().WriteString(e.line + "\n")

	return err
}

func (f *fileSink) Close() error { return f.file.Load().Close() }

func (f *fileSink) wasMoved() bool {
	// To SameFile, a file that cannot be examined is a different one.
	named, _ := os.Stat(f.path)
	open, _ := f.file.Load().Stat()

	return !os.SameFile(named, open)
}

type syslogSink struct {
	*syslog.Writer
}

// facilities are in the order of syslog's numbers.
const facilities = `kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp audit alert clock
	local0 local1 local2 local3 local4 local5 local6 local7`

func openSyslog(facility string) (sink, error) {
	name := strings.TrimPrefix(strings.ToLower(facility), "log_")
	number := slices.Index(strings.Fields(facilities), name)
	if number < 0 {
		return nil, fmt.Errorf("syslog_log_facility: %q is not a facility such as LOG_USER or LOG_LOCAL0", facility)
	}

	// The low three bits are for the level.
	writer, err := syslog.New(syslog.Priority(number<<3), programName)
	if err != nil {
		return nil, fmt.Errorf("use_syslog: %w", err)
	}

	return &syslogSink{Writer: writer}, nil
}

func (s *syslogSink) write(e entry) error {
	switch e.priority() {
	case journal.PriErr:
		return s.Err(e.message)
	case journal.PriWarning:
		return s.Warning(e.message)
	case journal.PriInfo:
		return s.Info(e.message)
	}

	return s.Debug(e.message)
}

type journalSink struct{}

func openJournal() (sink, error) {
	if !journal.Enabled() {
		return nil, errors.New("use_journal: the journal is not running")
	}

	return journalSink{}, nil
}

func (journalSink) write(e entry) error {
	return journal.Send(e.message, e.priority(), map[string]string{"SYSLOG_IDENTIFIER": programName})
}

func (journalSink) Close() error { return nil }
