// Package heatsim stands in for Heat's cfn API, for selftest and the tests. It checks signatures
// with code of its own, so that it cannot share a mistake with the signer.
package heatsim

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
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

const (
	// maxSignal is the largest body that Heat takes.
	maxSignal = 1 << 20

	metadataReply = "<DescribeStackResourceResponse><DescribeStackResourceResult><StackResourceDetail>" +
		"<LogicalResourceId>%s</LogicalResourceId><Metadata>%s</Metadata>" +
		"</StackResourceDetail></DescribeStackResourceResult></DescribeStackResourceResponse>"
	errorReply = "<ErrorResponse><Error><Type>Sender</Type>" +
		"<Code>%s</Code><Message>%s</Message></Error></ErrorResponse>"
)

// A Heat is an http.Handler that serves one resource's metadata and records signals.
type Heat struct {
	SecretKey string
	// Skew is how far its clock is ahead.
	Skew time.Duration
	// CheckSignals makes it verify the signatures of signals, as it does those of polls. It may change
	// while Heat is serving.
	CheckSignals atomic.Bool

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
	// Heat leaves quotes as they are, which encoding/xml would not.
	escaped := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(metadata)
	reply := fmt.Appendf(nil, metadataReply, Resource, escaped)

	h.mu.Lock()
	defer h.mu.Unlock()

	h.reply = reply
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

	switch path := r.URL.Path; {
	case strings.HasPrefix(path, SignalPath):
		h.takeSignal(w, r, now)
	case path == "/":
		listVersions(w, r)
	case strings.HasSuffix(path, "/v1/"):
		h.answerPoll(w, r, now)
	default:
		http.NotFound(w, r)
	}
}

// listVersions shows the Host that Heat sees, which a front end may have rewritten.
func listVersions(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusMultipleChoices)
	fmt.Fprintf(w, `{"versions": [{"links": [{"rel": "self", "href": %q}]}]}`, "https://"+r.Host+"/v1/")
}

func (h *Heat) answerPoll(w http.ResponseWriter, r *http.Request, now time.Time) {
	query := r.URL.Query()

	switch {
	case r.Header.Get("Authorization") == "" && !query.Has("Signature"):
		refuse(w, http.StatusBadRequest, "IncompleteSignature", "The request is not signed")
	case !h.isAuthentic(r, now):
		refuseSignature(w)
	case query.Get("StackName") != Stack:
		refuse(w, http.StatusBadRequest, "InvalidParameterValue", "There is no such stack")
	case query.Get("LogicalResourceId") != Resource:
		refuse(w, http.StatusForbidden, "AccessDenied", "You are not authorized to use this action")
	default:
		h.sendMetadata(w)
	}
}

func (h *Heat) sendMetadata(w http.ResponseWriter) {
	h.mu.Lock()
	reply := h.reply
	h.polls++
	h.mu.Unlock()

	w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
	_, _ = w.Write(reply) // the client reports what it missed
}

func (h *Heat) takeSignal(w http.ResponseWriter, r *http.Request, now time.Time) {
	if h.CheckSignals.Load() && !h.isAuthentic(r, now) {
		refuseSignature(w)

		return
	}

	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxSignal))
	if err != nil {
		refuse(w, http.StatusBadRequest, "InvalidParameterValue", "The body is too large")

		return
	}

	h.mu.Lock()
	defer h.mu.Unlock()

	h.signals = append(h.signals, Signal{Name: strings.TrimPrefix(r.URL.Path, SignalPath), Body: string(body)})
}

// refuseSignature gives Heat's one answer to a wrong secret, an unknown key and an old date.
func refuseSignature(w http.ResponseWriter) {
	refuse(w, http.StatusForbidden, "AccessDenied", "Access is denied")
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, errorReply, code, message)
}
