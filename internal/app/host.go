package app

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A Host is the agent as the host of the results.Manager. It implements agent.Results.
type Host struct {
	// options returns those of the plan in force, and whether they are new.
	options   func() (opts results.Options, store cache.Cache, isNew bool)
	isService bool

	polls                   chan string
	run, signalled, changed chan struct{}

	mu sync.Mutex
	// manager is nil before the first plan, and after Stop. dir is its folder of markers.
	manager   *results.Manager
	dir       string
	isStopped bool
	self      string

	// source is the one whose polls say what Heat lists.
	source source.Spec
}

// NewHost returns the Host of an agent that follows planner. The caller must call Stop.
func NewHost(planner *plan.Planner, isService bool) *Host {
	var wiring *plan.Wiring
	var opts results.Options

	return NewHostWith(isService, func() (results.Options, cache.Cache, bool) {
		cfg := planner.Config()
		isNew := wiring != planner.Wiring()
		if isNew {
			wiring = planner.Wiring()
			opts = optionsOf(planner.Program, cfg)
			opts.Heat = senderOf(wiring, cfg, func(context.Context) *config.Config { return cfg })
			opts.Agent = &results.Agent{Command: cfg.Command}
		}

		return opts, planner.CacheOf(cfg), isNew
	})
}

// NewHostWith is NewHost for a simulation, which makes the options itself.
func NewHostWith(isService bool, options func() (opts results.Options, store cache.Cache, isNew bool)) *Host {
	return &Host{
		options:   options,
		isService: isService,
		polls:     make(chan string, 1),
		run:       make(chan struct{}, 1),
		signalled: make(chan struct{}, 1),
		changed:   make(chan struct{}, 1),
	}
}

// Requests returns what a service must listen to.
func (h *Host) Requests() agent.Requests {
	return agent.Requests{Poll: h.polls, Run: h.run, Signalled: h.signalled, Changed: h.changed}
}

// request leaves a request, unless one is already waiting.
func request[T any](requests chan T, value T) {
	select {
	case requests <- value:
	default:
	}
}

// Follow implements agent.Results.
func (h *Host) Follow(sources []source.Collected) {
	var docs []source.Document
	for _, from := range sources {
		docs = append(docs, from.Documents...)
	}
	doc := results.DocumentWithList(docs)
	spec := sourceOf(sources, doc)

	h.mu.Lock()
	defer h.mu.Unlock()

	isNewSource := spec.Source != h.source.Source
	h.source = spec

	opts, store, isNew := h.options()
	if h.isStopped {
		return
	}
	if isNew || isNewSource || h.manager == nil {
		h.configure(h.connect(opts, store))
	}

	list := results.ListIn([]source.Document{doc})
	h.manager.Observe(results.Poll{List: &list})
}

// sourceOf returns the source to poll for the list in doc. The boot metadata's empty list is not Heat's last word.
func sourceOf(sources []source.Collected, doc source.Document) source.Spec {
	hasDoc := func(from source.Collected) bool { return slices.Contains(from.Documents, doc) }
	at := slices.IndexFunc(sources, hasDoc)

	if at < 0 || !sources[at].Transport && doc.Value.Get(deployment.Key) == jsondoc.NewArray() {
		isTransport := func(from source.Collected) bool { return isUsableTransport(from.Spec) }
		if transport := slices.IndexFunc(sources, isTransport); transport >= 0 {
			at = transport
		}
	}
	if len(sources) == 0 {
		return source.Spec{}
	}

	return sources[max(at, 0)].Spec
}

// connect gives opts the ways to ask things of the agent.
func (h *Host) connect(opts results.Options, store cache.Cache) results.Options {
	spec := h.source
	link := results.Agent{Command: opts.Agent.Command, CacheDir: store.Dir}
	opts.Agent = &link

	if h.isService {
		link.RequestPoll = func() { request(h.polls, spec.Name) }
		link.RequestRun = func() { request(h.run, struct{}{}) }
		link.Signalled = func() { request(h.signalled, struct{}{}) }
		link.Changed = func() { request(h.changed, struct{}{}) }

		return opts
	}

	var poller listPoller
	opts.Poll = func(ctx context.Context) (results.List, error) {
		list, err := poller.poll(ctx, store, spec)
		if err != nil {
			return list, fmt.Errorf("%s: %w", spec.Name, err)
		}

		return list, nil
	}

	return opts
}

func (h *Host) configure(opts results.Options) {
	if h.manager != nil && opts.Dir == h.dir {
		h.manager.Configure(opts)

		return
	}

	if h.manager != nil {
		h.manager.Stop()
	}

	self, _ := json.Marshal(opts.Machine.Self()) // it is only numbers and text
	h.self = string(self)
	h.manager = results.NewManager(opts)
	h.dir = opts.Dir
}

// A listPoller polls a source for its list, and writes and consumes nothing. Each batch of results needs a poll, so it
// reads a list only if that has changed. The Manager makes one poll at a time.
type listPoller struct {
	peeker agent.Peeker
	docs   []source.Document
	list   results.List
}

func (p *listPoller) poll(ctx context.Context, store cache.Cache, spec source.Spec) (results.List, error) {
	if spec.Source == nil {
		return results.List{}, nil
	}

	// The attempt that needs this poll is itself repeated, so it only waits longer for a Heat that is slow.
	ctx = retry.With(ctx, retry.Policy{LongerTimeoutUntil: time.Now().Add(5 * time.Minute)})
	docs, err := p.peeker.Peek(ctx, store, spec)

	if !slices.Equal(docs, p.docs) {
		p.docs, p.list = slices.Clone(docs), results.ListIn(docs)
	}

	return p.list, err
}

// Polled implements agent.Results.
func (h *Host) Polled(name string, began time.Time, err error) {
	h.mu.Lock()
	manager, isListSource := h.manager, name == h.source.Name
	h.mu.Unlock()

	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	if manager != nil && isListSource {
		manager.Observe(results.Poll{Began: began, Err: err})
	}
}

// ask returns what the Manager answers, or zero if there is none.
func ask[T any](h *Host, question func(*results.Manager) T) (answer T) {
	h.mu.Lock()
	manager := h.manager
	h.mu.Unlock()

	if manager == nil {
		return answer
	}

	return question(manager)
}

// Ready implements agent.Results.
func (h *Host) Ready() string { return ask(h, (*results.Manager).Ready) }

// Waiting implements agent.Results.
func (h *Host) Waiting() string { return ask(h, (*results.Manager).Waiting) }

// RetryNow implements agent.Results.
func (h *Host) RetryNow() {
	ask(h, func(m *results.Manager) bool {
		m.RetryNow()

		return true
	})
}

// CommandStarting implements agent.Results.
func (h *Host) CommandStarting() string {
	return ask(h, func(m *results.Manager) string {
		m.CommandStarting()

		return h.self
	})
}

// CommandEnded implements agent.Results.
func (h *Host) CommandEnded() (failure, hold string) {
	ending := ask(h, (*results.Manager).CommandEnded)

	return ending.Failure, ending.Held
}

// Flush is results.Manager.Flush, for the end of a one-shot run.
func (h *Host) Flush(ctx context.Context) error {
	return ask(h, func(m *results.Manager) error { return m.Flush(ctx) })
}

// Stop stops the Manager. It may be called more than once.
func (h *Host) Stop() {
	h.mu.Lock()
	defer h.mu.Unlock()

	if h.manager != nil {
		h.manager.Stop()
	}
	h.manager = nil
	h.isStopped = true
}
