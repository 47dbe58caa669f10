package status

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/socket"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// timeout is how long either end waits for the other.
const timeout = 5 * time.Second

// An Endpoint is where one service shows its state.
type Endpoint struct{ base string }

// For returns the endpoint, in dir, of the service that uses cacheDir.
func For(dir, cacheDir string) Endpoint {
	if absolute, err := filepath.Abs(cacheDir); err == nil {
		cacheDir = absolute
	}
	sum := sha256.Sum256([]byte(cacheDir))

	return Endpoint{base: filepath.Join(dir, fmt.Sprintf("%x", sum[:6]))}
}

func (e Endpoint) socket() string { return e.base + ".sock" }
func (e Endpoint) file() string   { return e.base + ".json" }

// Serve answers with report until ctx ends. The caller must be the cache's only service.
func (e Endpoint) Serve(ctx context.Context, report func() Report) error {
	if err := os.MkdirAll(filepath.Dir(e.base), 0o700); err != nil {
		return err
	}

	listener, err := socket.Listen(e.socket())
	if err != nil {
		return err
	}
	defer listener.Close()
	context.AfterFunc(ctx, func() { listener.Close() })

	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			retry.Sleep(ctx, time.Second) // descriptors may have run out
			continue
		}

		_ = conn.SetDeadline(time.Now().Add(timeout))
		_ = json.NewEncoder(conn).Encode(report()) // the client reports what it missed
		conn.Close()
	}

	return nil
}

// Save records r for when the service is gone.
func (e Endpoint) Save(r Report) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}

	// The file changes several times in each run, and is read only if the service does not answer, so it is
	// written in place.
	err = durable.OverwriteVolatile(e.file(), data)
	if textfile.IsAbsent(err) {
		return durable.WriteVolatile(e.file(), data, 0o600)
	}

	return err
}

// Read asks the service, or else reads what it left. A service that never ran is Stopped.
func (e Endpoint) Read() (Report, error) {
	report, err := e.ask()

	switch {
	case err == nil:
		return report, nil
	case textfile.IsAbsent(err) || errors.Is(err, syscall.ECONNREFUSED):
		return e.saved(Stopped), nil
	case errors.Is(err, os.ErrPermission):
		return Report{}, problem.New(problem.Unreadable, "cannot ask the service: %w", err).WithFix("run this as root")
	}

	return e.saved(Unresponsive), nil
}

func (e Endpoint) ask() (Report, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()

	conn, err := socket.Dial(ctx, e.socket())
	if err != nil {
		return Report{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))

	var report Report
	err = json.NewDecoder(conn).Decode(&report)

	return report, err
}

// saved returns the report that Save wrote, without the times that only a running service has.
func (e Endpoint) saved(service string) Report {
	report := Report{Sources: []Source{}}
	if data, err := os.ReadFile(e.file()); err == nil {
		// A killed service of an earlier release may have left the end of a longer report after the last one.
		_ = json.NewDecoder(bytes.NewReader(data)).Decode(&report) // without it there is just less to show
	}

	report.Service = service
	report.Command.NextTry = nil
	for i := range report.Sources {
		report.Sources[i].NextPoll = nil
		report.Sources[i].Age = nil
	}

	return report
}
