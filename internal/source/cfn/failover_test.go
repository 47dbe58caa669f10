package cfn

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// threeEndpoints returns a rig of the hosts a.test, b.test and c.test. Heat answers for those not in down.
func threeEndpoints(down map[string]http.HandlerFunc) *rig {
	heat := newHeat("{}")
	r := newRig(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if handler := down[request.Host]; handler != nil {
			handler(w, request)
			return
		}

		heat.ServeHTTP(w, request)
	}))
	r.opts.URL = "https://a.test/v1/"
	r.opts.Fallbacks = []string{"https://b.test/v1/", "https://c.test/v1/"}

	return r
}

// poll returns the first letter of each host that one fetch asked.
func (r *rig) poll(ctx context.Context) (asked string, err error) {
	r.requests = nil
	_, err = r.Fetch(ctx)
	for _, request := range r.requests {
		asked += request.Host[:1]
	}

	return asked, err
}

func page(status int) http.HandlerFunc { return testkit.Answer(status, "<html>") }

func TestAFallbackIsKeptForItsTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := map[string]http.HandlerFunc{"a.test": page(503), "b.test": page(200)}
		r := threeEndpoints(down)
		asks := func(want string) {
			t.Helper()
			asked, err := r.poll(t.Context())
			testkit.Check(t, err)
			testkit.Equal(t, "endpoints asked", asked, want)
		}

		asks("abc")
		asks("c")
		time.Sleep(fallbackPeriod - time.Second)
		asks("c")
		time.Sleep(time.Second)
		asks("abc")
		asks("c")
		testkit.Equal(t, "warnings", strings.Count(r.logged.String(), "now using https://c.test/v1/"), 1)
		testkit.Lacks(t, r.logged.String(), "back to")

		delete(down, "a.test")
		time.Sleep(fallbackPeriod)
		asks("a")
		testkit.Contains(t, r.logged.String(), "back to https://a.test/v1/")

		down["a.test"] = page(502)
		down["c.test"] = page(504)
		_, err := r.poll(t.Context())
		testkit.Contains(t, fmt.Sprint(err), "a.test", "HTML", "504")
	})
}

func TestWhenTheNextEndpointIsAsked(t *testing.T) {
	all := func(a, others http.HandlerFunc) map[string]http.HandlerFunc {
		return map[string]http.HandlerFunc{"a.test": a, "b.test": others, "c.test": others}
	}
	tests := []struct {
		name string
		down map[string]http.HandlerFunc
		want string
	}{
		{name: "all is well", want: "a"},
		{name: "Heat refuses", down: all(testkit.Answer(403, fault("AccessDenied")), nil), want: "a"},
		{name: "Heat fails", down: all(testkit.Answer(500, fault("InternalFailure")), nil), want: "ab"},
		{name: "a front end refuses", down: all(page(403), nil), want: "ab"},
		{name: "all refuse", down: all(page(403), page(403)), want: "abc"},
		{name: "one may recover", down: all(page(503), page(403)), want: "abcabc"},
	}
	for _, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			r := threeEndpoints(test.down)

			asked, _ := r.poll(retry.With(t.Context(), retry.Policy{Retries: 2, MaxWait: time.Second}))

			testkit.Equal(t, test.name, asked, test.want)
			testkit.Lacks(t, r.logged.String(), "back to")
		})
	}
}
