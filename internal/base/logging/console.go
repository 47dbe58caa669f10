package logging

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

const (
	// These bound the parts of a line on the console, which is often a slow serial port.
	maxHeadline = 120
	maxCause    = 240
	maxFix      = 200

	// consoleTimeout is how long a line may wait for room on the console before it is given up.
	consoleTimeout = 10 * time.Second
)

// A Notice is the state of a source, a deployment or the command, for someone who can see only the console.
type Notice struct {
	// Kind and Name say what it is about. Each kind has a rate limit of its own, so that a
	// source that comes and goes cannot hide a deployment that fails.
	Kind string
	Name string
	// Headline says what has happened, such as "cfn is down".
	Headline string
	// Err is the fault, which must hold no output of a script. With nil, the last fault is over.
	Err error
}

// ToConsole writes n to the console, if there is one and n reports a new fault or the end of the last one. The
// history is shared between processes, and a repeat is cheap. A notice that the rate limit drops is written when
// it is repeated later.
func (l *Log) ToConsole(n Notice) {
	l.mu.Lock()
	opts := l.opts
	l.mu.Unlock()

	if opts.Console == "" {
		return
	}

	switch l.limiter.admit(opts.ConsoleState, n) {
	case written:
		l.writeToConsole(opts.Console, l.consoleLine(n))
	case firstDropped:
		l.writeToConsole(opts.Console, fmt.Sprintf(
			"too many lines about %ss, so some are left out; `journalctl -u %s` has all", n.Kind, programName))
	case skipped:
	}
}

// A Rate is how often the console gets lines of one kind: Burst at once, and then one in each Spacing.
type Rate struct {
	Burst   int
	Spacing time.Duration
}

// Announce writes a line that reports no fault to the console, unless lines of its kind have passed their rate in this
// process and the others. It returns false if the line is worth offering again later.
func (l *Log) Announce(kind string, rate Rate, line string) bool {
	l.mu.Lock()
	opts := l.opts
	l.mu.Unlock()

	if opts.Console == "" {
		return true
	}
	if !l.limiter.allow(opts.ConsoleState, kind, rate) {
		return false
	}

	l.writeToConsole(opts.Console, redact.Shorten(l.Clean(line), maxHeadline+maxCause))

	return true
}

func (l *Log) consoleLine(n Notice) string {
	headline := redact.Shorten(l.Clean(n.Headline), maxHeadline)
	if n.Err == nil {
		return headline
	}

	cause := redact.Shorten(withoutPaths(l.Clean(problem.BriefOf(n.Err))), maxCause)
	fix := cmp.Or(problem.FixOf(n.Err), "look this code up on the manual's troubleshooting page")
	fix = redact.Shorten(l.Clean(fix), maxFix)

	return fmt.Sprintf("%s [%s]: %s. Fix: %s", headline, problem.CodeOf(n.Err), cause, fix)
}

// withoutPaths leaves of each URL in text only its scheme and host. The path of a signal's is longer than
// a line, and would push the cause out.
func withoutPaths(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		scheme, rest, _ := strings.Cut(word, "://")
		host, path, hasPath := strings.Cut(rest, "/")
		if hasPath {
			punctuation := path[len(strings.TrimRight(path, `:;,.)"`)):]
			words[i] = scheme + "://" + host + punctuation
		}
	}

	return strings.Join(words, " ")
}

func (l *Log) writeToConsole(path, line string) {
	l.console.replace(consoleSink{path: path, log: l.Logger()})
	l.console.add(entry{line: programName + ": " + line})
	l.console.await()
}

// A consoleSink opens the device for each line, since a getty that starts on it hangs up whoever has
// it open.
type consoleSink struct {
	path string
	log  *slog.Logger
}

func (c consoleSink) write(e entry) error {
	err := c.writeLine(e.line)
	if err != nil {
		WarnOnce(c.log, "the console cannot be told: "+err.Error()+". Fix: set console to a device, or to none")
	}

	return err
}

func (c consoleSink) writeLine(line string) error {
	// A serial line may have no carrier, and must not become our controlling terminal.
	device, err := os.OpenFile(c.path, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer device.Close()

	_ = device.SetWriteDeadline(time.Now().Add(consoleTimeout)) // a regular file has none, and needs none
	_, err = device.WriteString(line + "\n")

	return err
}

func (consoleSink) Close() error { return nil }
