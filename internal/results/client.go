package results

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// hostInterval is how often the host is looked for while another process has the lock and does not answer.
const hostInterval = 50 * time.Millisecond

// A Client reaches the Manager, and becomes its host whenever there is none. Its methods must not be called
// concurrently. The caller must call Stop.
type Client struct {
	opts Options
	list List

	connection *connection
	// host is nil unless this process is the host.
	host *Manager

	// caller is nil before Open. welcome is zero until the present host knows of it.
	caller  *Caller
	welcome Welcome
}

// NewClient returns a Client for a command that was given list. opts are for a Manager of its own.
func NewClient(opts Options, list List) *Client {
	return &Client{opts: opts, list: list, connection: opts.newConnection()}
}

// Stop gives up the connection, or the lock if this process is the host.
func (c *Client) Stop() {
	c.connection.close()
	if c.host != nil {
		c.host.Stop()
	}
}

// call calls a method of the Manager, wherever that is. Each method bears being called again after its host has
// stopped.
func call[Arg, Value any](
	ctx context.Context, c *Client, path string, method func(*Manager, context.Context, Arg) (Value, error), arg Arg,
) (Value, error) {
	for attempt := 0; ; attempt++ {
		var value Value

		err := c.reopen(ctx)
		if err == nil {
			value, err = callOnce(ctx, c, path, method, arg)
		}
		if !errors.Is(err, errHostGone) {
			return value, err
		}
		if ctx.Err() != nil {
			return value, context.Cause(ctx)
		}

		if err := c.findHost(ctx, attempt); err != nil {
			return value, err
		}
	}
}

func callOnce[Arg, Value any](
	ctx context.Context, c *Client, path string, method func(*Manager, context.Context, Arg) (Value, error), arg Arg,
) (Value, error) {
	if c.host != nil {
		return method(c.host, ctx, arg)
	}

	return post[Value](ctx, c.connection, path, arg)
}

// reopen introduces the caller to a host that has yet to hear of it.
func (c *Client) reopen(ctx context.Context) (err error) {
	if c.caller != nil && c.welcome == (Welcome{}) {
		c.welcome, err = callOnce(ctx, c, "/open", (*Manager).openSession, *c.caller)
	}

	return err
}

// findHost makes this process the host, or waits a moment for the one that has the lock.
func (c *Client) findHost(ctx context.Context, attempt int) error {
	// An agent gives up the socket only when it has been told to stop.
	if c.caller != nil && c.caller.Agent == c.welcome.Host && c.welcome != (Welcome{}) {
		c.caller.IsAgentStopping = true
	}
	c.welcome = Welcome{}

	host := NewManager(c.opts)
	host.mu.Lock()
	host.list = c.list
	err := host.host()

	// A folder that cannot be written must not keep notify's result from Heat.
	if c.caller == nil && problem.CodeOf(err) == problem.MarkersUnusable {
		_ = host.open()
		host.start()
		err = nil
	}
	host.mu.Unlock()

	if err == nil {
		c.host = host

		return nil
	}

	host.Stop()
	if !errors.Is(err, errOtherHost) {
		return err
	}

	if attempt == int(time.Second/hostInterval) {
		c.opts.Log.Info("waiting for another deploy")
	}
	if !retry.Sleep(ctx, hostInterval) {
		return context.Cause(ctx)
	}

	return nil
}

func from[T any](c *Client, arg T) request[T] { return request[T]{From: c.caller.Process, Arg: arg} }

// Open starts the session of caller, whose process and list it fills in. If the process ends without Close, the agent
// runs its command again.
func (c *Client) Open(ctx context.Context, caller Caller) (Welcome, error) {
	c.caller = &caller
	c.caller.Process = c.opts.Machine.Self()
	c.caller.Path, _ = filepath.Abs(c.list.Path) // the host reports a list that it cannot find
	for _, d := range c.list.Deployments {
		c.caller.IDs = append(c.caller.IDs, d.ID)
	}

	for attempt := 0; ; attempt++ {
		err := c.reopen(ctx)
		if !errors.Is(err, errHostGone) {
			return c.welcome, err
		}

		if err := c.findHost(ctx, attempt); err != nil {
			return Welcome{}, err
		}
	}
}

// IsUnderService reports whether the host is the service that started this process, and will finish what it leaves.
func (c *Client) IsUnderService() bool { return c.welcome.UnderService }

// Pending returns what there is to do. phases is nil unless the caller is refresh.
func (c *Client) Pending(ctx context.Context, phases *Phases) (Queue, error) {
	return call(ctx, c, "/pending", (*Manager).pending, from(c, phases))
}

// Begin starts a run, unless the Grant has a refusal.
func (c *Client) Begin(ctx context.Context, start Start) (Grant, error) {
	return call(ctx, c, "/begin", (*Manager).begin, from(c, start))
}

// Progress records news of a run. It leaves no host behind, so that an agent which the script restarts can take over.
func (c *Client) Progress(ctx context.Context, news Progress) error {
	wasHost := c.host != nil
	_, err := call(ctx, c, "/progress", (*Manager).progress, from(c, news))

	if c.host != nil && !wasHost {
		c.host.Stop()
		c.host = nil
		c.welcome = Welcome{}
	}

	return err
}

// Lease returns a context that ends, with the reason as its cause, when the run of id must. The caller must call
// release once the run has ended.
func (c *Client) Lease(id string) (lease context.Context, release func()) {
	lease, end := context.WithCancelCause(context.Background())
	watching, stopWatching := context.WithCancel(context.Background())

	// Only a service polls during a run, so only a service ends one. A restart makes it another process.
	var watcher sync.WaitGroup
	if c.host == nil {
		watcher.Go(func() {
			connection := c.opts.newConnection()
			defer connection.close()

			for retry.Sleep(watching, min(watchInterval, c.opts.Interval)) {
				if reason, err := post[string](watching, connection, "/stop", id); err == nil {
					end(errors.New(reason))

					return
				}
			}
		})
	}

	return lease, func() {
		stopWatching()
		watcher.Wait()
		end(nil)
	}
}

// Finish hands a result over, and reports whether the machine is to reboot for it.
func (c *Client) Finish(ctx context.Context, result Result) (isRebooting bool, err error) {
	return call(ctx, c, "/finish", (*Manager).finish, from(c, result))
}

// Excuse says why a step that has failed should fail no deployment, or returns "".
func (c *Client) Excuse(ctx context.Context) (string, error) {
	return call(ctx, c, "/excuse", (*Manager).excuse, from(c, struct{}{}))
}

// Close ends the session. Unless a service will finish them, it returns one line for each deployment that is pending.
func (c *Client) Close(ctx context.Context, ending Ending) (pending []string, err error) {
	return call(ctx, c, "/close", (*Manager).closeSession, from(c, ending))
}

// Notify returns nil once Heat has a result for d. A passing fault is retried for retryTime.
func (c *Client) Notify(
	ctx context.Context, d deployment.Deployment, result jsondoc.Value, retryTime time.Duration,
) error {
	notice := Notice{
		Deployment: d.Value.Compact(),
		Result:     deployment.ForHeat(result, d).Compact(),
		RetryTime:  retryTime,
	}

	if _, err := call(ctx, c, "/notify", (*Manager).notify, notice); err != nil {
		return fmt.Errorf("%w: %w", ErrUndelivered, err)
	}

	return nil
}

// NoteSignal tells the service, if there is one, that a wait condition has been signalled. It is only a hint: without
// it, a later poll finds the change.
func (c *Client) NoteSignal(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, watchInterval)
	defer cancel()

	_, _ = post[struct{}](ctx, c.connection, "/signalled", struct{}{})
}
