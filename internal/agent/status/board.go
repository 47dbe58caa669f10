package status

import (
	"bytes"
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

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	// patience is how long either end waits for the other.
	patience = 5 * time.Second
	// maxAddress leaves room for a suffix within the 108 bytes that a socket's address may have.
	maxAddress = 100
)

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

// address returns that of the socket, by way of a descriptor if its path is too long for one. It is
// good until release is called.
func (b Board) address() (address string, release func(), err error) {
	if len(b.base) < maxAddress {
		return b.socket(), func() {}, nil
	}

	dir, err := os.Open(filepath.Dir(b.base))
	if err != nil {
		return "", nil, err
	}
	address = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(b.socket()))

	return address, func() { dir.Close() }, nil
}

// Serve answers with report until ctx ends. The caller must be the cache's only service.
func (b Board) Serve(ctx context.Context, report func() Report) error {
	listener, err := b.listen()
	if err != nil {
		return err
	}
	defer b.removeSocket(b.socketFile())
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

// socketFile identifies the socket that is there now, or returns "".
func (b Board) socketFile() string {
	info, err := os.Stat(b.socket())
	if err != nil {
		return ""
	}

	return fmt.Sprint(textfile.Identity(info), info.ModTime().UnixNano())
}

// removeSocket leaves alone one that another service has put in the place of ours.
func (b Board) removeSocket(ours string) {
	if b.socketFile() == ours {
		_ = os.Remove(b.socket()) // one that stays refuses connections, which means the same
	}
}

func (b Board) listen() (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(b.base), 0o700); err != nil {
		return nil, err
	}
	_ = os.Remove(b.socket()) // left by a service that was killed

	address, release, err := b.address()
	if err != nil {
		return nil, err
	}
	defer release()

	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return nil, err
	}
	// By then the address may name a descriptor that is something else.
	listener.SetUnlinkOnClose(false)

	// A socket is made with every bit that the umask allows.
	_ = os.Chmod(b.socket(), 0o600) // it serves all the same

	return listener, nil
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
	address, release, err := b.address()
	if err != nil {
		return Report{}, err
	}
	defer release()

	conn, err := net.DialTimeout("unix", address, patience)
	if err != nil {
		return Report{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))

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
