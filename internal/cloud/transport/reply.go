package transport

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	maxErrorBody = 64 << 10

	// A body is compared with the known one in chunks of a size between these.
	minChunk = 512
	maxChunk = 16 << 10
)

// A Reply is a whole answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	// Same says that Body is Request.Known.
	Same bool
	// ErrorCode is the service's own name for a failure, such as "AccessDenied".
	ErrorCode string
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

// readBody reads the whole body. For as long as it matches known it is only compared, so an
// unchanged poll allocates nothing for it.
func readBody(response *http.Response, known []byte, limit int64) (body []byte, same bool, err error) {
	if response.ContentLength > limit {
		return nil, false, replyTooLarge(limit)
	}

	matched, differing, err := skipKnown(response.Body, known)
	if err != nil {
		return nil, false, err
	}
	if known != nil && matched == len(known) && len(differing) == 0 {
		return known, true, nil
	}

	whole := io.MultiReader(bytes.NewReader(known[:matched]), bytes.NewReader(differing), response.Body)
	body, err = textfile.ReadSized(whole, limit, max(response.ContentLength, 0))
	if problem.CodeOf(err) == problem.TooLarge {
		return nil, false, replyTooLarge(limit)
	}
	return body, false, err
}

// skipKnown reads body for as long as it repeats known. It returns how many bytes matched, and the
// chunk after them, which is empty if the body ended first.
func skipKnown(body io.Reader, known []byte) (matched int, differing []byte, err error) {
	buffer := make([]byte, min(max(len(known), minChunk), maxChunk))
	for {
		n, err := body.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, nil, err
		}

		chunk := buffer[:n]
		if !bytes.HasPrefix(known[matched:], chunk) {
			return matched, chunk, nil
		}

		matched += n
		if err != nil {
			return matched, nil, nil
		}
	}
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
