package entry

import (
	"os"
	"os/signal"
	"syscall"
)

// runAsInit does the duty of a container's first process: it runs the program again as its child,
// passes signals on, and reaps every orphan. A separate process cannot take an exit status that the
// agent is waiting for. It returns false if the child could not be started.
func runAsInit() (code int, ok bool) {
	signals := catchSignals()
	defer signal.Stop(signals)

	self, err := os.Executable()
	if err != nil {
		self = os.Args[0]
	}

	child, err := syscall.ForkExec(self, os.Args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if err != nil {
		return 0, false
	}

	go forwardSignals(signals, child)

	return reapUntil(child), true
}

func forwardSignals(signals <-chan os.Signal, child int) {
	for sig := range signals {
		if number, ok := sig.(syscall.Signal); ok {
			_ = syscall.Kill(child, number)
		}
	}
}

// reapUntil reaps processes until child ends, and returns its exit code as a shell would give it.
func reapUntil(child int) int {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, 0, nil)
		if pid != child {
			continue
		}

		if status.Signaled() {
			return 128 + int(status.Signal())
		}

		return status.ExitStatus()
	}
}
