package child

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// A relay is a copy of this program that reads a daemon's output for as long as the daemon holds the pipe. With no
// reader, the daemon's next write would kill it. relayName is the relay's first argument.
const relayName = "heat-output-relay"

// relaySettings reach the relay on descriptor 3, where no other user can read them.
type relaySettings struct {
	Secrets redact.Secrets `json:"secrets"`
	// Room is how many bytes the relay passes on. It drops the rest.
	Room int64 `json:"room"`
}

//nolint:gochecknoinits // Every binary that can start a relay must be able to be one, a test's too.
func init() {
	if len(os.Args) == 1 && os.Args[0] == relayName {
		relay()
		os.Exit(0)
	}
}

// startRelay hands the pipe to a relay. If that fails, nothing more can be done for the daemon.
func (p *pipe) startRelay() {
	var out *os.File
	settings := relaySettings{Secrets: p.secrets}
	if p.output.Later != nil {
		out, settings.Room = p.output.Later()
	}
	if out == nil {
		// No descriptor is left closed, which would need a /dev/null.
		out = p.readEnd
		settings = relaySettings{}
	}

	encoded, _ := json.Marshal(settings) // these types cannot fail
	settingsFile, err := MemoryFile(encoded)
	if err != nil {
		return
	}
	defer settingsFile.Close()

	// The first is this very version, even if a deployment has replaced the file. The second needs no /proc.
	self, _ := exec.LookPath(os.Args[0])
	for _, path := range []string{"/proc/self/exe", self} {
		started, err := os.StartProcess(path, []string{relayName}, &os.ProcAttr{
			Env:   []string{},
			Files: []*os.File{p.readEnd, out, out, settingsFile},
			Sys:   &syscall.SysProcAttr{Setsid: true},
		})
		if err == nil {
			_ = started.Release()

			return
		}
	}
}

// relay masks standard input, and copies it to standard output.
func relay() {
	runtime.GOMAXPROCS(1)
	signal.Ignore(syscall.SIGPIPE)
	_ = os.Chdir("/") // another folder could not be unmounted

	var settings relaySettings
	if json.NewDecoder(os.NewFile(3, "settings")).Decode(&settings) != nil {
		settings = relaySettings{}
	}

	masked := settings.Secrets.Stream(&limitedWriter{out: os.Stdout, room: settings.Room})
	_, _ = io.Copy(masked, os.Stdin)
	masked.End()
}

// A limitedWriter drops what there is no room for.
type limitedWriter struct {
	out  io.Writer
	room int64
}

func (w *limitedWriter) Write(data []byte) (int, error) {
	if w.room > 0 {
		written, _ := w.out.Write(data[:min(int64(len(data)), w.room)])
		w.room -= int64(written)
	}

	return len(data), nil
}
