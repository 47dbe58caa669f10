// Package process identifies a process well enough to find it again after a restart or a reboot.
package process

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"
)

// An ID names one process for good: its number alone is reused.
type ID struct {
	PID int `json:"pid"`
	// Start and Boot are empty where /proc is not mounted.
	Start string `json:"start"`
	Boot  string `json:"boot"`
}

// Of returns the ID of the process that now has the number pid.
func Of(pid int) ID {
	_, start := stat(pid)
	return ID{pid, start, Boot()}
}

// Boot returns a value that changes each time the machine boots, or "" if there is none.
func Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

// Rebooted reports whether the machine is known to have booted since the process started.
func (id ID) Rebooted() bool {
	now := Boot()
	return id.Boot != "" && now != "" && id.Boot != now
}

// Alive reports whether the process is still running.
func (id ID) Alive() bool {
	if id.PID <= 0 || id.Rebooted() || errors.Is(syscall.Kill(id.PID, 0), syscall.ESRCH) {
		return false
	}
	state, start := stat(id.PID)
	return state != "Z" && (start == "" || id.Start == "" || start == id.Start)
}

func stat(pid int) (state, start string) {
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The fields follow the program's name, which may itself hold spaces and brackets.
	fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fields) < 20 {
		return "", ""
	}
	return string(fields[0]), string(fields[19])
}
