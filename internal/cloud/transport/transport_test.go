package transport

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

const query = "/?temp_url_sig=the-signature"

func newClient(t *testing.T, trust tlspolicy.Options) *Client {
	if trust.Log == nil {
		trust.Log = slog.New(slog.DiscardHandler)
	}
	c := New(Options{Trust: tlspolicy.New(trust), Timeout: time.Minute, MaxBody: 1000, Log: trust.Log})
	t.Cleanup(c.Close)
	return c
}

func TestFaultsAreExplained(t *testing.T) {
	drip := func(w http.ResponseWriter, r *http.Request) {
		for retry.Sleep(r.Context(), 20*time.Millisecond) {
			fmt.Fprint(w, " ")
			_ = http.NewResponseController(w).Flush()
		}
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		code    problem.Code
		says    string
	}{
		"stalls": {testkit.Hang, problem.ConnectionTimeout, "timed out"},
		"drips":  {drip, problem.ConnectionTimeout, "timed out"},
		"cut off": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "short")
		}, problem.ConnectionFailed, "cut off"},
		"hangs up":  {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, problem.ConnectionFailed, "without a reply"},
		"too much":  {testkit.Answer(200, strings.Repeat("x", 1001)), problem.TooLarge, "limit of 1000 bytes"},
		"unending":  {testkit.Answer(200, strings.Repeat("x", 1<<20)), problem.TooLarge, "max_metadata_size"},
		"a gateway": {testkit.Answer(502, "<html>the-signature</html>"), problem.Unavailable, "502 Bad Gateway"},
		"echoes": {func(w http.ResponseWriter, r *http.Request) {
			testkit.Answer(400, "<ErrorResponse><Error><Code>Odd</Code><Message>no the-signature in "+r.RequestURI+"</Message></Error></ErrorResponse>")(w, r)
		}, problem.Rejected, "400 Odd: no *** in"},
		"loops": {func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.RequestURI, http.StatusFound) }, problem.Redirected, "more than 5"},
	} {
		t.Run(name, func(t *testing.T) {
			client := newClient(t, tlspolicy.Options{})
			if c.code == problem.ConnectionTimeout {
				client.opts.Timeout = 200 * time.Millisecond
			}
			address := testkit.Serve(t, c.handler, nil)
			_, err := client.Get(t.Context(), address+query)
			testkit.Problem(t, err, c.code, c.says, address)
			testkit.Lacks(t, problem.Describe(err), "the-signature")
		})
	}
	_, err := newClient(t, tlspolicy.Options{}).Get(t.Context(), testkit.ClosedURL(t))
	testkit.Problem(t, err, problem.ConnectionRefused, "nothing is listening")
}

// scripted returns a client whose server gives each status in turn, and when it was asked.
func scripted(t *testing.T, header http.Header, delay time.Duration, statuses ...int) (*Client, *[]time.Duration) {
	c, began, times := newClient(t, tlspolicy.Options{}), time.Now(), new([]time.Duration)
	c.opts.Network = roundTripper(func(r *http.Request) (*http.Response, error) {
		*times = append(*times, time.Since(began))
		if !retry.Sleep(r.Context(), delay) {
			return nil, r.Context().Err()
		}
		return &http.Response{StatusCode: statuses[min(len(*times), len(statuses))-1], Header: header, Body: http.NoBody}, nil
	})
	return c, times
}

func TestRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		with := func(retries int) context.Context {
			return retry.With(t.Context(), retry.Policy{Retries: retries, MaxWait: 30 * time.Second})
		}
		c, _ := scripted(t, nil, 0, 502, 503, 504, 200)
		signed := 0
		_, err := c.Do(with(5), Request{URL: "http://heat.test", Sign: func(*http.Request) error { signed++; return nil }})
		testkit.Check(t, err)
		testkit.Equal(t, "signatures", signed, 4)

		c, times := scripted(t, nil, 0, 403)
		_, err = c.Get(with(5), "http://heat.test")
		testkit.Problem(t, err, problem.Forbidden)
		testkit.Equal(t, "attempts at a refusal", len(*times), 1)

		for asked, want := range map[string]time.Duration{"7": 7 * time.Second, "86400": 30 * time.Second, "99999999999999999999": 30 * time.Second} {
			c, times = scripted(t, http.Header{"Retry-After": {asked}}, 0, 503)
			_, err = c.Get(with(1), "http://heat.test")
			testkit.Problem(t, err, problem.Unavailable, "503")
			testkit.Equal(t, "times after Retry-After "+asked, fmt.Sprint(*times), fmt.Sprint([]time.Duration{0, want}))
		}

		c, _ = scripted(t, nil, 0, 503)
		ctx, cancel := context.WithTimeout(with(1000), time.Minute)
		defer cancel()
		_, err = c.Get(ctx, "http://heat.test")
		testkit.Problem(t, err, problem.Unavailable, "503")

		c, times = scripted(t, nil, 0, 503)
		_, err = c.Get(retry.With(t.Context(), retry.For(time.Minute, time.Hour)), "http://heat.test")
		testkit.Problem(t, err, problem.Unavailable, "503")
		testkit.Equal(t, "last attempt", (*times)[len(*times)-1], time.Minute)

		c, _ = scripted(t, nil, 9*time.Minute, 200)
		c.opts.Timeout = 10 * time.Minute
		_, err = c.Get(t.Context(), "http://heat.test")
		testkit.Check(t, err)
	})
}

func TestRedirects(t *testing.T) {
	var got atomic.Pointer[http.Request]
	record := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
		} else {
			got.Store(r)
		}
	})
	ca, trust := newCA(t)
	first, second := testkit.Serve(t, record, serverOf(t, ca)), testkit.Serve(t, record, serverOf(t, ca))
	token := Request{Header: http.Header{"X-Auth-Token": {"token"}}, Secrets: []string{"token"}}
	for name, c := range map[string]struct {
		req         Request
		to, refusal string
	}{
		"same origin":           {token, "/next", ""},
		"no credentials":        {Request{}, second + "/next", ""},
		"a token elsewhere":     {token, second, "another origin"},
		"a signature elsewhere": {Request{Sign: func(*http.Request) error { return nil }}, second, "another origin"},
		"the query elsewhere":   {Request{}, second + query, "another origin"},
		"a body elsewhere":      {Request{Method: "POST", Body: []byte("{}")}, second, "another origin"},
		"to http":               {Request{}, testkit.Serve(t, record, nil), "https to http"},
	} {
		t.Run(name, func(t *testing.T) {
			got.Store(nil)
			// The space, which the header drops, keeps the target from being a value of the query.
			c.req.URL = first + query + "&to=" + url.QueryEscape(c.to+" ")
			_, err := newClient(t, trust).Do(t.Context(), c.req)
			if c.refusal != "" {
				testkit.Problem(t, err, problem.Redirected, c.refusal)
				testkit.Equal(t, "followed", got.Load() != nil, false)
				return
			}
			testkit.Check(t, err)
			testkit.Equal(t, "Referer", got.Load().Referer(), "")
			testkit.Equal(t, "token", got.Load().Header.Get("X-Auth-Token"), c.req.Header.Get("X-Auth-Token"))
		})
	}
}

func TestProxyVariablesMeanWhatTheyDoInPython(t *testing.T) {
	for _, c := range []struct{ env, url, want string }{
		{"https_proxy=lower:1 HTTPS_PROXY=upper:1", "https://a.test", "lower:1"},
		{"HTTPS_PROXY=http://upper:1", "https://a.test", "upper:1"},
		{"http_proxy=p:1", "https://a.test", ""},
		{"all_proxy=all:1", "https://127.0.0.1", "all:1"},
		{"all_proxy=p:1 no_proxy=.a.test", "https://a.test", ""},
		{"all_proxy=p:1 no_proxy=x,A.test", "https://b.a.test:8", ""},
		{"all_proxy=p:1 no_proxy=a.test:9", "https://a.test:8", "p:1"},
		{"all_proxy=p:1 NO_PROXY=192.0.2.0/24", "https://192.0.2.7:8", ""},
		{"all_proxy=p:1 no_proxy=2.7", "https://192.0.2.7", "p:1"},
		{"all_proxy=p:1 no_proxy=2001:db8::1", "https://[2001:db8::1]:8", ""},
		{"all_proxy=p:1 no_proxy=*", "https://a.test", ""},
	} {
		target, _ := url.Parse(c.url)
		proxy, err := proxyFor(target, func(name string) string {
			_, rest, _ := strings.Cut(" "+c.env, " "+name+"=")
			value, _, _ := strings.Cut(rest, " ")
			return value
		})
		testkit.Check(t, err)
		if proxy == nil {
			proxy = &url.URL{}
		}
		testkit.Equal(t, c.env+" "+c.url, proxy.Host, c.want)
	}
}

