// Package logging writes log lines where the settings say, as text that cannot forge a line, drive
// a terminal or show a known secret.
package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// maxLine bounds what one message can put into a log.
const maxLine = 8 << 10

// Options says where and how to log.
type Options struct {
	Debug, JSON bool
	// DateFormat is in strftime's notation.
	DateFormat string
	// File is opened again when it has been moved, if Watch is set.
	File  string
	Watch bool
	// Facility is syslog's, such as "LOG_USER".
	Syslog, Journal bool
	Facility        string
	// Stderr keeps standard error in use beside another destination.
	Stderr bool
	// StderrIsJournal says that systemd reads standard error, and adds the time itself.
	StderrIsJournal bool
	// Secrets are masked, as a second line of defence.
	Secrets []string
}

// A Log is a destination for a slog.Logger that can be reconfigured while in use.
type Log struct {
	mu     sync.Mutex
	opts   Options
	stderr io.Writer
	sinks  []sink
}

// New returns a Log that writes to stderr until it is configured.
func New(stderr io.Writer) *Log {
	return &Log{stderr: stderr, opts: Options{DateFormat: "%Y-%m-%d %H:%M:%S"}}
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(handler{log: l}) }

// Configure applies opts. A destination that cannot be opened is reported, and standard error is
// used in its place: a guest should not go without its agent for want of a log.
func (l *Log) Configure(opts Options) {
	sinks, errs := open(opts)
	l.mu.Lock()
	for _, s := range l.sinks {
		s.Close()
	}
	// A short secret is likely to be an ordinary word, and masking it would give it away.
	opts.Secrets = slices.DeleteFunc(slices.Clone(opts.Secrets), func(s string) bool { return len(s) < 10 })
	opts.Stderr = opts.Stderr || len(errs) > 0
	l.opts, l.sinks = opts, sinks
	l.mu.Unlock()
	for _, err := range errs {
		l.Logger().Warn("logging to standard error instead: " + err.Error())
	}
}

// Close closes the destinations. Later lines go to standard error.
func (l *Log) Close() { l.Configure(Options{DateFormat: l.opts.DateFormat}) }

// Clean returns text as it may be shown.
func (l *Log) Clean(text string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.clean(text)
}

func (l *Log) clean(text string) string {
	return redact.Printable(redact.Shorten(redact.Text(text, l.opts.Secrets...), maxLine))
}

func (l *Log) write(r slog.Record, attrs []slog.Attr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	level := strings.Replace(r.Level.String(), "WARN", "WARNING", 1)
	when, message := strftime(l.opts.DateFormat, r.Time), l.clean(r.Message)
	var line string
	if l.opts.JSON {
		// The names are those of oslo.log's JSON lines.
		members := []jsondoc.Member{field("asctime", when), field("levelname", level), field("name", "os-collect-config"), field("message", message)}
		for _, a := range attrs {
			members = append(members, field(a.Key, l.clean(a.Value.String())))
		}
		message = jsondoc.NewObject(members...).Line()
		line = message
	} else {
		for _, a := range attrs {
			value := l.clean(a.Value.String())
			if value == "" || strings.ContainsAny(value, ` "=`) {
				value = strconv.Quote(value)
			}
			message += " " + a.Key + "=" + value
		}
		line = when + " " + level + " " + message
	}
	lost := len(l.sinks) == 0
	for _, s := range l.sinks {
		lost = s.write(r.Level, line, message) != nil || lost
	}
	if l.opts.StderrIsJournal {
		line = fmt.Sprintf("<%d>%s", priority(r.Level), message)
	}
	if lost || l.opts.Stderr {
		// If this pipe is closed, the runtime ends the process with SIGPIPE, and systemd restarts it.
		_, _ = io.WriteString(l.stderr, line+"\n")
	}
}

func field(key, value string) jsondoc.Member {
	return jsondoc.Member{Key: key, Value: jsondoc.NewString(value)}
}

type handler struct {
	log   *Log
	attrs []slog.Attr
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool {
	h.log.mu.Lock()
	defer h.log.mu.Unlock()
	return level >= slog.LevelInfo || h.log.opts.Debug
}

func (h handler) Handle(_ context.Context, r slog.Record) error {
	h.log.write(r, slices.AppendSeq(slices.Clone(h.attrs), r.Attrs))
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.log, slices.Concat(h.attrs, attrs)}
}

// WithGroup ignores the name: lines are flat.
func (h handler) WithGroup(string) slog.Handler { return h }
