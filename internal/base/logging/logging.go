// Package logging writes log lines where the settings say, as text that cannot forge a line, drive
// a terminal or show a known secret.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

const (
	// maxLine bounds what one message can put into a log.
	maxLine = 8 << 10
	// minSecret is the length of the shortest secret that is masked. A shorter one is likely to be an
	// ordinary word, and masking it would give it away.
	minSecret = 10
)

// Options says where and how to log.
type Options struct {
	Debug bool
	JSON  bool
	// DateFormat is in strftime's notation.
	DateFormat string
	// File is opened again when it has been moved, if Watch is set.
	File  string
	Watch bool
	// Facility is syslog's, such as "LOG_USER".
	Facility string
	Syslog   bool
	Journal  bool
	// Stderr keeps standard error in use beside another destination.
	Stderr bool
	// StderrIsJournal says that systemd reads standard error, and adds the time itself.
	StderrIsJournal bool
	// Quiet leaves out the warning about a destination that cannot be opened.
	Quiet bool
	// Secrets are masked, as a second line of defence.
	Secrets []string

	// Console is the device that gets notices, or "". ConsoleState is the file that says what it has had.
	Console      string
	ConsoleState string
}

// A Log is a destination for a slog.Logger that can be reconfigured while in use. A destination that
// stops taking lines holds up the program once, and briefly.
type Log struct {
	warned  warnedOnce
	limiter consoleLimiter

	mu   sync.Mutex
	opts Options
	// level, if not nil, overrides opts.Debug.
	level *slog.Level

	stderr *asyncWriter
	// others has one asyncWriter for each of the destinations that openSinks knows.
	others  [sinkKinds]*asyncWriter
	console *asyncWriter
}

// New returns a Log that writes to stderr until it is configured.
func New(stderr io.Writer) *Log {
	l := &Log{opts: Options{DateFormat: "%Y-%m-%d %H:%M:%S"}}

	l.stderr = &asyncWriter{sink: &streamSink{stream: stderr}, notice: l.notice, failed: func(entry) {}}
	l.console = &asyncWriter{notice: l.notice, failed: func(entry) {}}
	l.limiter.now = process.Now
	for i := range l.others {
		l.others[i] = &asyncWriter{notice: l.notice, failed: l.fallBack}
	}

	return l
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger {
	return slog.New(handler{log: l})
}

// Configure applies opts. A destination that cannot be opened is reported, and standard error is
// used in its place: a guest should not go without its agent for want of a log.
func (l *Log) Configure(opts Options) {
	sinks, errs := openSinks(opts)
	if len(errs) > 0 {
		opts.Stderr = true
	}

	opts.Secrets = slices.Clone(opts.Secrets)
	opts.Secrets = slices.DeleteFunc(opts.Secrets, func(secret string) bool { return len(secret) < minSecret })

	l.replace(opts, sinks)
	if opts.Quiet {
		return
	}

	for _, err := range errs {
		WarnOnce(l.Logger(), "logging to standard error instead: "+err.Error())
	}
}

func (l *Log) replace(opts Options, sinks [sinkKinds]sink) {
	// What was logged before goes where it was meant to.
	for _, other := range l.others {
		other.await()
	}

	l.mu.Lock()
	defer l.mu.Unlock()

	l.opts = opts
	for i, other := range l.others {
		other.replace(sinks[i])
	}
}

// Close gives stalled destinations a last chance, and closes them. Later lines go to standard error.
func (l *Log) Close() {
	l.console.flush()
	for _, other := range l.others {
		other.flush()
	}
	l.stderr.flush()

	l.mu.Lock()
	dateFormat := l.opts.DateFormat
	l.mu.Unlock()

	l.Configure(Options{DateFormat: dateFormat})
}

// Stderr returns standard error, for lines that are not log lines. They keep their place among those,
// and cannot block the program either.
func (l *Log) Stderr() io.Writer { return plainLines{asyncWriter: l.stderr} }

type plainLines struct {
	asyncWriter *asyncWriter
}

func (p plainLines) Write(text []byte) (int, error) {
	p.asyncWriter.add(entry{onStderr: string(text)})
	p.asyncWriter.await()

	return len(text), nil
}

// Clean returns text as it may be shown.
func (l *Log) Clean(text string) string {
	l.mu.Lock()
	defer l.mu.Unlock()

	return l.clean(text)
}

func (l *Log) clean(text string) string {
	// Masking comes first, since a secret that was cut or escaped would no longer be recognised.
	text = redact.Text(text, l.opts.Secrets...)
	text = redact.Shorten(text, maxLine)

	return redact.Printable(text)
}

// SetLevel drops the lines below level from now on, whatever the options say.
func (l *Log) SetLevel(level slog.Level) {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.level = &level
}

func (l *Log) enabled(level slog.Level) bool {
	l.mu.Lock()
	defer l.mu.Unlock()

	if l.level != nil {
		return level >= *l.level
	}

	return level >= slog.LevelInfo || l.opts.Debug
}

func (l *Log) write(record slog.Record, attrs []slog.Attr) {
	for _, used := range l.send(record, attrs) {
		used.await()
	}
}

// send gives the record to each asyncWriter that should have it, and returns those.
func (l *Log) send(record slog.Record, attrs []slog.Attr) []*asyncWriter {
	l.mu.Lock()
	defer l.mu.Unlock()

	e := l.format(record, attrs)

	var writers []*asyncWriter
	for _, other := range l.others {
		if other.isOpen() {
			writers = append(writers, other)
		}
	}
	if l.opts.Stderr || len(writers) == 0 {
		writers = append(writers, l.stderr)
		e.hasStderr = true
	}

	for _, each := range writers {
		each.add(e)
	}

	return writers
}

// fallBack sends to standard error what another destination has refused.
func (l *Log) fallBack(e entry) {
	if !e.hasStderr {
		l.stderr.add(e)
		l.stderr.await()
	}
}

func (l *Log) notice(dropped int) entry {
	l.mu.Lock()
	defer l.mu.Unlock()

	message := fmt.Sprintf("this log was not being read; lines dropped: %d", dropped)

	return l.format(slog.NewRecord(time.Now(), slog.LevelWarn, message, 0), nil)
}
