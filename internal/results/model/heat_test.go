package model

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// The rules here are those of Heat's software_deployment.py, signal_responder.py and service_software_config.py.

const (
	byCFN   = "CFN_SIGNAL"
	byHeat  = "HEAT_SIGNAL"
	bySwift = "TEMP_URL_SIGNAL"
	byZaqar = "ZAQAR_SIGNAL"
)

// A script is what a config does when it runs.
type script struct {
	takes  time.Duration
	status int
	// notifies makes it call notify halfway. reboots is how often it exits with its reboot_code first.
	notifies bool
	reboots  int
	// ignoresTerm makes it wait for SIGKILL.
	ignoresTerm bool
	// text tells two scripts apart, and options is JSON.
	text, options string
}

// A config is one action of one row. Heat derives a new one for each.
type config struct {
	script
	id, action string
	row        *row
	created    time.Time
	// byOurSignal says that Heat made it while acting on a signal.
	byOurSignal bool

	// outcome is "" while Heat waits. from is the config whose result settled it.
	outcome string
	from    *config
	result  jsondoc.Value
}

// A row is a deployment in Heat's database. An update in place keeps it, and with it the object and the queue.
type row struct {
	id, resource, transport string
	config                  *config
	// stored is the Swift object, or the Zaqar queue.
	stored []message
}

// A message is a signal that has reached the cloud.
type message struct {
	from   *config
	result jsondoc.Value
	at     time.Time
	// excuse says why the guest could not know that it would settle another config, or is "".
	excuse string
	// expires is zero but in a queue.
	expires time.Time
}

// A version is the list of deployments as it stood from one moment on.
type version struct {
	at      time.Time
	configs []*config
	list    jsondoc.Value
}

type heat struct {
	t *testing.T
	// mu guards the whole world, the guest too.
	mu    sync.Mutex
	trace []string
	began time.Time

	rows     []*row
	configs  map[string]*config
	versions []version
	// excusedAt is when a wrong verdict was last excused. What Heat does next is no fault of the guest's either.
	excusedAt time.Time
	// judge is told of each config that a message settles.
	judge func(*config, message)
}

func newHeat(t *testing.T) *heat {
	h := &heat{t: t, began: time.Now(), configs: map[string]*config{}}
	h.publish()

	return h
}

func (h *heat) with(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()

	change()
}

func (h *heat) note(format string, args ...any) {
	h.trace = append(h.trace, fmt.Sprintf("%10.3f ", time.Since(h.began).Seconds())+fmt.Sprintf(format, args...))
}

func (h *heat) addRow(resource, transport string) *row {
	r := &row{id: fmt.Sprint("row", len(h.configs)), resource: resource, transport: transport}
	h.rows = append(h.rows, r)

	return r
}

// newestRow returns the row that a signal by name reaches, or nil.
func (h *heat) newestRow(resource string) *row {
	for _, r := range slices.Backward(h.rows) {
		if r.resource == resource {
			return r
		}
	}

	return nil
}

// start gives r a new config, and waits for its signal.
func (h *heat) start(r *row, action string, s script, byOurSignal bool) *config {
	c := &config{script: s, id: fmt.Sprint("c", len(h.configs)), action: action, row: r, created: time.Now()}
	c.byOurSignal = byOurSignal && time.Since(h.excusedAt) > 5*time.Second
	h.configs[c.id] = c

	r.config = c
	h.note("heat: %s is %s of %s (%s, %s) %+v", c.id, action, r.resource, r.id, r.transport, s)
	h.publish()

	return c
}

func (h *heat) remove(r *row) {
	h.note("heat: %s is deleted", r.id)
	h.rows = slices.DeleteFunc(h.rows, func(other *row) bool { return other == r })
	h.publish()
}

