// Package status lets the status command see what the service is doing.
//
// A running service answers on a socket, so that a poll at rest writes nothing. It also leaves a
// file whenever its state changes, which is all there is to read once it is dead.
package status

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const patience = 5 * time.Second

// The states of a service.
const (
	Running      = "running"
	Unresponsive = "unresponsive"
	Stopped      = "stopped"
)

// A Report is the service's state. Its JSON is the output of `status --json`; unknown times are null.
type Report struct {
	Service string     `json:"service"`
	PID     int        `json:"pid"`
	Started *time.Time `json:"started"`
	// Applied says that every source has answered and the command has succeeded with what they gave.
	Applied bool `json:"applied"`
	// Pending says why the command has yet to run or to succeed, or is "".
	Pending string   `json:"pending"`
	Sources []Source `json:"sources"`
	Command Command  `json:"command"`
}

// A Source is the state of one collector.
type Source struct {
	Name        string     `json:"name"`
	LastSuccess *time.Time `json:"last_success"`
	// LastError stays after the source recovers; Failing says whether it has.
	LastError *Fault     `json:"last_error"`
	Failing   bool       `json:"failing"`
	NextPoll  *time.Time `json:"next_poll"`
	// Age is how many seconds ago its last successful poll began, while the service is running.
	Age *float64 `json:"age"`
	// Transport says that it reaches Heat, and Needed that the metadata is not whole without it.
	Transport bool `json:"transport"`
	Needed    bool `json:"needed"`
}

// A Fault is one failure.
type Fault struct {
	Time    time.Time    `json:"time"`
	Code    problem.Code `json:"code"`
	Message string       `json:"message"`
	Fix     string       `json:"fix"`
}

// A Command is the state of the refresh command.
type Command struct {
	RunningSince *time.Time `json:"running_since"`
	LastEnded    *time.Time `json:"last_ended"`
	// LastStatus is null if the command has not run.
	LastStatus *int       `json:"last_status"`
	LastError  string     `json:"last_error"`
	NextTry    *time.Time `json:"next_try"`
	// Waiting says why deploy asked to be called again, or is "". That is no failure of the command.
	Waiting string `json:"waiting"`
}

// Summary returns the state in one line.
func (r Report) Summary() string {
	if r.Command.RunningSince != nil {
		return "running the command (" + r.Pending + ")"
	}
	if r.Command.Waiting != "" {
		return r.Command.Waiting
	}
	for _, s := range r.Sources {
		if s.Failing {
			return s.Name + " is down: " + s.LastError.Message
		}
	}
	switch {
	case r.Command.LastError != "":
		return r.Command.LastError
	case r.Applied:
		return "the metadata is applied"
	}
	return "waiting for metadata"
}

// A Board is where one service shows its state.
type Board struct{ base string }

// For returns the board, in dir, of the service that uses cacheDir.
func For(dir, cacheDir string) Board {
	if absolute, err := filepath.Abs(cacheDir); err == nil {
		cacheDir = absolute
	}
	sum := sha256.Sum256([]byte(cacheDir))
	return Board{filepath.Join(dir, fmt.Sprintf("%x", sum[:6]))}
}

// withSocket calls use with the socket's address, by way of a descriptor if the path is too long
// for one.
func (b Board) withSocket(use func(address string) error) error {
	const maxAddress = 100
	if len(b.base) < maxAddress {
		return use(b.base + ".sock")
	}
	dir, err := os.Open(filepath.Dir(b.base))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s.sock", dir.Fd(), filepath.Base(b.base)))
}

// Serve answers with report until ctx ends. The caller must be the cache's only service.
func (b Board) Serve(ctx context.Context, report func() Report) error {
	if err := os.MkdirAll(filepath.Dir(b.base), 0o700); err != nil {
		return err
	}
	_ = os.Remove(b.base + ".sock") // left by a service that was killed
	var listener *net.UnixListener
	err := b.withSocket(func(address string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
		return err
	})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer os.Remove(b.base + ".sock")
	context.AfterFunc(ctx, func() { listener.Close() })
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			retry.Sleep(ctx, time.Second) // descriptors may have run out
			continue
		}
		_ = conn.SetDeadline(time.Now().Add(patience))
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
	return durable.WriteVolatile(b.base+".json", data, 0o600)
}

// Read asks the service, or else reads what it left. A service that never ran is Stopped.
func (b Board) Read() (r Report, err error) {
	var conn net.Conn
	err = b.withSocket(func(address string) (err error) {
		conn, err = net.DialTimeout("unix", address, patience)
		return err
	})
	state := Unresponsive
	switch {
	case err == nil:
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		if json.NewDecoder(conn).Decode(&r) == nil {
			return r, nil
		}
	case textfile.IsAbsent(err) || errors.Is(err, syscall.ECONNREFUSED):
		state = Stopped
	case errors.Is(err, os.ErrPermission):
		return r, problem.New(problem.Unreadable, "cannot ask the service: %w", err).WithFix("run this as root")
	}
	r = Report{Sources: []Source{}}
	if data, err := os.ReadFile(b.base + ".json"); err == nil {
		_ = json.Unmarshal(data, &r) // without it there is just less to show
	}
	r.Service, r.Command.NextTry = state, nil
	for i := range r.Sources {
		r.Sources[i].NextPoll = nil
		r.Sources[i].Age = nil
	}
	return r, nil
}
