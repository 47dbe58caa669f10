package cli

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// An object is JSON at a URL, as a temporary URL gives it.
type object struct {
	url  string
	body atomic.Value
}

func serveObject(t *testing.T, body string) *object {
	o := &object{}
	o.body.Store(body)
	o.url = testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, o.body.Load())
	}), nil)

	return o
}

// pointingAt returns metadata with a number, which names the request transport at url.
func pointingAt(n int, url string) string {
	const metadata = `{"n": "number %d", ` +
		`"os-collect-config": {"collectors": ["request"], "request": {"metadata_url": %q}}}`

	return fmt.Sprintf(metadata, n, url)
}

func TestOneWrongAddressAfterAnotherCanBeCorrected(t *testing.T) {
	for _, isService := range []bool{false, true} {
		first := serveObject(t, "{}")
		g := guest.New(t, program(t), guest.Quick+"command = true\n")
		g.Write("cfn-init-data", pointingAt(0, first.url))
		first.body.Store(pointingAt(0, first.url))
		if isService {
			g.Start()
		}

		await := func(n int) {
			if !isService {
				g.Run(0, "collect", "--once")
			}
			g.AwaitFile("cache/request.json.last", fmt.Sprint("number ", n))
		}

		for n, wrong := range []string{
			testkit.ClosedURL(t),
			serveObject(t, `{"status": "ok"}`).url,
			serveObject(t, "{}").url,
			serveObject(t, "<html>").url,
		} {
			first.body.Store(pointingAt(n, wrong))
			await(n)
			testkit.Contains(t, g.Run(0, "doctor").Stdout, "[settings.unproven]")
		}

		first.body.Store(pointingAt(8, serveObject(t, `{"n": "number 9"}`).url))
		await(9)
	}
}

func TestAChangeOfTransportLeavesTheOldOneBehind(t *testing.T) {
	for _, metadata := range []string{
		`{"n": "moved"}`,
		`{"deployments": [], "moved": 1}`,
		strings.Replace(pointingAt(2, "URL"), `"n"`, `"moved"`, 1),
	} {
		next := serveObject(t, "")
		next.body.Store(strings.Replace(metadata, "URL", next.url, 1))

		heat := testkit.NewHeat(t, pointingAt(1, next.url))
		g, _ := booted(t, heat, "true")
		g.Run(0, "collect", "--once")
		testkit.Contains(t, g.Read("cache/request.json.last"), "moved")

		polls := heat.Polls()
		g.Run(0, "collect", "--once")
		testkit.Equal(t, "polls of the old one with "+metadata, heat.Polls(), polls)
	}
}
