package request

import (
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

// query would not survive being parsed and encoded again.
const query = "z=%7e+a&temp_url_sig=the-signature;x"

func newSource(t *testing.T, handler http.HandlerFunc) *Source {
	return New(testkit.Serve(t, handler, nil)+"/object?"+query, sourcetest.Client(t))
}

func TestAPollIsOneConditionalGet(t *testing.T) {
	var body atomic.Pointer[string]
	var seen testkit.Buffer
	s := newSource(t, func(w http.ResponseWriter, r *http.Request) {
		known := r.Header.Get("If-None-Match")
		fmt.Fprintf(&seen, "%s %v %s;", r.Method, r.URL.RawQuery == query, known)

		etag := strconv.Itoa(len(*body.Load()))
		w.Header().Set("ETag", etag)
		if known == etag {
			w.WriteHeader(http.StatusNotModified)
		}
		fmt.Fprint(w, *body.Load())
	})

	body.Store(new("{}"))
	sourcetest.Gives(t, s, "request={}")
	sourcetest.Gives(t, s, "request={}")

	body.Store(new("null"))
	sourcetest.Fails(t, s, problem.Malformed, "null")

	body.Store(new(`{"a":1}`))
	sourcetest.Gives(t, s, `request={"a":1}`)

	testkit.Equal(t, "requests", seen.String(), "GET true ;GET true 2;GET true 2;GET true 2;")
	testkit.Equal(t, "nothing is kept", reflect.ValueOf(s.known).IsZero(), true)
}

func TestWithNoETagTheBodyIsCompared(t *testing.T) {
	var body atomic.Pointer[string]
	s := newSource(t, func(w http.ResponseWriter, r *http.Request) {
		testkit.Equal(t, "conditions", len(r.Header.Values("If-None-Match")), 0)
		fmt.Fprint(w, *body.Load())
	})

	body.Store(new(`{"a":1}`))
	first := sourcetest.Gives(t, s, `request={"a":1}`)
	second := sourcetest.Gives(t, s, `request={"a":1}`)
	testkit.Equal(t, "parsed again", &first.Documents[0] != &second.Documents[0], false)

	body.Store(new("\ufeff" + `{"a":2}`))
	sourcetest.Gives(t, s, `request={"a":2}`)
}

func TestRefusals(t *testing.T) {
	tests := []struct {
		status    int
		code      problem.Code
		blamesURL bool
	}{
		{status: http.StatusUnauthorized, code: problem.CredentialsRefused, blamesURL: true},
		{status: http.StatusNotFound, code: problem.NotFound, blamesURL: true},
		{status: http.StatusServiceUnavailable, code: problem.Unavailable},
		{status: http.StatusNotModified, code: problem.Malformed}, // when nothing is held
	}
	for _, test := range tests {
		s := newSource(t, testkit.Answer(test.status, ""))

		_, err := s.Fetch(t.Context())

		testkit.Problem(t, err, test.code, "/object")
		testkit.Lacks(t, problem.Describe(err), "the-signature")
		testkit.Equal(t, "blames the URL", problem.FixOf(err) != "", test.blamesURL)
	}
}
