package transport

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

// maxFaultShown is how much of a service's own message is repeated in an error.
const maxFaultShown = 400

// A statusError is a reply whose status is an error.
type statusError struct {
	reply *Reply
	text  string
}

func (e *statusError) Error() string { return e.text }

// Failure returns the reply that err is about, or nil if no server answered.
func Failure(err error) *Reply {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.reply
	}
	return nil
}

// secrets returns what must be masked if the server repeats it in its answer to sent.
func (c *call) secrets(sent *http.Request) []string {
	_, signature, _ := strings.Cut(sent.Header.Get("Authorization"), "Signature=")

	secrets := queryValues(sent.URL)
	secrets = append(secrets, signature)
	return append(secrets, c.req.Secrets...)
}

// explainStatus turns an error status into an error with the service's own code and message. It sets
// reply.ErrorCode.
func explainStatus(reply *Reply, secrets []string) error {
	fault := parseFault(reply.Body)
	reply.ErrorCode = fault.code
	if reply.Status == http.StatusProxyAuthRequired {
		return proxyRefusal("", reply.Status)
	}

	name := cmp.Or(fault.code, http.StatusText(reply.Status))
	text := strings.TrimSpace(fmt.Sprintf("%d %s", reply.Status, name))
	if fault.message != "" {
		text += ": " + strings.Join(strings.Fields(fault.message), " ")
	}
	text = redact.Shorten(redact.Text(text, secrets...), maxFaultShown)
	text = "the server answered " + strings.TrimSuffix(text, ".")

	err := &problem.Error{Code: problemCode(reply), Err: &statusError{reply: reply, text: text}}
	err.Brief = strings.TrimSpace(fmt.Sprintf("the server answered %d %s", reply.Status, http.StatusText(reply.Status)))
	if err.Code == problem.Unavailable {
		return retry.Retryable(err, retryAfter(reply.Header))
	}
	return err
}

func problemCode(reply *Reply) problem.Code {
	// The cfn API throttles with a 400.
	if reply.Status >= http.StatusInternalServerError || reply.ErrorCode == "Throttling" {
		return problem.Unavailable
	}

	switch reply.Status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return problem.Unavailable
	case http.StatusUnauthorized:
		return problem.CredentialsRefused
	case http.StatusForbidden:
		return problem.Forbidden
	case http.StatusNotFound, http.StatusGone, http.StatusMultipleChoices:
		return problem.NotFound
	default:
		return problem.Rejected
	}
}

// retryAfter returns how long the server asks us to wait, or 0.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")

	// A number that is out of range gives the largest, and 31 bits of seconds fit in a Duration.
	seconds, err := strconv.ParseUint(value, 10, 31)
	if err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}

	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}

	// The date is by the server's clock.
	wait := time.Until(date)
	if ahead, ok := skew(header); ok {
		wait -= ahead
	}
	return max(wait, 0)
}

// A fault is what a service says of its own error.
type fault struct {
	code    string
	message string
}

// parseFault reads the error bodies of the cfn API, Heat, Keystone and Zaqar. Any other body is
// left out, since there is no knowing what it holds.
func parseFault(body []byte) fault {
	var cfn struct {
		XMLName xml.Name `xml:"ErrorResponse"`
		Code    string   `xml:"Error>Code"`
		Message string   `xml:"Error>Message"`
	}
	if err := xml.Unmarshal(body, &cfn); err == nil {
		return fault{code: cfn.Code, message: cfn.Message}
	}

	doc, _ := jsondoc.Parse(body) // what is not JSON has none of these keys
	message := doc.Get("error", "message")
	if message.Kind() != jsondoc.String {
		message = doc.Get("description") // Zaqar's
	}
	if message.Kind() != jsondoc.String {
		return fault{}
	}
	return fault{code: doc.Get("error", "type").Text(), message: message.Text()}
}
