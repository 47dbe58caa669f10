// Package socket makes Unix sockets that only their owner can open, at paths of any length.
package socket

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// maxAddress is the longest path that fits in a socket's address.
const maxAddress = 107

// Listen listens at path, in place of any socket that a killed process left there. The caller must hold the lock
// that makes the path its own. Closing the listener removes the socket, unless another has replaced it.
func Listen(path string) (net.Listener, error) {
	_ = os.Remove(path) // ListenUnix reports what stays in the way

	address, release, err := addressOf(path)
	if err != nil {
		return nil, err
	}
	defer release()

	unix, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return nil, err
	}
	// By then the address may name a descriptor that is something else.
	unix.SetUnlinkOnClose(false)

	// A socket is made with every bit that the umask allows. Its folder is private too.
	_ = os.Chmod(path, 0o600)

	ours := identityOf(path)
	remove := sync.OnceFunc(func() {
		if identityOf(path) == ours {
			_ = os.Remove(path) // one that stays refuses connections, which means the same
		}
	})

	return listener{Listener: unix, remove: remove}, nil
}

type listener struct {
	net.Listener
	remove func()
}

func (l listener) Close() error {
	l.remove()

	return l.Listener.Close()
}

// identityOf tells one socket from the next at the same path. It returns "" if there is none.
func identityOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}

	return fmt.Sprint(textfile.Identity(info), info.ModTime().UnixNano())
}

// Dial connects to the socket at path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	address, release, err := addressOf(path)
	if err != nil {
		return nil, err
	}
	defer release()

	var dialer net.Dialer

	return dialer.DialContext(ctx, "unix", address)
}

// addressOf returns path, or a way to it through a descriptor if it is too long. The address is good until release
// is called.
func addressOf(path string) (address string, release func(), err error) {
	if len(path) <= maxAddress {
		return path, func() {}, nil
	}

	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}

	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)), func() { dir.Close() }, nil
}