func TestProxyFaults(t *testing.T) {
	var password atomic.Pointer[string]
	refusing := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		password.Store(new(r.Header.Get("Proxy-Authorization")))
		w.WriteHeader(http.StatusProxyAuthRequired)
	}), nil)
	for proxy, code := range map[string]problem.Code{
		"http://u:hunter2@" + refusing[7:]: problem.ProxyRefused, "http://u:hunter2@" + testkit.ClosedURL(t)[8:]: problem.ProxyUnreachable,
		"http://u:hunter2#@p:1": problem.SettingsInvalid,
	} {
		c := newClient(t, tlspolicy.Options{})
		c.opts.Getenv = func(name string) string { return map[string]string{"https_proxy": proxy}[name] }
		_, err := c.Get(t.Context(), "https://heat.test")
		testkit.Problem(t, err, code, "proxy")
		testkit.Lacks(t, problem.Describe(err), "hunter2")
	}
	testkit.Equal(t, "Proxy-Authorization", *password.Load(), "Basic dTpodW50ZXIy")
}

func TestAKeptConnectionThatDiedSilently(t *testing.T) {
	var first atomic.Pointer[string]
	address := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !first.CompareAndSwap(nil, &r.RemoteAddr) && *first.Load() == r.RemoteAddr {
			testkit.Hang(w, r)
		}
	}), nil)
	c := newClient(t, tlspolicy.Options{})
	c.opts.Timeout = time.Second
	for range 2 {
		_, err := c.Get(t.Context(), address)
		testkit.Check(t, err)
	}
}

func TestAMiddleboxThatSwallowsLargeHellos(t *testing.T) {
	ca, trust := newCA(t)
	backend := testkit.Serve(t, testkit.Answer(200, "ok"), serverOf(t, ca))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	defer listener.Close()
	var swallowed atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				hello := make([]byte, 4096)
				n, _ := conn.Read(hello)
				if n > 1000 {
					swallowed.Add(1)
					_, _ = io.Copy(io.Discard, conn)
				} else if server, err := net.Dial("tcp", backend[8:]); err == nil {
					defer server.Close()
					go func() { _, _ = io.Copy(conn, server) }()
					_, _ = io.Copy(server, io.MultiReader(strings.NewReader(string(hello[:n])), conn))
				}
			}()
		}
	}()
	c := newClient(t, trust)
	c.opts.Timeout = 6 * time.Second
	_, err = c.Get(t.Context(), "https://"+listener.Addr().String())
	testkit.Check(t, err)
	testkit.Equal(t, "large hellos", swallowed.Load(), 1)
}

func TestABodyIsTheSameOnlyIfItIs(t *testing.T) {
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat("x", rapid.SampledFrom([]int{0, 511, 40_000}).Draw(t, "length")) + rapid.StringOfN(rapid.RuneFrom([]rune("xy")), 0, 2, 2).Draw(t, "end")
	})
	property.Check(t, func(t *rapid.T) {
		known, sent := text.Draw(t, "known"), text.Draw(t, "sent")
		body, same, err := readBody(&http.Response{Body: io.NopCloser(strings.NewReader(sent)), ContentLength: -1}, []byte(known), 1<<20)
		if err != nil || string(body) != sent || same != (known == sent) {
			t.Fatalf("%d bytes, same = %v, %v", len(body), same, err)
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
