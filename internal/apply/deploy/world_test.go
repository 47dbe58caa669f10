package deploy

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// A modelConfig is one config in the model of Heat.
type modelConfig struct {
	id       string
	resource int
	// second is its creation_time. serial orders the configs, as only Heat can.
	second int
	serial int
	// rerun says that it asks to be run again after it is cut short.
	rerun bool
	// group is "script", or one that the phases answer for.
	group string

	// applied says that all the phases have succeeded with it, and spoilt that a step has failed with it.
	applied bool
	spoilt  bool
	// status is the first that Heat heard.
	status string

	runs     int
	cutShort int
	heard    bool
	// successors are the newer configs of its resource that deploy has seen.
	successors []*modelConfig
}

func (c *modelConfig) json() string {
	option := "null"
	if c.rerun {
		option = `"rerun"`
	}

	created := time.Date(2026, 1, 1, 0, 0, c.second, 0, time.UTC).Format(time.RFC3339)
	own := inputs(input("deploy_stack_id", "demo/1"), input("deploy_resource_name", fmt.Sprint("r", c.resource)))
	own = strings.Replace(own, "https://heat.test/", "https://heat.test/"+c.id, 1)

	return item(c.id, "", own, `"creation_time": "`+created+`"`, `"options": {"on_interrupt": `+option+"}",
		`"group": "`+c.group+`"`)
}

// A world is Heat, the network, and a guest whose power may go.
type world struct {
	dir    string
	random *rand.Rand

	mu sync.Mutex
	// Heat.
	configs map[string]*modelConfig
	listed  []*modelConfig
	history [][]*modelConfig
	second  int

	// The network.
	refusing  bool
	pollsDown bool

	// The guest. Its command is refresh or deploy.
	refreshes bool
	// recalled is the list with which the phases last succeeded and left something pending.
	recalled string
	seen     listing.Listing
	elapsed  time.Duration
	boots    int
	// calm turns off all that may happen during a run.
	calm bool
	// stop ends the deploy that is running, and disk is what it had written by then.
	stop context.CancelFunc
	disk map[string]string
	// isPowerCut says that nothing after that moment reached the disk.
	isPowerCut bool

	faults []string
	trace  []string
}

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

// newest returns the config that Heat waits for on a resource, or nil.
func (w *world) newest(resource int) *modelConfig {
	var found *modelConfig
	for _, c := range w.listed {
		if c.resource == resource && (found == nil || c.serial > found.serial) {
			found = c
		}
	}

	return found
}

func (w *world) unlist(gone func(*modelConfig) bool) {
	w.listed = slices.DeleteFunc(slices.Clone(w.listed), gone)
}

// changeHeat does one thing that a stack's owner or Heat itself may do.
func (w *world) changeHeat() {
	resource := w.random.IntN(3)
	newest := w.newest(resource)
	isOfResource := func(c *modelConfig) bool { return c.resource == resource }

	switch choice := w.random.IntN(10); {
	case choice < 6:
		// An update in place drops the old config at once. One after a failure keeps it listed.
		if choice < 2 {
			w.unlist(isOfResource)
		}
		w.second += min(w.random.IntN(6), 1)

		c := &modelConfig{resource: resource, second: w.second, serial: len(w.configs), rerun: w.random.IntN(4) == 0}
		c.id = fmt.Sprint("c", c.serial)
		c.group = w.pickGroup()
		w.configs[c.id] = c
		w.listed = append(slices.Clone(w.listed), c)
	case choice < 8: // the clean-up after an update
		w.unlist(func(c *modelConfig) bool { return isOfResource(c) && c != newest })
	case choice < 9: // a rollback
		w.unlist(func(c *modelConfig) bool { return c == newest })
	default:
		w.unlist(isOfResource)
	}

	w.history = append(w.history, w.listed)
	w.note("Heat lists %s", describe(w.listed))
}

func describe(list []*modelConfig) string {
	var words []string
	for _, c := range list {
		words = append(words, fmt.Sprintf("%s(r%d at %d)", c.id, c.resource, c.second))
	}

	return strings.Join(words, " ")
}

// receive gives the guest a list, in any order.
func (w *world) receive(list []*modelConfig) {
	var items []string
	for _, i := range w.random.Perm(len(list)) {
		items = append(items, list[i].json())
	}

	value, _ := jsondoc.Parse([]byte("[" + strings.Join(items, ",") + "]"))
	w.seen = listing.Listing{Document: "cfn", Deployments: deployment.List(value)}
	w.note("the guest gets %s", describe(list))
}

// poll is one of the service's. It may be answered from the past.
func (w *world) poll() {
	switch {
	case w.pollsDown:
	case w.random.IntN(4) == 0:
		w.receive(w.history[max(len(w.history)-1-w.random.IntN(5), 0)])
	default:
		w.receive(w.listed)
	}
}

func (w *world) Newest() (listing.Listing, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()

	return w.seen, false
}

func (w *world) Confirm(context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()

	if w.pollsDown {
		return listing.ErrUnconfirmed
	}
	w.receive(w.listed)

	return nil
}

// noteSuccessors records which replacements a list has shown.
func (w *world) noteSuccessors(list listing.Listing) {
	for _, d := range list.Deployments {
		successor := w.configs[d.ID]
		for _, c := range w.configs {
			if c.resource == successor.resource && c.second < successor.second {
				c.successors = append(c.successors, successor)
			}
		}
	}
}

// checkCurrent notes a fault if c is acted on although a successor that was seen is still Heat's choice.
func (w *world) checkCurrent(c *modelConfig, verb string) {
	w.note("%s is %s", c.id, verb)

	for _, successor := range c.successors {
		if slices.Contains(w.listed, successor) {
			w.faults = append(w.faults, fmt.Sprintf("%s was %s after %s had been seen", c.id, verb, successor.id))
		}
	}
}

func (w *world) send(ctx context.Context, signal signal.Signal) error {
	w.mu.Lock()
	defer w.mu.Unlock()

	if ctx.Err() != nil || w.refusing {
		return errors.New("refused")
	}

	c := w.configs[filepath.Base(signal.Target.URL)]
	w.checkCurrent(c, "signalled")
	status := deployment.StatusOf(signal.Result)
	if c.group == "script" && status == "0" && (outputOf(signal) != c.id || c.runs == c.cutShort) {
		w.faults = append(w.faults, c.id+" succeeded without finishing a run")
	}
	w.checkReport(c, status)
	c.heard = true

	// Heat has it, but the guest may not live to record that.
	w.maybeStop(12)

	return nil
}
