package machine

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	// soon is how near a scheduled shutdown must be to count.
	soon = 10 * time.Minute
	// answerTimeout is how long systemd has to answer a question.
	answerTimeout = 5 * time.Second
)

// Systemd is systemd's folder in /run.
type Systemd string

// Stopping says that the system is stopping or is about to, or returns "". Without systemd it cannot
// tell.
func (s Systemd) Stopping(ctx context.Context) string {
	switch {
	case s.shutdownIsDue():
		return "a shutdown is due within minutes"
	case !s.isRunning():
		return ""
	case ask(ctx, "systemctl", "is-system-running") == "stopping", s.shutdownIsDelayed(ctx):
		return "the system is stopping"
	}

	return ""
}

func (s Systemd) isRunning() bool { return exists(filepath.Join(string(s), "system")) }

// fieldsIn reads lines of the form KEY=VALUE.
func fieldsIn(text string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		fields[key] = value
	}

	return fields
}

// shutdownIsDue reads what `shutdown -r +5` leaves.
func (s Systemd) shutdownIsDue() bool {
	data, err := os.ReadFile(filepath.Join(string(s), "shutdown", "scheduled"))
	if err != nil {
		return false
	}

	fields := fieldsIn(string(data))
	microseconds, err := strconv.ParseInt(fields["USEC"], 10, 64)
	// `shutdown -k` only warns the users.
	if err != nil || strings.HasPrefix(fields["MODE"], "dry-") {
		return false
	}

	return time.Until(time.UnixMicro(microseconds)).Abs() <= soon
}

// shutdownIsDelayed reports whether logind has accepted a shutdown, and waits for a program such as
// unattended-upgrades before it begins. systemd still says "running" then.
func (s Systemd) shutdownIsDelayed(ctx context.Context) bool {
	inhibitors, _ := os.ReadDir(filepath.Join(string(s), "inhibit"))
	if len(inhibitors) == 0 {
		return false
	}

	answer := ask(ctx, "busctl", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1",
		"org.freedesktop.login1.Manager", "PreparingForShutdown")

	return answer == "b true"
}

// ask returns what a program prints. Its exit status says nothing more.
func ask(ctx context.Context, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second
	answer, _ := cmd.Output()

	return strings.TrimSpace(string(answer))
}
