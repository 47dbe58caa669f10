package transport

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

// A call is one Request on its way. Its methods are the hooks of go-retryablehttp.
type call struct {
	client *Client
	req    Request
	target *url.URL
	policy retry.Policy

	// reply is that of the attempt under way, once it has been read.
	reply   *Reply
	retries int
	wait    time.Duration
	limit   timeLimit

	// failure is the latest that is worth reporting, and failedReply is its reply, if it had one.
	failure     error
	failedReply *Reply
}

func (c *call) run(ctx context.Context) (*Reply, error) {
	first, err := c.newRequest(ctx, c.target)
	if err != nil {
		return nil, err
	}
	request := &retryablehttp.Request{Request: first}
	request.SetResponseHandler(c.readReply)

	// It is given no Logger, since it would log the URL with its query.
	retrier := retryablehttp.Client{
		HTTPClient:   &http.Client{Transport: c, CheckRedirect: refuseRedirect},
		RetryMax:     c.policy.Retries,
		CheckRetry:   c.checkRetry,
		Backoff:      c.backoff,
		PrepareRetry: c.prepareRetry,
		ErrorHandler: c.giveUp,
	}

	response, err := retrier.Do(request)
	if err != nil {
		// If ctx ends during a wait, the library returns only ctx's error, and the failure says more.
		return c.failedReply, c.failure
	}
	response.Body.Close()
	c.client.timeout.noteReply(time.Since(c.limit.began))
	return c.reply, nil
}

// newRequest returns the request for target, signed now.
func (c *call) newRequest(ctx context.Context, target *url.URL) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, c.req.Method, target.String(), bytes.NewReader(c.req.Body))
	if err != nil {
		return nil, problem.New(problem.SettingsInvalid, "%.20q is not an HTTP method", c.req.Method)
	}

	request.Host = HostHeader(target)
	if c.req.Header != nil {
		request.Header = c.req.Header.Clone()
	}
	request.Header.Set("User-Agent", c.client.opts.UserAgent)

	// net/http would send the URL's user even with no password, or beside a signature in the query.
	request.URL.User = nil

	if c.req.Sign != nil {
		return request, c.req.Sign(request)
	}
	if password, ok := target.User.Password(); ok {
		request.SetBasicAuth(target.User.Username(), password)
	}
	return request, nil
}

// readReply reads the body within the attempt, so that one that is cut off is tried again. It also
// turns an error status into an error, which the library does not.
func (c *call) readReply(response *http.Response) error {
	defer response.Body.Close()

	reply := &Reply{Status: response.StatusCode, Header: response.Header}
	if reply.Status == http.StatusNotModified {
		c.reply = reply
		return nil
	}

	if reply.Status >= http.StatusMultipleChoices {
		reply.Body = readErrorBody(response)
		c.reply = reply
		return explainStatus(reply, c.secrets(response.Request))
	}

	if c.req.download != nil {
		c.reply = reply
		return c.req.download.save(response)
	}

	if err := reply.readBody(response, c.req.Known, c.client.opts.MaxBody); err != nil {
		return c.noteFailure(explainBody(err), true)
	}
	c.reply = reply
	return nil
}

// checkRetry is called when an attempt has its response or its error, and again after readReply.
func (c *call) checkRetry(ctx context.Context, _ *http.Response, err error) (bool, error) {
	if err == nil {
		return false, nil
	}

	// A retry that the deadline cut short says less than the failure before it.
	if c.failure == nil || ctx.Err() == nil {
		c.fail(err)
	}

	asked, retryable := retry.IsRetryable(c.failure)
	if !retryable || ctx.Err() != nil {
		return false, nil
	}

	if c.policy.RetryWithLongerTimeout(c.failure) {
		c.wait = 0
		return true, nil
	}

	var again bool
	c.wait, again = c.policy.Wait(c.retries, asked)
	return again, nil
}

// fail records err without net/http's wrapping, which quotes the URL with its query.
func (c *call) fail(err error) {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	c.failure = err
	c.failedReply = c.reply
}

// backoff replaces the library's, which has no jitter and obeys a Retry-After of any length.
func (c *call) backoff(_, _ time.Duration, _ int, _ *http.Response) time.Duration {
	c.client.opts.Log.Debug("trying again", "after", c.wait.Round(time.Millisecond), "error", c.failure)
	return c.wait
}

// prepareRetry makes request anew, since the library would send the old signature again.
func (c *call) prepareRetry(request *http.Request) error {
	c.retries++
	c.reply = nil

	fresh, err := c.newRequest(request.Context(), c.target)
	if err != nil {
		c.fail(err)
		return err
	}
	*request = *fresh
	return nil
}

// giveUp replaces the library's own last error, which quotes the URL with its query.
func (c *call) giveUp(*http.Response, error, int) (*http.Response, error) {
	return nil, c.failure
}
