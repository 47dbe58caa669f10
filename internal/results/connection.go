package results

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// A connection makes one call at a time to the host's socket. It stays connected, so a script may delete the socket.
//
// An http.Transport would hand each call between three goroutines, which costs more than the call.
type connection struct {
	machine Machine
	path    string

	// conn is nil until the next call dials.
	conn    net.Conn
	replies *bufio.Reader
}

func (o Options) newConnection() *connection {
	return &connection{machine: o.Machine, path: o.socketFile()}
}

func (c *connection) close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// post makes one call over c.
func post[Value any](ctx context.Context, c *connection, path string, arg any) (Value, error) {
	var answer reply[Value]

	body, err := json.Marshal(arg)
	if err != nil {
		return answer.Value, err
	}

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://results"+path, bytes.NewReader(body))
	if err != nil {
		return answer.Value, err
	}

	status, body, err := c.roundTrip(request)
	switch {
	case err != nil || status == http.StatusServiceUnavailable:
		c.close()

		return answer.Value, errHostGone

	case status != http.StatusOK:
		c.close()

		return answer.Value, fmt.Errorf("the running agent answers HTTP %d to %s; restart it", status, path)
	}

	if err := json.Unmarshal(body, &answer); err != nil {
		return answer.Value, fmt.Errorf("the running agent's answer to %s cannot be read: %w; restart it", path, err)
	}
	if answer.Error != "" {
		return answer.Value, &problem.Error{Code: answer.Code, Err: errors.New(answer.Error), Fix: answer.Fix}
	}

	return answer.Value, nil
}

// roundTrip sends request and reads the whole reply. The end of the request's context closes the connection, which
// tells the host that nobody waits.
func (c *connection) roundTrip(request *http.Request) (status int, body []byte, err error) {
	ctx := request.Context()
	if err := c.dial(ctx); err != nil {
		return 0, nil, err
	}

	conn := c.conn
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	defer func() {
		if !stopWatching() {
			c.close()
		}
	}()

	if err := request.Write(conn); err != nil {
		return 0, nil, err
	}

	response, err := http.ReadResponse(c.replies, request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()

	body, err = io.ReadAll(response.Body)

	return response.StatusCode, body, err
}

func (c *connection) dial(ctx context.Context) error {
	if c.conn != nil || ctx.Err() != nil {
		return ctx.Err()
	}

	conn, err := c.machine.Dial(ctx, c.path)
	if err != nil {
		return err
	}
	c.conn = conn
	c.replies = bufio.NewReader(conn)

	return nil
}
