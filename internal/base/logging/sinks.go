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
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
)

const tag = "os-collect-config"

// A sink is a destination. It takes either the whole line, or the message if it adds the time and
// level itself.
type sink interface {
	write(level slog.Level, line, message string) error
	io.Closer
}

func open(opts Options) (sinks []sink, errs []error) {
	add := func(s sink, err error) {
		if err != nil {
			errs = append(errs, err)
		} else {
			sinks = append(sinks, s)
		}
	}
	if opts.File != "" {
		f := &fileSink{path: opts.File, watch: opts.Watch}
		add(f, f.reopen())
	}
	if opts.Syslog {
		add(openSyslog(opts.Facility))
	}
	if opts.Journal && journal.Enabled() {
		add(journalSink{}, nil)
	} else if opts.Journal {
		add(nil, errors.New("use_journal: the journal is not running"))
	}
	return sinks, errs
}

// priority returns syslog's number for level.
func priority(level slog.Level) journal.Priority {
	switch {
	case level >= slog.LevelError:
		return journal.PriErr
	case level >= slog.LevelWarn:
		return journal.PriWarning
	case level >= slog.LevelInfo:
		return journal.PriInfo
	}
	return journal.PriDebug
}

type fileSink struct {
	*os.File
	path  string
	watch bool
}

func (f *fileSink) reopen() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
	if err != nil {
		return fmt.Errorf("log_file: %w", err)
	}
	if f.File != nil {
		f.Close()
	}
	f.File = file
	return nil
}

func (f *fileSink) write(_ slog.Level, line, _ string) error {
	if f.watch {
		named, _ := os.Stat(f.path)
		if open, _ := f.Stat(); !os.SameFile(named, open) {
			if err := f.reopen(); err != nil {
				return err
			}
		}
	}
	_, err := f.WriteString(line + "\n")
	return err
}

type syslogSink struct{ *syslog.Writer }

func openSyslog(facility string) (sink, error) {
	facilities := strings.Fields("kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp audit alert clock " +
		"local0 local1 local2 local3 local4 local5 local6 local7")
	number := slices.Index(facilities, strings.TrimPrefix(strings.ToLower(facility), "log_"))
	if number < 0 {
		return nil, fmt.Errorf("syslog_log_facility: %q is not a facility such as LOG_USER or LOG_LOCAL0", facility)
	}
	w, err := syslog.New(syslog.Priority(number<<3), tag)
	if err != nil {
		return nil, fmt.Errorf("use_syslog: %w", err)
	}
	return syslogSink{w}, nil
}

func (s syslogSink) write(level slog.Level, _, message string) error {
	return map[journal.Priority]func(string) error{
		journal.PriErr: s.Err, journal.PriWarning: s.Warning, journal.PriInfo: s.Info, journal.PriDebug: s.Debug,
	}[priority(level)](message)
}

type journalSink struct{}

func (journalSink) Close() error { return nil }

func (journalSink) write(level slog.Level, _, message string) error {
	return journal.Send(message, priority(level), map[string]string{"SYSLOG_IDENTIFIER": tag})
}

// strftime formats t with the directives that log formats use. Any other stays as it is.
func strftime(format string, t time.Time) string {
	layouts := map[byte]string{
		'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'e': "_2", 'j': "002", 'H': "15", 'I': "03", 'M': "04", 'S': "05",
		'p': "PM", 'b': "Jan", 'B': "January", 'a': "Mon", 'A': "Monday", 'z': "-0700", 'Z': "MST",
		'F': time.DateOnly, 'T': time.TimeOnly, 'X': time.TimeOnly, 'D': "01/02/06", 'x': "01/02/06", 'c': time.ANSIC, '%': "%",
	}
	var out []byte
	for i := 0; i < len(format); i++ {
		switch directive := format[i:min(i+2, len(format))]; {
		case directive == "%s":
			out, i = fmt.Append(out, t.Unix()), i+1
		case len(directive) == 2 && directive[0] == '%' && layouts[directive[1]] != "":
			out, i = t.AppendFormat(out, layouts[directive[1]]), i+1
		default:
			out = append(out, format[i])
		}
	}
	return string(out)
}
