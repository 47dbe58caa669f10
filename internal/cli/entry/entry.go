// Package entry connects the command line to the real process: its signals, environment and streams.
package entry

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/cli"
)

// Main runs the program, and returns its exit code. The version and the commit may be empty.
func Main(version, commit string) int {
	if os.Getpid() == 1 {
		if code, ok := runAsInit(); ok {
			return code
		}
	}

	// The work is nearly all waiting, and each further processor costs memory and idle spinning.
	runtime.GOMAXPROCS(1)

	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)

	reload := make(chan struct{}, 1)
	pollNow := make(chan struct{}, 1)
	signals := catchSignals()
	go func() {
		for sig := range signals {
			switch sig {
			case syscall.SIGTERM:
				cancel(errors.New("terminated"))
			case syscall.SIGINT:
				cancel(child.ErrInterrupt)
			case syscall.SIGHUP:
				request(reload)
			case syscall.SIGUSR1:
				request(pollNow)
			}
		}
	}()

	p := cli.Process{
		Args:    os.Args,
		Env:     os.Environ(),
		Streams: child.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr},
		Reload:  reload,
		PollNow: pollNow,
	}
	p.Version, p.Commit = buildVersion(version, commit)

	return cli.Main(ctx, p)
}

// catchSignals returns a channel of the signals that the agent answers.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1)

	return signals
}

// request leaves a request, unless one is already waiting.
func request(requests chan<- struct{}) {
	select {
	case requests <- struct{}{}:
	default:
	}
}

// buildVersion falls back on what the toolchain recorded, for a binary from `go install`.
func buildVersion(version, commit string) (string, string) {
	var module, revision string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				revision = setting.Value
			}
		}
	}

	return cmp.Or(version, module, "unknown"), cmp.Or(commit, revision, "unknown")
}
