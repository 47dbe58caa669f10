package agent

import (
	"cmp"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
)

// report returns the state as the status command shows it. It shares nothing that changes.
func (s *state) report(now time.Time) status.Report {
	report := status.Report{Service: status.Running, Sources: []status.Source{}, Command: s.work.report()}
	report.Unproven = s.candidate.fault

	isWhole := true
	hasData := false
	for _, src := range s.sources {
		shown := src.report(now)
		shown.Needed = s.needs(src)
		report.Sources = append(report.Sources, shown)

		if shown.Needed && !src.isHealthy() {
			isWhole = false
		}
		if src.hasData() {
			hasData = true
		}
	}

	w := &s.work
	isBehind := w.due || w.forNews || w.isHeld || w.isCommandRunning() || s.rereading
	if isBehind && hasData {
		report.Pending = cmp.Or(w.reason, "the metadata has yet to be compared with the cache")
	}
	report.Applied = isWhole && hasData && !isBehind

	return report
}

// needs reports whether the metadata is incomplete without src.
func (s *state) needs(src *sourceState) bool {
	otherWorks := slices.ContainsFunc(s.sources, func(other *sourceState) bool {
		return other != src && other.spec.Transport && other.isHealthy()
	})

	return src.spec.IsNeeded(src.hasData(), otherWorks)
}

func (src *sourceState) hasData() bool { return len(src.held.Documents) > 0 }

// isHealthy reports whether we have what the source has to give. A queue that has always been empty
// answers, but has told us nothing.
func (src *sourceState) isHealthy() bool { return src.isUp() && (src.hasData() || !src.spec.Queue) }

func (src *sourceState) report(now time.Time) status.Source {
	shown := status.Source{
		Name:        src.spec.Name,
		LastSuccess: timeOrNil(src.successEnded),
		LastError:   src.lastFault,
		Failing:     src.failing,
		NextPoll:    timeOrNil(src.nextPoll),
		Transport:   src.spec.Transport,
	}
	if shown.LastSuccess != nil {
		shown.Age = new(now.Sub(src.successBegan).Seconds())
	}

	return shown
}

func (w *workState) report() status.Command {
	shown := status.Command{
		RunningSince: timeOrNil(w.runningSince),
		LastEnded:    timeOrNil(w.lastEnded),
		LastError:    w.lastError,
		NextTry:      timeOrNil(w.retryAt),
	}
	if shown.LastEnded != nil {
		shown.LastStatus = new(w.lastStatus)
	}

	return shown
}

func timeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}

	return &t
}
