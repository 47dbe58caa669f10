package transport

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// inPieces sends count pieces of size bytes, with a pause before each.
func inPieces(count, size int, pause time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for range count {
			if !retry.Sleep(r.Context(), pause) {
				return
			}
			_, _ = w.Write([]byte(strings.Repeat("x", size)))
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func cutOffOnce() http.HandlerFunc {
	calls := 0

	return func(w http.ResponseWriter, r *http.Request) {
		calls++
		if calls == 1 {
			w.Header().Set("Content-Length", "90000")
			inPieces(1, 50000, 0)(w, r)

			return
		}
		inPieces(1, 7, 0)(w, r)
	}
}

func TestDownload(t *testing.T) {
	const limit = 100000
	labelledAsGzip := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		inPieces(1, 9, 0)(w, r)
	}

	for name, test := range map[string]struct {
		handler http.HandlerFunc
		size    int
		code    problem.Code
	}{
		"slow, and moving":   {handler: inPieces(5, 20000, 50*time.Second), size: limit},
		"cut off, once":      {handler: cutOffOnce(), size: 7},
		"labelled as gzip":   {handler: labelledAsGzip, size: 9},
		"one byte too large": {handler: inPieces(1, limit+1, 0), code: problem.TooLarge},
		"endless":            {handler: inPieces(1<<30, 20000, time.Second), code: problem.TooLarge},
		"dripping":           {handler: inPieces(1<<30, 1, time.Second), code: problem.ConnectionTimeout},
		"silent":             {handler: testkit.Hang, code: problem.ConnectionTimeout},
		"missing":            {handler: http.NotFound, code: problem.NotFound},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := newClient(t, tlspolicy.Options{})
				servePipes(t, client, test.handler, nil)
				saved, err := os.Create(t.TempDir() + "/saved")
				testkit.Check(t, err)
				defer saved.Close()

				ctx := retry.With(t.Context(), retry.Policy{Retries: 1, MaxWait: time.Second})
				err = client.Download(ctx, "http://files.test"+query, saved, limit)

				if test.code != "" {
					testkit.Problem(t, err, test.code, "files.test")
					testkit.Lacks(t, err.Error(), "the-signature")

					return
				}
				testkit.Check(t, err)
				testkit.Equal(t, "size", len(testkit.Read(t, saved.Name())), test.size)
			})
		})
	}
}
