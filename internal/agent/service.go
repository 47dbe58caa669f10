package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// ErrMoved is returned by Service.Run when new settings name another cache. The caller should start
// a new Service.
var ErrMoved = errors.New("the cache has moved")

// Controls connect a Service to the outside. Any of them may be nil.
type Controls struct {
	// Reload asks for the settings to be read again, and PollNow for every source to be polled.
	Reload, PollNow <-chan struct{}
	// Changed is called when the Report may be different in more than its times.
	Changed func()
	// Alive is called on each tick of Heartbeat, unless a poll or a write to the cache is stuck.
	Heartbeat <-chan time.Time
	Alive     func()
	// Rested is called when a burst of work is over.
	Rested func()
}

// A Service polls for ever, and runs the command on each change.
type Service struct {
	*Agent
	controls Controls
	began    time.Time
	polled   chan struct{}
	applied  chan outcome

	// Only Run uses these.
	seen        map[*poller]view
	settleBy    time.Time // until then, a source that has not answered holds up the command
	retryAt     time.Time
	backOff     schedule
	cacheStamp  stamp.Stamp
	reloadAfter bool
	fault       repeats

	// Only the applying goroutine uses this.
	warned map[string]bool

	mu      sync.Mutex
	plan    Plan
	pollers []*poller
	work    work
}

// NewService returns a Service that will start from plan.
func NewService(a *Agent, plan Plan, controls Controls) *Service {
	return &Service{
		Agent: a, controls: controls, plan: plan, began: time.Now(),
		polled: make(chan struct{}, 1), applied: make(chan outcome), seen: map[*poller]view{},
	}
}

// Run returns when ctx ends, or with ErrMoved. No passing fault ends it.
func (s *Service) Run(ctx context.Context) error {
	cacheDir := s.plan.Cache.Dir
	s.adopt(ctx, s.plan, rand.N(s.plan.Splay+1))
	defer func() {
		for _, p := range s.pollers {
			p.stop()
		}
	}()
	for s.plan.Cache.Dir == cacheDir {
		select {
		case <-ctx.Done():
			if s.busy() {
				<-s.applied
			}
			return nil
		case <-s.consider(ctx):
		case <-s.polled:
			s.takeNews(ctx)
		case o := <-s.applied:
			s.finish(ctx, o)
		case <-s.controls.Reload:
			// The command may be halfway through rewriting the files.
			if s.reloadAfter = true; !s.commandRunning() {
				s.reload(ctx)
			}
		case <-s.controls.PollNow:
			s.retryAt = time.Time{}
			s.nudge(pollNow)
		case <-s.controls.Heartbeat:
			if !s.stuck() {
				s.controls.Alive()
			}
		}
	}
	if s.busy() {
		<-s.applied
	}
	return ErrMoved
}

// adopt makes plan the one in force. A source that has not changed carries on undisturbed.
func (s *Service) adopt(ctx context.Context, plan Plan, delay time.Duration) {
	old := map[source.Source]*poller{}
	for _, p := range s.pollers {
		old[p.spec.Source] = p
	}
	kept := map[source.Source]*poller{}
	for _, spec := range plan.Sources {
		kept[spec.Source] = old[spec.Source]
	}
	// The old ones stop first, so that none saves over its successor's data.
	for from, p := range old {
		if kept[from] == nil {
			p.stop()
			delete(s.seen, p)
		}
	}
	var pollers []*poller
	for _, spec := range plan.distinct() {
		p := kept[spec.Source]
		if p == nil {
			p = &poller{holder: holder{spec: spec, cache: plan.Cache}, log: s.Log, polled: s.ring}
			p.pace = schedule{min: plan.MinInterval, max: plan.Interval}
			p.view = view{min: plan.MinInterval, max: plan.Interval, optional: spec.Optional}
			p.start(ctx, delay)
			s.settleBy = time.Now().Add(delay + plan.StartupWait)
		}
		p.update(func(v *view) { v.min, v.max, v.optional = plan.MinInterval, plan.Interval, spec.Optional })
		p.nudge(0)
		pollers = append(pollers, p)
	}
	s.backOff.min, s.backOff.max = plan.MinInterval, plan.Interval
	s.set(func(w *work) { s.plan, s.pollers, w.due = plan, pollers, true })
}

func (s *Service) ring() {
	select {
	case s.polled <- struct{}{}:
	default:
	}
}

func (s *Service) nudge(n nudge) {
	for _, p := range s.pollers {
		p.nudge(n)
	}
}

// takeNews looks at what the pollers have done since it last looked.
func (s *Service) takeNews(ctx context.Context) {
	notable := false
	for _, p := range s.pollers {
		now, before := p.look(), s.seen[p]
		if !slices.Contains(s.pollers, p) { // settings from an earlier one have retired it
			continue
		}
		s.seen[p] = now
		notable = notable || now.answered != before.answered || now.Failing != before.Failing ||
			now.Failing && now.LastError.Code != before.LastError.Code
		if now.version != before.version {
			s.retryAt = time.Time{}
			s.backOff.restart()
		}
		if now.version != before.version || now.Failing != before.Failing {
			s.set(func(w *work) { w.due = true })
		}
		if now.fresh != before.fresh {
			if plan, ok := s.Planner.Learn(ctx, p.spec.Name, now.docs); ok {
				s.adopt(ctx, plan, 0)
			}
		}
	}
	if notable {
		s.set(func(*work) {})
	}
	// Someone may have removed a file of the cache, or run the agent by hand.
	if !s.busy() && !s.cacheStamp.Current() {
		s.mu.Lock()
		s.work.check = true
		s.mu.Unlock()
	}
}

// reload reads the settings again. Bad ones are reported, and the old ones stay.
func (s *Service) reload(ctx context.Context) {
	asked := s.reloadAfter
	s.reloadAfter = false
	plan, err := s.Planner.Reload(ctx)
	if err != nil {
		s.Log.Error("keeping the old settings, because the new ones are bad: " + problem.Describe(err))
		return
	}
	if plan.Command != s.plan.Command || asked {
		s.retryAt = time.Time{}
	}
	if plan.Cache.Dir != s.plan.Cache.Dir {
		s.set(func(*work) { s.plan = plan })
		return
	}
	if asked {
		s.nudge(pollNow)
		s.Log.Info("reloaded the settings")
	}
	s.adopt(ctx, plan, 0)
}
