package transport

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const maxErrorBody = 64 << 10

// A Reply is a whole answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	// Same says that Body is Request.Known.
	Same bool
	// ErrorCode is the service's own name for a failure, such as "AccessDenied".
	ErrorCode string

	secrets []string
}

// Skew returns how far the server's clock is ahead of ours, if the reply says.
func (r *Reply) Skew() (time.Duration, bool) { return skew(r.Header) }

func skew(header http.Header) (time.Duration, bool) {
	date, err := http.ParseTime(header.Get("Date"))
	return time.Until(date), err == nil
}

// readBody reads the whole body. For as long as it matches known it is only compared, so an
// unchanged poll allocates nothing for it.
func readBody(response *http.Response, known []byte, limit int64) (body []byte, same bool, err error) {
	tooLarge := problem.New(problem.TooLarge, "the reply is %w", textfile.TooLarge(limit)).WithFix("raise max_metadata_size if it is genuine")
	if response.ContentLength > limit {
		return nil, false, tooLarge
	}
	chunk := make([]byte, min(max(len(known), 512), 16<<10))
	matched, n := 0, 0
	for err == nil {
		if n, err = response.Body.Read(chunk); !bytes.HasPrefix(known[matched:], chunk[:n]) {
			break
		}
		matched, n = matched+n, 0
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	if n == 0 && matched == len(known) && known != nil {
		return known, true, nil
	}
	whole := io.MultiReader(bytes.NewReader(known[:matched]), bytes.NewReader(chunk[:n]), response.Body)
	if body, err = textfile.ReadSized(whole, limit, max(response.ContentLength, 0)); problem.CodeOf(err) == problem.TooLarge {
		err = tooLarge
	}
	return body, false, err
}

type statusError struct {
	reply *Reply
	text  string
}

func (e *statusError) Error() string { return e.text }

// failure turns an error status into an error with the service's own code and message.
func (r *Reply) failure() error {
	var message string
	r.ErrorCode, message = parseFault(r.Body)
	text := strings.TrimSpace(fmt.Sprintf("%d %s", r.Status, cmp.Or(r.ErrorCode, http.StatusText(r.Status))))
	if message != "" {
		text += ": " + strings.Join(strings.Fields(message), " ")
	}
	text = redact.Shorten(redact.Text(text, r.secrets...), 400)
	err := &problem.Error{Code: problem.Rejected, Err: &statusError{r, "the server answered " + strings.TrimSuffix(text, ".")}}
	switch status := r.Status; {
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusConflict,
		status == http.StatusTooManyRequests, r.ErrorCode == "Throttling":
		err.Code = problem.Unavailable
		return retry.Later(err, r.retryAfter())
	case status == http.StatusProxyAuthRequired:
		return proxyRefusal("", status)
	case status == http.StatusUnauthorized:
		err.Code = problem.CredentialsRefused
	case status == http.StatusForbidden:
		err.Code = problem.Forbidden
	case status == http.StatusNotFound, status == http.StatusGone, status == http.StatusMultipleChoices:
		err.Code = problem.NotFound
	}
	return err
}

func (r *Reply) retryAfter() time.Duration {
	value := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	wait := time.Until(date)
	if ahead, ok := r.Skew(); ok {
		wait -= ahead
	}
	return max(wait, 0)
}

// parseFault reads the error bodies of the cfn API, Heat, Keystone and Zaqar. Any other body is
// left out, since there is no knowing what it holds.
func parseFault(body []byte) (code, message string) {
	var fault struct {
		XMLName xml.Name `xml:"ErrorResponse"`
		Code    string   `xml:"Error>Code"`
		Message string   `xml:"Error>Message"`
	}
	if xml.Unmarshal(body, &fault) == nil {
		return fault.Code, fault.Message
	}
	doc, _ := jsondoc.Parse(body)
	for _, text := range []jsondoc.Value{doc.Get("error", "message"), doc.Get("description")} {
		if text.Kind() == jsondoc.String {
			return doc.Get("error", "type").Text(), text.Text()
		}
	}
	return "", ""
}
