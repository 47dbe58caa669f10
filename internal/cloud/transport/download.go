package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// minProgress is how much of a download must arrive within each timeout.
const minProgress = 16 << 10

// Download writes the body at url to file, and refuses one that is larger than limit. It may take any time,
// as long as it keeps moving.
func (c *Client) Download(ctx context.Context, url string, file *os.File, limit int64) error {
	_, err := c.Do(ctx, Request{
		URL: url,
		// Otherwise net/http would unpack a .tar.gz that a server sends with Content-Encoding: gzip.
		Header:   http.Header{"Accept-Encoding": {"identity"}},
		download: &download{file: file, limit: limit, timeout: c.opts.Timeout},
	})

	return err
}

// A download is a body on its way to a file.
type download struct {
	file    *os.File
	limit   int64
	timeout time.Duration
	// stalled ends the attempt that is under way.
	stalled *time.Timer
}

// withDeadline is context.WithDeadline for a deadline that save puts off.
func (d *download) withDeadline(parent context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	stalled := time.AfterFunc(time.Until(deadline), func() { cancel(context.DeadlineExceeded) })
	d.stalled = stalled

	return ctx, func() {
		stalled.Stop()
		cancel(nil)
	}
}

// save replaces what an earlier attempt left in the file.
func (d *download) save(response *http.Response) error {
	if response.ContentLength > d.limit {
		return d.tooLarge()
	}
	if err := d.file.Truncate(0); err != nil {
		return err
	}

	out := io.NewOffsetWriter(d.file, 0)
	for total := int64(0); total <= d.limit; total += minProgress {
		d.stalled.Reset(d.timeout)

		n, err := io.CopyN(out, response.Body, minProgress)
		if _, isOurs := errors.AsType[*os.PathError](err); isOurs {
			return err
		}
		if errors.Is(err, io.EOF) && total+n <= d.limit {
			return nil
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return explainBody(err)
		}
	}

	return d.tooLarge()
}

func (d *download) tooLarge() error {
	return problem.New(problem.TooLarge, "the download is %w", textfile.TooLarge(d.limit))
}
