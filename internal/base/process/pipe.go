package process

import (
	"os"
	"os/signal"
	"syscall"
)

// SurviveClosedPipes makes a write to a closed standard stream fail, rather than end the process, until
// restore is called. Children still get SIGPIPE, which they would not if it were ignored.
func SurviveClosedPipes() (restore func()) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGPIPE)

	return func() { signal.Stop(caught) }
}
