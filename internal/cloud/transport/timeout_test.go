package transport

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A slowServer answers after its delay, and notes the seconds that each request was given.
type slowServer struct {
	delay time.Duration
	// isAbsent makes it a host that never accepts a connection.
	isAbsent bool
	given    []float64
}

type someConn struct{ net.Conn }

func (someConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(netip.AddrPort{}) }

func (s *slowServer) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	deadline, _ := ctx.Deadline()
	s.given = append(s.given, time.Until(deadline).Seconds())

	if !s.isAbsent {
		httptrace.ContextClientTrace(ctx).GotConn(httptrace.GotConnInfo{Conn: someConn{}})
	}
	if !retry.Sleep(ctx, s.delay) {
		return nil, ctx.Err()
	}

	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func (s *slowServer) client(longest time.Duration) *Client {
	log, _ := testkit.Log()

	return New(Options{Timeout: 10 * time.Second, MaxTimeout: longest, MaxBody: 1, Log: log, Network: s})
}

func TestATimeoutGrowsUpToItsBound(t *testing.T) {
	const longest = 80 * time.Second

	tests := map[string]struct {
		server    slowServer
		longest   time.Duration
		isOneShot bool
		isSlow    bool
		calls     int
		want      string
	}{
		"a service":   {server: slowServer{delay: 25 * time.Second}, longest: longest, calls: 4, want: "[10 20 40 40]"},
		"no answer":   {server: slowServer{delay: time.Hour}, longest: longest, calls: 5, want: "[10 20 40 80 80]"},
		"it is fixed": {server: slowServer{delay: 25 * time.Second}, calls: 2, want: "[10 10]"},
		"known slow":  {server: slowServer{delay: time.Minute}, longest: longest, isSlow: true, calls: 1, want: "[80]"},
		"one shot":    {server: slowServer{delay: time.Hour}, longest: longest, isOneShot: true, want: "[10 20]"},
		"one, fixed":  {server: slowServer{delay: time.Hour}, isOneShot: true, want: "[10]"},
		"one, no host": {
			server:    slowServer{delay: time.Hour, isAbsent: true},
			longest:   longest,
			isOneShot: true,
			want:      "[10]",
		},
	}
	for name, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			policy := retry.Policy{Slow: test.isSlow}
			if test.isOneShot {
				policy = retry.For(10*time.Second, time.Minute)
			}

			client := test.server.client(test.longest)
			for range max(test.calls, 1) {
				_, _ = client.Get(retry.With(t.Context(), policy), "http://heat.test") // some are meant to fail
			}

			testkit.Equal(t, name, fmt.Sprint(test.server.given), test.want)
		})
	}
}

func TestATimeoutShrinksAfterManyQuickReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowServer{delay: time.Hour}
		client := server.client(time.Minute)
		_, _ = client.Get(t.Context(), "http://heat.test") // it times out

		server.delay = time.Second
		for range quickRepliesToReset + 1 {
			_, err := client.Get(t.Context(), "http://heat.test")
			testkit.Check(t, err)
		}

		testkit.Equal(t, "the last two", fmt.Sprint(server.given[quickRepliesToReset:]), "[20 10]")
	})
}
