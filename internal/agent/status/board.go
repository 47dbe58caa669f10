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

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/socket"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// timeout is how long either end waits for the other.
const timeout = 5 * time.Second

// A Board is where one service shows its state.
type Board struct{ base string }

// For returns the board, in dir, of the service that uses cacheDir.
func For(dir, cacheDir string) Board {
	if absolute, err := filepath.Abs(cacheDir); err == nil {
		cacheDir = absolute
	}
	sum := sha256.Sum256([]byte(cacheDir))

	return Board{base: filepath.Join(dir, fmt.Sprintf("%x", sum[:6]))}
}

func (b Board) socket() string { return b.base + ".sock" }
func (b Board) file() string   { return b.base + ".json" }

// Serve answers with report until ctx ends. The caller must be the cache's only service.
func (b Board) Serve(ctx context.Context, report func() Report) error {
	if err := os.MkdirAll(filepath.Dir(b.base), 0o700); err != nil {
		return err
	}

	listener, err := socket.Listen(b.socket())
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

// Leave records r for when the service is gone.
func (b Board) Leave(r Report) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}

	// It changes several times for each run, and is read only once we have gone quiet, so it is written in place.
	file, err := os.OpenFile(b.file(), os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)

	return errors.Join(err, file.Truncate(int64(len(data))), file.Close())
}

// Read asks the service, or else reads what it left. A service that never ran is Stopped.
func (b Board) Read() (Report, error) {
	report, err := b.ask()

	switch {
	case err == nil:
		return report, nil
	case textfile.IsAbsent(err) || errors.Is(err, syscall.ECONNREFUSED):
		return b.left(Stopped), nil
	case errors.Is(err, os.ErrPermission):
		return Report{}, problem.New(problem.Unreadable, "cannot ask the service: %w", err).WithFix("run this as root")
	}

	return b.left(Unresponsive), nil
}

func (b Board) ask() (Report, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()

	conn, err := socket.Dial(ctx, b.socket())
	if err != nil {
		return Report{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))

	var report Report
	err = json.NewDecoder(conn).Decode(&report)

	return report, err
}

// left returns what Leave recorded, without what is true only of a service that answers.
func (b Board) left(service string) Report {
	report := Report{Sources: []Source{}}
	if data, err := os.ReadFile(b.file()); err == nil {
		// The end of a longer report may follow it.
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
