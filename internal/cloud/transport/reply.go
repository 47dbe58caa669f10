package transport

import (
	"io"
	"net/http"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const maxErrorBody = 64 << 10

// A Reply is a whole answer.
type Reply struct {
	Status int
	Header http.Header
	// Body is the caller's own, to keep or overwrite.
	Body []byte
	// Same says that the body is Request.Known. Body is then nil.
	Same bool
	// ErrorCode is the service's own name for a failure, such as "AccessDenied".
	ErrorCode string

	// missed says that the body is not the known one, and was read without being kept.
	missed bool
}

// Skew returns how far the server's clock is ahead of ours, if the reply says.
func (r *Reply) Skew() (time.Duration, bool) { return skew(r.Header) }

func skew(header http.Header) (time.Duration, bool) {
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return 0, false
	}

	return time.Until(date), true
}

// readBody reads the whole body into r, unless it is the known one.
func (r *Reply) readBody(response *http.Response, known Known, limit int64) error {
	if response.ContentLength > limit {
		return replyTooLarge(limit)
	}

	compared, err := known.compare(response.Body, response.ContentLength)
	if err != nil {
		return err
	}

	r.Same = compared.same
	r.missed = !compared.same && compared.consumed == nil
	if r.Same || r.missed {
		return nil
	}

	whole := io.MultiReader(compared.consumed, response.Body)
	r.Body, err = textfile.ReadSized(whole, limit, max(response.ContentLength, 0))
	if problem.CodeOf(err) == problem.TooLarge {
		return replyTooLarge(limit)
	}

	return err
}

func replyTooLarge(limit int64) error {
	return problem.New(problem.TooLarge, "the reply is %w", textfile.TooLarge(limit)).
		WithFix("raise max_metadata_size if it is genuine")
}

// readErrorBody returns what it can get of the start of the body, since the status says enough.
func readErrorBody(response *http.Response) []byte {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	return body
}
