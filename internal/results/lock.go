package results

import (
	"context"
	"errors"
	"net/http"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// errOtherHost says that another process has the lock on the markers.
var errOtherHost = errors.New("another process keeps the markers of deployments")

// hosting is what makes a process the host: the lock on the markers, and the socket.
type hosting struct {
	unlock func()
	// file identifies the file that is locked. A lock on a file that has been removed keeps nobody out.
	file string

	server *http.Server
	// listenErr says why there is no socket.
	listenErr error
}

// lock makes sure that we have the lock on the markers. If a script has deleted their folder, it takes the lock
// again and has the files put back.
func (m *Manager) lock() error {
	previous := m.hosting
	if previous != nil && previous.file == identityOf(m.lockFile()) {
		return nil
	}

	unlock, err := m.tryLock()
	if err != nil {
		return err
	}

	m.hosting = &hosting{unlock: unlock, file: identityOf(m.lockFile())}
	if previous == nil {
		m.hosting.server = m.newServer()
		m.listen()

		return nil
	}

	// The callers that are connected stay so.
	previous.unlock()
	m.hosting.server = previous.server
	m.listen()

	// A script's notify may have been the host in between.
	for _, e := range m.entries {
		if !e.notified.IsSet() && !e.wasNotified {
			m.readNotified(e)
		}
	}
	m.restore("the markers in " + m.Dir + " were deleted")

	return nil
}

func (m *Manager) tryLock() (unlock func(), err error) {
	if err := os.MkdirAll(m.StateDir(), dirMode); err != nil {
		return nil, m.unusable(err)
	}

	ctx, giveUp := context.WithCancelCause(context.Background())
	defer giveUp(nil)

	unlock, err = durable.Lock(ctx, m.lockFile(), func() { giveUp(errOtherHost) })
	if errors.Is(err, errOtherHost) {
		return nil, err
	}

	return unlock, m.unusable(err)
}

func (m *Manager) listen() {
	listener, err := m.Machine.Listen(m.socketFile())
	m.hosting.listenErr = err
	if err != nil {
		return
	}

	server := m.hosting.server
	m.tasks.Go(func() { _ = server.Serve(listener) }) // it returns only once it is closed
}

// stopServing closes the socket and every connection. h may be nil.
func (h *hosting) stopServing() {
	if h != nil {
		h.server.Close()
	}
}

// release gives up the socket and then the lock. h may be nil.
func (h *hosting) release() {
	if h != nil {
		h.stopServing()
		h.unlock()
	}
}

// identityOf returns "" for a file that is not there.
func identityOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}

	return textfile.Identity(info)
}
