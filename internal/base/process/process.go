// Package process identifies a process well enough to find it again after a restart or a reboot.
package process

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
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
	return ID{PID: pid, Start: stat(pid).start, Boot: Boot()}
}

// Self returns the ID of this process.
func Self() ID { return self() }

var self = sync.OnceValue(func() ID { return Of(os.Getpid()) })

// Boot returns a value that changes each time the machine boots, or "" if there is none.
func Boot() string { return bootID() }

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")

	return string(bytes.TrimSpace(id))
})

// Rebooted reports whether the machine is known to have booted since the process started.
func (id ID) Rebooted() bool {
	now := Boot()

	return id.Boot != "" && now != "" && id.Boot != now
}

// Alive reports whether the process is still running.
func (id ID) Alive() bool {
	if id.PID <= 0 || id.Rebooted() {
		return false
	}
	if id == Self() {
		return true
	}
	if err := syscall.Kill(id.PID, 0); errors.Is(err, syscall.ESRCH) {
		return false
	}

	now := stat(id.PID)

	return now.state != "Z" && !id.isReused(now)
}

// isReused reports whether now is the status of another process that has the same number.
func (id ID) isReused(now status) bool {
	return now.start != "" && id.Start != "" && now.start != id.Start
}

// IsAncestor reports whether the process is alive, and this one descends from it or is in the process
// group that it leads. Waiting for such a process is waiting for oneself.
func (id ID) IsAncestor() bool {
	if !id.Alive() {
		return false
	}
	if id.PID == syscall.Getpgrp() {
		return true
	}

	for pid := os.Getppid(); pid > 0; pid = stat(pid).parent {
		if pid == id.PID {
			return true
		}
	}

	return false
}

// A status is what /proc says of a process. It is zero if there is no such process, or no /proc.
type status struct {
	state   string
	parent  int
	group   int
	session int
	start   string
}

func stat(pid int) status {
	// QEMU's user mode makes up a start time in a process's own file, but not in that of its main thread.
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", pid))

	// The fields follow the program's name, which may itself hold spaces and brackets.
	const stateField, parentField, groupField, sessionField, startField = 0, 1, 2, 3, 19
	fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fields) <= startField {
		return status{}
	}

	parent, _ := strconv.Atoi(string(fields[parentField]))
	group, _ := strconv.Atoi(string(fields[groupField]))
	session, _ := strconv.Atoi(string(fields[sessionField]))

	return status{
		state:   string(fields[stateField]),
		parent:  parent,
		group:   group,
		session: session,
		start:   string(fields[startField]),
	}
}
