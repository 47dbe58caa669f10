package transport

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

const maxRedirects = 5

// maxQuoted is how much of a URL or of a library's error is repeated in a message.
const maxQuoted = 200

// isHTTPS reports whether there is a URL, and TLS is spoken at it.
func isHTTPS(u *url.URL) bool { return u != nil && u.Scheme == "https" }

// attempt sends req once, following the redirects that are safe.
func (c *Client) attempt(ctx context.Context, req Request, target *url.URL) (*Reply, error) {
	for redirects := 0; ; redirects++ {
		reply, err := c.send(ctx, req, target)
		if err != nil {
			return nil, err
		}
		location := reply.Header.Get("Location")
		switch {
		case reply.Status < 300 || reply.Status == http.StatusNotModified:
			return reply, nil
		case reply.Status >= 400 || reply.Status == http.StatusMultipleChoices || location == "":
			return reply, reply.failure()
		case redirects == maxRedirects:
			return nil, problem.New(problem.Redirected, "redirected more than %d times", maxRedirects)
		}
		if target, err = redirect(req, target, location); err != nil {
			return nil, err
		}
	}
}

func redirect(req Request, from *url.URL, location string) (*url.URL, error) {
	to, err := from.Parse(location)
	if err != nil || to.Scheme != "http" && to.Scheme != "https" {
		return nil, problem.New(problem.Redirected, "redirected to something that is not a URL")
	}
	why := ""
	switch {
	case origin(to) == origin(from):
	case from.Scheme == "https" && to.Scheme == "http":
		why = "it goes from https to http"
	case req.Sign != nil || req.Body != nil || len(req.Secrets) > 0 || repeatsQuery(from, location):
		why = "it would carry credentials to another origin"
	}
	if why != "" {
		return nil, problem.New(problem.Redirected, "the redirect to %s is not followed: %s", origin(to), why).
			WithFix("configure the endpoint's final URL, or make the front end pass X-Forwarded-Proto and keep Host")
	}
	return to, nil
}

// repeatsQuery reports whether location holds a value of from's query, such as its signature.
func repeatsQuery(from *url.URL, location string) bool {
	return redact.Text(strings.ReplaceAll(location, "?", "/"), queryValues(from)...) != strings.ReplaceAll(location, "?", "/")
}

// queryValues returns what may be secret in u's query, both as sent and decoded.
func queryValues(u *url.URL) (values []string) {
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, value, hasValue := strings.Cut(pair, "=")
		switch name {
		case "Action", "StackName", "LogicalResourceId", "SignatureMethod", "echo":
			continue
		}
		if !hasValue {
			value = name
		}
		decoded, _ := url.QueryUnescape(value)
		values = append(values, value, decoded)
	}
	return values
}

// origin returns u's scheme and host, without a default port.
func origin(u *url.URL) string { return u.Scheme + "://" + strings.ToLower(HostHeader(u)) }

// HostHeader drops a default port, as proxies and signers do, so that what is signed is what arrives.
func HostHeader(u *url.URL) string {
	if u.Scheme == "https" {
		return strings.TrimSuffix(u.Host, ":443")
	}
	return strings.TrimSuffix(u.Host, ":80")
}

// send makes one request. It makes it again at once when the fault lay with the connection itself:
// a kept one that had died, or a ClientHello too large for a middlebox.
func (c *Client) send(ctx context.Context, req Request, target *url.URL) (*Reply, error) {
	var deadline time.Time
	for tries := 1; ; tries++ {
		r, err := c.route(ctx, target)
		if err != nil {
			return nil, err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(c.opts.Timeout)
		}
		progress := newProgress(r)
		reply, again, err := c.exchange(progress.watch(ctx), deadline, r, progress, req, target)
		if !again || tries == 3 || ctx.Err() != nil {
			return reply, err
		}
		if progress.stage() == reusing { // the time was lost on a dead connection, not by the server
			deadline = time.Time{}
		}
		c.opts.Log.Debug("trying a new connection", "endpoint", origin(target), "error", err)
	}
}

func (c *Client) exchange(ctx context.Context, deadline time.Time, r *route, progress *progress, req Request, target *url.URL) (reply *Reply, again bool, err error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	out, err := c.build(ctx, req, target)
	if err != nil {
		return nil, false, err
	}
	response, err := cmp.Or[http.RoundTripper](c.opts.Network, r.transport).RoundTrip(out)
	if err != nil {
		return nil, c.abandon(progress, err), r.explain(progress, err)
	}
	defer response.Body.Close()
	r.answered.Store(true)
	observe(ctx, progress, response)

	_, signature, _ := strings.Cut(out.Header.Get("Authorization"), "Signature=")
	reply = &Reply{Status: response.StatusCode, Header: response.Header}
	if reply.Status >= 300 {
		reply.secrets = append(append(queryValues(out.URL), signature), req.Secrets...)
		reply.Body, _ = io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status says enough
		return reply, false, nil
	}
	if reply.Body, reply.Same, err = readBody(response, req.Known, c.opts.MaxBody); err != nil {
		return nil, false, explainBody(err)
	}
	return reply, false, nil
}

func (c *Client) build(ctx context.Context, req Request, target *url.URL) (*http.Request, error) {
	out, err := http.NewRequestWithContext(ctx, req.Method, target.String(), bytes.NewReader(req.Body))
	if err != nil {
		return nil, problem.New(problem.SettingsInvalid, "%.20q is not an HTTP method", req.Method)
	}
	out.Host = HostHeader(target)
	if req.Header != nil {
		out.Header = req.Header.Clone()
	}
	out.Header.Set("User-Agent", c.opts.UserAgent)
	if req.Sign != nil {
		return out, req.Sign(out)
	}
	if password, ok := target.User.Password(); ok {
		out.SetBasicAuth(target.User.Username(), password)
	}
	return out, nil
}
