package logging

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// format returns record in every form that a destination may want. l.mu is held.
func (l *Log) format(record slog.Record, attrs []slog.Attr) entry {
	format := l.formatText
	if l.opts.JSON {
		format = l.formatJSON
	}
	e := format(record, attrs)

	e.onStderr = e.line + "\n"
	if l.opts.StderrIsJournal {
		e.onStderr = fmt.Sprintf("<%d>%s\n", e.priority(), e.message)
	}

	return e
}

func (l *Log) formatText(record slog.Record, attrs []slog.Attr) entry {
	message := l.clean(record.Message)
	for _, attr := range attrs {
		value := l.clean(attr.Value.String())
		if value == "" || strings.ContainsAny(value, ` "=`) {
			value = strconv.Quote(value)
		}

		message += " " + attr.Key + "=" + value
	}

	line := strftime(l.opts.DateFormat, record.Time) + " " + levelName(record.Level) + " " + message

	return entry{level: record.Level, line: line, message: message}
}

func (l *Log) formatJSON(record slog.Record, attrs []slog.Attr) entry {
	// The names are those of oslo.log's JSON lines.
	members := []jsondoc.Member{
		member("asctime", strftime(l.opts.DateFormat, record.Time)),
		member("levelname", levelName(record.Level)),
		member("name", programName),
		member("message", l.clean(record.Message)),
	}
	for _, attr := range attrs {
		members = append(members, member(attr.Key, l.clean(attr.Value.String())))
	}

	line := jsondoc.NewObject(members...).Line()

	return entry{level: record.Level, line: line, message: line}
}

func member(key, value string) jsondoc.Member {
	return jsondoc.Member{Key: key, Value: jsondoc.NewString(value)}
}

// levelName returns Python's name for level.
func levelName(level slog.Level) string {
	return strings.Replace(level.String(), "WARN", "WARNING", 1)
}
