package deploy

import (
	"context"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// followInterval is how often Follow looks for more output.
	followInterval = 200 * time.Millisecond
	// followPiece is how much it reads at once.
	followPiece = 64 << 10
)

// A Viewer is given a run's output piece by piece, with the name of the stream that each is from.
type Viewer func(stream, text string)

// Show gives view what run has printed so far, as far as Heat would take it.
func (r *Runner) Show(run Run, view Viewer) {
	f := files{dir: r.Dir, id: run.ID}
	view("before the last reboot", run.record.Earlier)

	result, err := cache.ReadDocument(f.result())
	switch {
	case err == nil:
		// Whoever ran it may have masked nothing.
		marker, _ := cache.ReadDocument(f.marker()) // it goes when the config does
		result = deployment.ForHeat(result, deployment.New(marker))
		view("stdout", result.Get("deploy_stdout").Text())
		view("stderr", result.Get("deploy_stderr").Text())

	// Between two boots, the logs are the end of what has just been shown.
	case run.record.hasPlainLogs() && run.record.State != Rebooting:
		stdout, stderr := hook.Logs{Stdout: f.log("stdout"), Stderr: f.log("stderr")}.Read()
		view("stdout", stdout)
		view("stderr", stderr)
	}
}

// hasPlainLogs reports whether the logs are known to hold only what the deployment itself printed, masked.
func (r record) hasPlainLogs() bool { return r.Name != "" && !r.Started.IsZero() && !r.Wrapped }

// Follow is Show for as long as run is running.
func (r *Runner) Follow(ctx context.Context, run Run, view Viewer) {
	f := files{dir: r.Dir, id: run.ID}
	isRunning := func() bool {
		now, _ := f.readState() // one that cannot be read is not known to be running

		// A script that has just ended looks cut short until its deploy has written the result.
		isEnding := now.State == Interrupted && now.Deploy.Alive()

		return (now.State == Running || isEnding) && now.Started == run.record.Started
	}

	if run.record.State != Running || !run.record.hasPlainLogs() {
		for isRunning() && ctx.Err() == nil {
			retry.Sleep(ctx, followInterval)
		}
		r.Show(run, view)

		return
	}

	view("before the last reboot", run.record.Earlier)

	tails := []*tail{{stream: "stdout", path: f.log("stdout")}, {stream: "stderr", path: f.log("stderr")}}
	for goesOn := true; goesOn; {
		// This comes first, so that the last reading is of all that there is.
		goesOn = isRunning()
		for _, t := range tails {
			t.readOn(view)
		}
		goesOn = goesOn && retry.Sleep(ctx, followInterval)
	}

	result, _ := cache.ReadDocument(f.result()) // a run that was cut short has none
	for line := range strings.Lines(result.Get("deploy_stderr").Text()) {
		if _, remark, found := strings.Cut(line, deployment.RemarkPrefix); found {
			view("stderr", deployment.RemarkPrefix+remark)
		}
	}
}

// A tail reads a log while it is being written.
type tail struct {
	stream string
	path   string
	offset int64
}

// readOn gives view what is new, up to the last whole character.
func (t *tail) readOn(view Viewer) {
	file, err := textfile.Open(t.path)
	if err != nil {
		return // it has yet to be made
	}
	defer file.Close()

	size, _ := file.Seek(0, io.SeekEnd)
	if size < t.offset {
		view(t.stream, deployment.Cut)
		t.offset = size
	}

	piece := make([]byte, followPiece)
	for t.offset < size {
		length, _ := file.ReadAt(piece, t.offset)
		length = wholeLength(piece[:length])
		if length == 0 {
			return
		}

		view(t.stream, string(piece[:length]))
		t.offset += int64(length)
	}
}

// wholeLength returns the length of text without a last character that is incomplete.
func wholeLength(text []byte) int {
	for start := max(len(text)-utf8.UTFMax+1, 0); start < len(text); start++ {
		if !utf8.FullRune(text[start:]) {
			return start
		}
	}

	return len(text)
}
