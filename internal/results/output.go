package results

import (
	"context"
	"io"
	"strings"
	"time"
	"unicode/utf8"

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
func (v *View) Show(run Run, view Viewer) {
	f := run.entry.files
	view("before the last reboot", run.entry.Earlier)

	result, err := readDocument(f.result())
	switch {
	case err == nil:
		// Whoever ran it may have masked nothing.
		result = deployment.ForHeat(result, *run.entry.d)
		view("stdout", result.Get("deploy_stdout").Text())
		view("stderr", result.Get("deploy_stderr").Text())

	// Between two boots, the logs are the end of what has just been shown.
	case run.entry.hasPlainLogs() && run.entry.State != Rebooting:
		view("stdout", v.Hooks.ReadLog(f.log("stdout")))
		view("stderr", v.Hooks.ReadLog(f.log("stderr")))
	}
}

// hasPlainLogs reports whether the logs are known to hold only what the deployment itself printed, masked.
func (r record) hasPlainLogs() bool { return r.Name != "" && !r.Started.IsZero() && !r.Wrapped }

// Follow is Show for as long as run is running.
func (v *View) Follow(ctx context.Context, run Run, view Viewer) {
	f := run.entry.files
	isRunning := func() bool {
		now, _, _ := f.readRecord() // one that cannot be read is not known to be running

		return now.State == Running && now.Started == run.entry.Started && v.isAlive(now) && !exists(f.result())
	}

	if run.entry.State != Running || !run.entry.hasPlainLogs() {
		for isRunning() && ctx.Err() == nil {
			retry.Sleep(ctx, followInterval)
		}
		v.Show(run, view)

		return
	}

	view("before the last reboot", run.entry.Earlier)

	tails := []*tail{{stream: "stdout", path: f.log("stdout")}, {stream: "stderr", path: f.log("stderr")}}
	for goesOn := true; goesOn; {
		// This comes first, so that the last reading is of all that there is.
		goesOn = isRunning()
		for _, t := range tails {
			t.readOn(view)
		}
		goesOn = goesOn && retry.Sleep(ctx, followInterval)
	}

	result, _ := readDocument(f.result()) // a run that was cut short has none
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
