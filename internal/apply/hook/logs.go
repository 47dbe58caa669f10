package hook

import (
	"io"
	"os"
	"sync"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	// fileMode is that of every file that may hold inputs or outputs.
	fileMode = 0o600
	// logCut stands for the middle of a log that was too long.
	logCut = "\n[... cut: too long for [deploy] max_log_size ...]\n"
	// minLogSize leaves room for logCut and something on each side of it.
	minLogSize = 1024
)

// Logs names the files that get a run's output.
type Logs struct {
	Stdout string
	Stderr string
	// MaxSize is the most that the two hold together. Past it, the longer loses its middle.
	MaxSize int64
}

// Read returns as much of each log as Heat would take.
func (l Logs) Read() (stdout, stderr string) { return readLog(l.Stdout), readLog(l.Stderr) }

// readLog returns what can be read of a log, which may not exist yet.
func readLog(path string) string {
	file, err := textfile.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()

	text, _ := readHeadTail(file)

	return text
}

// A logPair is the two logs while they are written.
type logPair struct {
	mu      sync.Mutex
	maxSize int64
	stdout  *logFile
	stderr  *logFile
}

// A logFile is one of a pair. What cannot be written to it is dropped.
type logFile struct {
	pair *logPair
	file *os.File
	size int64
	// head is the length of the part before the cut, or 0 if there is no cut.
	head int64
	// handedOver says that another process writes it now.
	handedOver bool
}

func (l Logs) create() (*logPair, error) {
	const flags = os.O_RDWR | os.O_CREATE | os.O_TRUNC

	stdout, err := os.OpenFile(l.Stdout, flags, fileMode)
	if err != nil {
		return nil, err
	}

	stderr, err := os.OpenFile(l.Stderr, flags, fileMode)
	if err != nil {
		stdout.Close()

		return nil, err
	}

	pair := &logPair{maxSize: max(l.MaxSize, minLogSize)}
	pair.stdout = &logFile{pair: pair, file: stdout}
	pair.stderr = &logFile{pair: pair, file: stderr}

	return pair, nil
}

func (p *logPair) close() {
	p.stdout.file.Close()
	p.stderr.file.Close()
}

func (p *logPair) room() int64 { return p.maxSize - p.stdout.size - p.stderr.size }

// Write appends data, and makes room for it if it must.
func (f *logFile) Write(data []byte) (int, error) {
	pair := f.pair
	pair.mu.Lock()
	defer pair.mu.Unlock()

	written, _ := f.file.WriteAt(data, f.size)
	f.size += int64(written)

	for pair.room() < 0 {
		longer := f
		if other := f.other(); other.size > f.size && !other.handedOver {
			longer = other
		}
		if !longer.halve() {
			// A background process has been given nearly all the room, by handOver.
			f.size += pair.room()
			_ = f.file.Truncate(f.size)
		}
	}

	return len(data), nil
}

func (f *logFile) other() *logFile {
	if f == f.pair.stdout {
		return f.pair.stderr
	}

	return f.pair.stdout
}

// halve cuts the middle out of the file in place, so that it always holds the start and the latest
// output, even if we are killed. It reports whether that made the file shorter.
func (f *logFile) halve() bool {
	tail := f.size / 4
	head := tail
	if f.head > 0 {
		head = min(head, f.head)
	}

	size := head + int64(len(logCut)) + tail
	if size >= f.size {
		return false
	}

	out := io.NewOffsetWriter(f.file, head)
	_, _ = io.WriteString(out, logCut)
	_, _ = io.Copy(out, io.NewSectionReader(f.file, f.size-tail, tail))
	_ = f.file.Truncate(size)

	f.head = head
	f.size = size

	return true
}

// handOver readies the file for another process to append to, and returns how much that one may add.
func (f *logFile) handOver() (*os.File, int64) {
	pair := f.pair
	pair.mu.Lock()
	defer pair.mu.Unlock()

	_, _ = f.file.Seek(0, io.SeekEnd)

	share := max(pair.room(), 0)
	if !f.other().handedOver {
		share /= 2
	}
	f.size += share
	f.handedOver = true

	return f.file, share
}
