package cabundle

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// watchDelay spares the many programs that end at once the cost of a watch.
const watchDelay = 20 * time.Millisecond

// KeepCurrent updates the bundle that env names now, and whenever the system's CAs change until stop is called. A
// bundle that cannot be updated stays as it is.
func KeepCurrent(env process.Env) (stop func()) {
	path := env.Get(Variable)
	if path == "" {
		return func() {}
	}

	sources, err := rebuild(path)
	if err != nil {
		return func() {}
	}

	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)

		select {
		case <-time.After(watchDelay):
			sources.watch(path, stopping)
		case <-stopping:
		}
	}()

	return func() {
		close(stopping)
		<-stopped

		// A daemon that the child has left goes on reading the bundle.
		if !sources.areOlderThan(path) {
			_, _ = rebuild(path)
		}
	}
}

// watch updates the bundle after each change in the folders of s, until stopping is closed.
func (s Sources) watch(bundle string, stopping <-chan struct{}) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return
	}

	events := os.NewFile(uintptr(fd), "inotify")
	// The kernel takes milliseconds to close it, for which the next child need not wait.
	defer func() { go events.Close() }()

	for _, path := range s.Files {
		target, _ := filepath.EvalSymlinks(path) // a file that is absent may appear at path itself
		for _, dir := range []string{filepath.Dir(path), filepath.Dir(cmp.Or(target, path))} {
			_, _ = unix.InotifyAddWatch(fd, dir, unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO)
		}
	}

	go func() {
		<-stopping
		_ = events.SetReadDeadline(time.Now())
	}()

	buffer := make([]byte, 16<<10)
	for {
		if _, err := rebuild(bundle); err != nil {
			return
		}
		if _, err := events.Read(buffer); err != nil {
			return
		}
	}
}
