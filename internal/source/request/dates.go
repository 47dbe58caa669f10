package request

import (
	"cmp"
	"net/http"
	"strconv"
	"time"
)

// lastTimestamp is far beyond any real X-Timestamp, and keeps its microseconds within an int64.
const lastTimestamp = 1e11

// dates are those in the last good reply.
type dates struct {
	// header is the text that written was read from, so that an unchanged poll parses nothing.
	header  string
	written time.Time
	// answered is the reply's Date.
	answered string
}

// update keeps the time of writing if header has none, as a 304 need not.
func (d *dates) update(header http.Header) {
	d.answered = header.Get("Date")

	timestamp := header.Get("X-Timestamp")
	modified := header.Get("Last-Modified")
	if text := cmp.Or(timestamp, modified); text != "" && text != d.header {
		d.header = text
		d.written = parseWritten(timestamp, modified)
	}
}

// parseWritten prefers Swift's X-Timestamp, which can tell two writes in one second apart.
func parseWritten(timestamp, modified string) time.Time {
	seconds, err := strconv.ParseFloat(timestamp, 64)
	if err == nil && seconds > 0 && seconds < lastTimestamp {
		return time.UnixMicro(int64(seconds * 1e6))
	}

	written, _ := http.ParseTime(modified) // without a date, every object counts as new

	return written
}

// Written implements source.Dated.
func (s *Source) Written() time.Time { return s.dates.written }

// Now implements source.Dated. It is the guest's time if the server gave none.
func (s *Source) Now() time.Time {
	now, err := http.ParseTime(s.dates.answered)
	if err != nil {
		return time.Now()
	}

	return now
}

// Ignore implements source.Dated. The same content may be written again, and a 304 might not say so.
func (s *Source) Ignore() { s.etag = "" }
