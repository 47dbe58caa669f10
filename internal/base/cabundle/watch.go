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
	if env.Get(Variable) == "" || Update(env) != nil {
		return func() {}
	}

	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)

		select {
		case <-time.After(watchDelay):
			watch(env, stopping)
		case <-stopping:
		}
	}()

	return func() {
		close(stopping)
		<-stopped

		// A daemon that the child has left goes on reading the bundle.
		_ = Update(env)
	}
}

// watch updates the bundle after each change in the folders of its sources, until stopping is closed.
func watch(env process.Env, stopping <-chan struct{}) {
	sources, _ := readSources(env.Get(Variable)) // Update has the same error below

	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return
	}

	events := os.NewFile(uintptr(fd), "inotify")
	// The kernel takes milliseconds to close it, for which the next child need not wait.
	defer func() { go events.Close() }()

	for _, path := range sources.Files {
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
	for Update(env) == nil {
		if _, err := events.Read(buffer); err != nil {
			return
		}
	}
}
