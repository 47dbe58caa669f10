// Package heatsim stands in for Heat's cfn API, for selftest and the tests. It checks signatures
// with code of its own, so that it cannot share a mistake with the signer.
package heatsim

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The one stack, resource and access key that a Heat knows.
const (
	Stack     = "demo"
	Resource  = "server"
	AccessKey = "demo-access-key"
	// SignalPath is where signals are accepted.
	SignalPath = "/v1/signal/"
)

// A Heat is an http.Handler that serves one resource's metadata and records signals.
type Heat struct {
	SecretKey string
	// Skew is how far its clock is ahead.
	Skew time.Duration
	// CheckSignals makes it verify the signatures of signals, as it does those of polls.
	CheckSignals bool

	mu      sync.Mutex
	reply   []byte
	polls   int
	signals []Signal
}

// A Signal is one that was received.
type Signal struct {
	// Name is the URL's path after SignalPath.
	Name string
	Body string
}

// SetMetadata sets the resource's metadata, which is JSON text.
func (h *Heat) SetMetadata(metadata string) {
	reply := "<DescribeStackResourceResponse><DescribeStackResourceResult><StackResourceDetail><LogicalResourceId>" + Resource +
		"</LogicalResourceId><Metadata>" + strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(metadata) +
		"</Metadata></StackResourceDetail></DescribeStackResourceResult></DescribeStackResourceResponse>"
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reply = []byte(reply)
}

// Polls returns how many times the metadata was served.
func (h *Heat) Polls() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.polls
}

// Signals returns the signals so far.
func (h *Heat) Signals() []Signal {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.signals)
}

func (h *Heat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now := time.Now().Add(h.Skew)
	w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
	query := r.URL.Query()
	switch name, isSignal := strings.CutPrefix(r.URL.Path, SignalPath); {
	case isSignal && h.CheckSignals && !h.authentic(r, now):
		refuse(w, http.StatusForbidden, "AccessDenied", "Access is denied")
	case isSignal:
		h.takeSignal(w, r, name)
	case r.URL.Path == "/":
		w.WriteHeader(http.StatusMultipleChoices)
		fmt.Fprintf(w, `{"versions": [{"links": [{"rel": "self", "href": %q}]}]}`, "https://"+r.Host+"/v1/")
	case !strings.HasSuffix(r.URL.Path, "/v1/"):
		http.NotFound(w, r)
	case r.Header.Get("Authorization") == "" && !query.Has("Signature"):
		refuse(w, http.StatusBadRequest, "IncompleteSignature", "The request is not signed")
	case !h.authentic(r, now):
		refuse(w, http.StatusForbidden, "AccessDenied", "Access is denied")
	case query.Get("StackName") != Stack:
		refuse(w, http.StatusBadRequest, "InvalidParameterValue", "There is no such stack")
	case query.Get("LogicalResourceId") != Resource:
		refuse(w, http.StatusForbidden, "AccessDenied", "You are not authorized to use this action")
	default:
		h.mu.Lock()
		reply := h.reply
		h.polls++
		h.mu.Unlock()
		w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
		_, _ = w.Write(reply)
	}
}

func (h *Heat) takeSignal(w http.ResponseWriter, r *http.Request, name string) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil {
		refuse(w, http.StatusBadRequest, "InvalidParameterValue", "The body is too large")
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.signals = append(h.signals, Signal{name, string(body)})
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<ErrorResponse><Error><Type>Sender</Type><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, message)
}

// Serve serves handler on a loopback port, over TLS unless config is nil, until stop is called.
func Serve(handler http.Handler, config *tls.Config) (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	if url = "http://" + listener.Addr().String(); config != nil {
		url, listener = "https://"+listener.Addr().String(), tls.NewListener(listener, config)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.Serve(listener) })
	return url, func() {
		server.Close()
		wg.Wait()
	}, nil
}
