package transport

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func drip(w http.ResponseWriter, r *http.Request) {
	for retry.Sleep(r.Context(), time.Second) {
		fmt.Fprint(w, " ")
		_ = http.NewResponseController(w).Flush()
	}
}

func cutOff(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "100")
	fmt.Fprint(w, "short")
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func quoteInFault(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusBadRequest)
	fmt.Fprintf(w, "<ErrorResponse><Error><Code>Odd</Code><Message>no the-signature in %s</Message></Error>"+
		"</ErrorResponse>", r.RequestURI)
}

func redirectToItself(w http.ResponseWriter, r *http.Request) {
	http.Redirect(w, r, r.RequestURI, http.StatusFound)
}

func TestFaultsAreExplained(t *testing.T) {
	tests := map[string]struct {
		handler   http.HandlerFunc
		code      problem.Code
		says      string
		retryable bool
	}{
		"stalls": {
			handler: testkit.Hang, code: problem.ConnectionTimeout, says: "timed out waiting", retryable: true,
		},
		"drips":    {handler: drip, code: problem.ConnectionTimeout, says: "timed out reading", retryable: true},
		"cut off":  {handler: cutOff, code: problem.ConnectionFailed, says: "cut off: unexpected EOF", retryable: true},
		"hangs up": {handler: hangUp, code: problem.ConnectionFailed, says: "without a reply", retryable: true},
		"too much": {
			handler: testkit.Answer(200, strings.Repeat("x", 1001)),
			code:    problem.TooLarge,
			says:    "limit of 1000 bytes",
		},
		"unending": {
			handler: testkit.Answer(200, strings.Repeat("x", 1<<20)),
			code:    problem.TooLarge,
			says:    "max_metadata_size",
		},
		"a gateway": {
			handler:   testkit.Answer(502, "<html>the-signature</html>"),
			code:      problem.Unavailable,
			says:      "502 Bad Gateway",
			retryable: true,
		},
		"echoes": {handler: quoteInFault, code: problem.Rejected, says: "400 Odd: no *** in"},
		"loops":  {handler: redirectToItself, code: problem.Redirected, says: "more than 5"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := newClient(t, tlspolicy.Options{})
				servePipes(t, client, test.handler, nil)

				_, err := client.Get(t.Context(), "http://heat.test"+query)
				testkit.Problem(t, err, test.code, test.says, "http://heat.test")
				testkit.Lacks(t, problem.Describe(err), "the-signature")
				_, retryable := retry.IsRetryable(err)
				testkit.Equal(t, "retryable", retryable, test.retryable)
			})
		})
	}
}

func TestAClosedPort(t *testing.T) {
	_, err := newClient(t, tlspolicy.Options{}).Get(t.Context(), testkit.ClosedURL(t))
	testkit.Problem(t, err, problem.ConnectionRefused, "nothing is listening")
}

func TestAPlainPort(t *testing.T) {
	address := strings.Replace(testkit.Serve(t, http.NotFoundHandler(), nil), "http", "https", 1)
	_, err := newClient(t, tlspolicy.Options{}).Get(t.Context(), address)
	testkit.Problem(t, err, problem.PlainPort, "plain HTTP")
}

func TestAFaultReadsTheSameEachTime(t *testing.T) {
	faults := map[string]error{
		"failed connecting: no route to host": &net.OpError{
			Op:     "dial",
			Source: &net.TCPAddr{Port: 40123},
			Err:    syscall.EHOSTUNREACH,
		},
		"cannot look up heat.test: connection refused": &net.DNSError{
			Name: "heat.test",
			Err:  "read udp 127.0.0.1:40123->127.0.0.1:53: read: connection refused",
		},
	}
	for want, fault := range faults {
		client := newClient(t, tlspolicy.Options{})
		client.connect = func(context.Context, string, string) (net.Conn, error) { return nil, fault }

		_, err := client.Get(t.Context(), "http://heat.test")
		testkit.Equal(t, "error", fmt.Sprint(err), "http://heat.test: "+want)
	}
}

func TestAServerThatEchoesTheRequestDoesNotRevealIt(t *testing.T) {
	client := newClient(t, tlspolicy.Options{})
	client.connect = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			line, _ := bufio.NewReader(far).ReadString('\n')
			fmt.Fprint(far, line)
		}()
		return near, nil
	}

	_, err := client.Get(t.Context(), "http://heat.test"+query)
	testkit.Problem(t, err, problem.ConnectionFailed, "failed waiting for the reply", "malformed HTTP")
	testkit.Lacks(t, err.Error(), "the-signature", `"`)
}
