package main

import (
	"os"
	"os/signal"
	"syscall"
)

// runAsInit does the duty of a container's first process: it runs the program again as its child,
// passes signals on, and reaps every orphan. A separate process cannot take an exit status that the
// agent is waiting for. It returns false if the child could not be started.
func runAsInit() (code int, ok bool) {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1)
	defer signal.Stop(signals)
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0]
	}
	child, err := syscall.ForkExec(self, os.Args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if err != nil {
		return 0, false
	}
	go func() {
		for sig := range signals {
			if number, ok := sig.(syscall.Signal); ok {
				_ = syscall.Kill(child, number)
			}
		}
	}()
	for {
		var status syscall.WaitStatus
		if pid, _ := syscall.Wait4(-1, &status, 0, nil); pid != child {
			continue
		}
		if status.Signaled() {
			return 128 + int(status.Signal()), true
		}
		return status.ExitStatus(), true
	}
}