func (h *heat) publish() {
	v := version{at: time.Now()}
	for _, r := range h.rows {
		v.configs = append(v.configs, r.config)
	}

	// Heat sorts by name, and a name ends in random letters. Here the newer config comes first half of the time.
	nameOf := func(c *config) string { return c.row.resource + "-" + c.id[len(c.id)-1:] + c.id }
	slices.SortFunc(v.configs, func(a, b *config) int { return strings.Compare(nameOf(a), nameOf(b)) })

	var items []string
	for _, c := range v.configs {
		items = append(items, c.json(nameOf(c)))
	}
	v.list = testkit.JSON(h.t, "["+strings.Join(items, ",")+"]")
	h.versions = append(h.versions, v)
}

func (c *config) json(name string) string {
	inputs := []string{
		"deploy_action", c.action, "deploy_server_id", "server", "deploy_stack_id", "demo/1",
		"deploy_resource_name", c.row.resource, "deploy_signal_transport", c.row.transport,
	}
	login := []string{"deploy_auth_url", "https://keystone.test", "deploy_user_id", c.row.id, "deploy_project_id", "p"}

	switch c.row.transport {
	case byCFN:
		inputs = append(inputs, "deploy_signal_id", "https://heat.test/"+c.row.resource+"?AWSAccessKeyId="+c.row.id)
	case bySwift:
		inputs = append(inputs, "deploy_signal_id", "https://swift.test/"+c.row.id+"?temp_url_sig=1")
	case byHeat:
		inputs = append(inputs, login...)
	case byZaqar:
		inputs = append(append(inputs, login...), "deploy_queue_id", c.row.id)
	}

	var members []string
	for pair := range slices.Chunk(inputs, 2) {
		members = append(members, fmt.Sprintf(`{"name": %q, "value": %q}`, pair[0], pair[1]))
	}

	return fmt.Sprintf(`{"id": %q, "name": %q, "group": "script", "config": %q, "creation_time": %q, `+
		`"options": {%s}, "outputs": [{"name": "ran"}], "inputs": [%s]}`,
		c.id, name, c.text, c.created.UTC().Format(time.RFC3339), c.options, strings.Join(members, ","))
}

// versionAt returns the list that Heat had at a time.
func (h *heat) versionAt(at time.Time) version {
	for _, v := range slices.Backward(h.versions) {
		if !v.at.After(at) {
			return v
		}
	}

	return h.versions[0]
}

// receiver returns the row that a signal of c reaches, or nil.
func (h *heat) receiver(c *config) *row {
	if c.row.transport == bySwift || c.row.transport == byZaqar {
		return c.row
	}

	return h.newestRow(c.row.resource)
}

func (h *heat) receive(m message) {
	switch r := h.receiver(m.from); {
	case r == nil:
	case r.transport == bySwift:
		r.stored = []message{m}
	case r.transport == byZaqar:
		r.stored = append(r.stored, m)
	default:
		h.settle(r.config, m)
	}
}

// look is what Heat does about once a second while it waits for c.
func (h *heat) look(c *config) {
	r := c.row
	r.stored = slices.DeleteFunc(r.stored, func(m message) bool {
		return r.transport == bySwift && m.at.Before(c.created) || r.transport == byZaqar && time.Now().After(m.expires)
	})

	if len(r.stored) > 0 && c.outcome == "" {
		h.settle(c, r.stored[0])
		r.stored = r.stored[1:]
	}
}

// settle ends c with the first signal that comes, whoever sent it.
func (h *heat) settle(c *config, m message) {
	if c.outcome != "" {
		h.note("heat: a signal of %s is dropped", m.from.id)

		return
	}

	c.outcome, c.from, c.result = "COMPLETE", m.from, m.result
	if deployment.StatusOf(m.result) != "0" {
		c.outcome = "FAILED"
	}
	h.note("heat: %s is %s by the result of %s", c.id, c.outcome, m.from.id)
	h.judge(c, m)
}

// await returns c's outcome, which is TIMEOUT if no signal has come by the deadline.
func (h *heat) await(c *config, deadline time.Time) (outcome string) {
	for outcome == "" {
		time.Sleep(time.Second)

		h.with(func() {
			h.look(c)
			if c.outcome == "" && time.Now().After(deadline) {
				c.outcome = "TIMEOUT"
				h.note("heat: gives up on %s", c.id)
			}
			outcome = c.outcome
		})
	}

	return outcome
}
