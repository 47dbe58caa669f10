package deploy

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// progressCheck is how often a run's latest line is looked at, and progressSpacing how often the console gets one.
	progressCheck   = 2 * time.Second
	progressSpacing = 30 * time.Second
	// maxProgress is how much of the start of a line is kept. It is more than the console shows.
	maxProgress = 1024
	// A carriage return ends a line too, as in a progress bar.
	lineEnds = "\r\n"
)

// showProgress gives the console the latest line of d's output until stop is called, if d asks for that. watch is then
// the run's hook.Job.Watch, and otherwise nil.
func (r *Runner) showProgress(
	ctx context.Context, d deployment.Deployment, found hook.Hook,
) (watch func(string, []byte), stop func()) {
	if !r.wantsProgress(d, found) {
		return nil, func() {}
	}

	latest := &latestLine{streams: map[string]*openLine{}}
	rate := logging.Rate{Burst: 1, Spacing: progressSpacing}

	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		shown := ""
		for retry.Sleep(ctx, progressCheck) {
			line := latest.get()
			if line != shown && r.Announce("progress", rate, fmt.Sprintf("deployment %s: %s", d.Name, line)) {
				shown = line
			}
		}
	})

	return latest.add, func() {
		cancel()
		showing.Wait()
	}
}

func (r *Runner) wantsProgress(d deployment.Deployment, found hook.Hook) bool {
	option := d.Value.Get("options", "progress").Text()
	isWanted, isValid := config.ParseBool(option)

	switch {
	case option != "" && !isValid:
		r.Log.Warn(fmt.Sprintf("deployment %s: progress is not true or false, and is ignored", d.Name))
	case isWanted && hook.IsInstalled(found):
		r.Log.Warn(fmt.Sprintf("deployment %s: progress is ignored, since an installed hook may log inputs", d.Name))

		return false
	}

	return isWanted
}

// A latestLine keeps the start of the last line of output that is not blank. That line need not have ended.
type latestLine struct {
	mu      sync.Mutex
	streams map[string]*openLine
	text    string
}

// An openLine is the start of the line that one stream is in the middle of.
type openLine struct{ start []byte }

func (l *openLine) add(text []byte) {
	if end := bytes.LastIndexAny(text, lineEnds); end >= 0 {
		l.start = l.start[:0]
		text = text[end+1:]
	}

	l.start = append(l.start, text[:min(len(text), maxProgress-len(l.start))]...)
}

func (l *latestLine) add(stream string, text []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()

	if l.streams[stream] == nil {
		l.streams[stream] = &openLine{}
	}
	line := l.streams[stream]

	// A buffer that is full ends anywhere, so a whole line is preferred to the start of the next.
	shown := text
	if end := bytes.LastIndexAny(text, lineEnds); end >= 0 && len(bytes.TrimSpace(text[:end])) > 0 {
		shown = text[:end]
	}

	shown = bytes.TrimRight(shown, " \t"+lineEnds)
	line.add(shown)
	if len(shown) > 0 {
		l.text = strings.TrimSpace(string(line.start))
	}
	line.add(text[len(shown):])
}

func (l *latestLine) get() string {
	l.mu.Lock()
	defer l.mu.Unlock()

	return l.text
}
