package process

import (
	"os"
	"strconv"
)

// IsUnit reports whether systemd itself started this process, as opposed to a shell or a script that
// has inherited a unit's variables.
func IsUnit(getenv func(string) string) bool {
	if pid := getenv("SYSTEMD_EXEC_PID"); pid != "" {
		return pid == strconv.Itoa(os.Getpid())
	}

	// Before version 248 systemd does not say whom it started.
	return os.Getppid() == 1 && (getenv("INVOCATION_ID") != "" || getenv("NOTIFY_SOCKET") != "")
}
