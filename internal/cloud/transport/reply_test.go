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

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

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

		response := &http.Response{Body: io.NopCloser(reader), ContentLength: -1}
		body, same, err := readBody(response, []byte(known), 1<<20)
		if err != nil || string(body) != sent || same != (known == sent) {
			t.Fatalf("%d bytes, same = %v, %v", len(body), same, err)
		}
	})
}

func TestAnEmptyBodyIsNotTheSameAsNone(t *testing.T) {
	_, same, err := readBody(&http.Response{Body: http.NoBody}, nil, 10)
	testkit.Check(t, err)
	testkit.Equal(t, "same", same, false)
}

func TestTheLimitOfABody(t *testing.T) {
	for _, length := range []int64{-1, 5} {
		five := func() *http.Response {
			return &http.Response{Body: io.NopCloser(strings.NewReader("12345")), ContentLength: length}
		}

		body, _, err := readBody(five(), nil, 5) //nolint:bodyclose // it is in memory
		testkit.Check(t, err)
		testkit.Equal(t, "body", string(body), "12345")

		_, _, err = readBody(five(), nil, 4) //nolint:bodyclose // it is in memory
		testkit.Problem(t, err, problem.TooLarge, "the reply is larger", "max_metadata_size")
	}

	// A length that is announced is refused unread.
	_, _, err := readBody(&http.Response{Body: http.NoBody, ContentLength: 5}, nil, 4)
	testkit.Problem(t, err, problem.TooLarge)
}

func TestAnUnchangedBodyIsNotCopied(t *testing.T) {
	known := bytes.Repeat([]byte("x"), 4<<20)
	client := newClient(t, tlspolicy.Options{})
	client.opts.MaxBody = 8 << 20
	client.opts.Network = roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(known))}, nil
	})

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	reply, err := client.Do(t.Context(), Request{URL: "http://heat.test", Known: known})
	runtime.ReadMemStats(&after)

	testkit.Check(t, err)
	testkit.Equal(t, "same", reply.Same, true)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
}
