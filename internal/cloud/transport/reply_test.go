package transport

import (
	"bytes"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/base/bulk"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

// serving returns a client whose server sends body, and counts the requests.
func serving(t *testing.T, body func() io.Reader, length int64, requests *int) *Client {
	client := newClient(t, tlspolicy.Options{})
	client.opts.MaxBody = 8 << 20
	client.opts.Network = roundTripper(func(*http.Request) (*http.Response, error) {
		*requests++

		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body()), ContentLength: length}, nil
	})

	return client
}

func TestABodyIsTheSameOnlyIfItIs(t *testing.T) {
	text := rapid.Custom(func(t *rapid.T) string {
		length := rapid.SampledFrom([]int{0, 511, 40_000}).Draw(t, "length")
		end := rapid.StringOfN(rapid.RuneFrom([]rune("xy")), 0, 2, 2).Draw(t, "end")
		return strings.Repeat("x", length) + end
	})

	property.Check(t, func(t *rapid.T) {
		known := text.Draw(t, "known")
		sent := text.Draw(t, "sent")
		var reader io.Reader = strings.NewReader(sent)
		if rapid.Bool().Draw(t, "the last bytes come with EOF") {
			reader = iotest.DataErrReader(reader)
		}

		var reply Reply
		response := &http.Response{Body: io.NopCloser(reader), ContentLength: -1}
		err := reply.readBody(response, Remember([]byte(known)), 1<<20)
		if err != nil || reply.Same != (known == sent) || !reply.Same && string(reply.Body) != sent {
			t.Fatalf("%d bytes, same = %v, %v", len(reply.Body), reply.Same, err)
		}
	})
}

func TestALargeBodyIsKnownWithoutBeingKept(t *testing.T) {
	large := strings.Repeat("x", bulk.Large)
	known := Remember([]byte(large + "a"))
	testkit.Equal(t, "bytes kept", len(known.body), 0)

	for name, c := range map[string]struct {
		end       string
		announced bool
		requests  int
	}{
		"the same":            {end: "a", announced: true, requests: 1},
		"the same, in chunks": {end: "a", requests: 1},
		"another length":      {end: "ab", announced: true, requests: 1},
		"the same length":     {end: "b", announced: true, requests: 2},
		"longer, in chunks":   {end: "ab", requests: 2},
		"shorter, in chunks":  {end: "", requests: 2},
	} {
		sent := large + c.end
		length := int64(-1)
		if c.announced {
			length = int64(len(sent))
		}

		requests := 0
		client := serving(t, func() io.Reader { return strings.NewReader(sent) }, length, &requests)
		reply, err := client.Do(t.Context(), Request{URL: "http://heat.test", Known: known})

		testkit.Check(t, err)
		testkit.Equal(t, name+": same", reply.Same, c.end == "a")
		testkit.Equal(t, name+": given", string(reply.Body) == sent, c.end != "a")
		testkit.Equal(t, name+": requests", requests, c.requests)
	}
}

func TestAnEmptyBodyIsNotTheSameAsNone(t *testing.T) {
	var reply Reply
	testkit.Check(t, reply.readBody(&http.Response{Body: http.NoBody}, Known{}, 10))
	testkit.Equal(t, "same", reply.Same, false)
}

func TestTheLimitOfABody(t *testing.T) {
	for _, length := range []int64{-1, 5} {
		five := func() *http.Response {
			return &http.Response{Body: io.NopCloser(strings.NewReader("12345")), ContentLength: length}
		}

		var reply Reply
		err := reply.readBody(five(), Known{}, 5) //nolint:bodyclose // it is in memory
		testkit.Check(t, err)
		testkit.Equal(t, "body", string(reply.Body), "12345")

		err = reply.readBody(five(), Known{}, 4) //nolint:bodyclose // it is in memory
		testkit.Problem(t, err, problem.TooLarge, "the reply is larger", "max_metadata_size")
	}

	// A length that is announced is refused unread.
	err := new(Reply).readBody(&http.Response{Body: http.NoBody, ContentLength: 5}, Known{}, 4)
	testkit.Problem(t, err, problem.TooLarge)
}

func TestAnUnchangedBodyIsNotCopied(t *testing.T) {
	for _, size := range []int{bulk.Large - 1, bulk.Large} {
		body := bytes.Repeat([]byte("x"), size)
		known := Remember(body)
		client := serving(t, func() io.Reader { return bytes.NewReader(body) }, -1, new(int))

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		reply, err := client.Do(t.Context(), Request{URL: "http://heat.test", Known: known})
		runtime.ReadMemStats(&after)

		testkit.Check(t, err)
		testkit.Equal(t, "same", reply.Same, true)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<20 {
			t.Errorf("allocated %d bytes for a body of %d", allocated, size)
		}
	}
}
