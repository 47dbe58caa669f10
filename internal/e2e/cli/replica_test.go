package cli

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A replica's times are in seconds after some moment.
type replica struct {
	name         string
	written, now float64
}

func TestAnOlderObjectIsIgnoredButNotForEver(t *testing.T) {
	tests := map[string]struct {
		isSwift bool
		answers []replica
		want    string
	}{
		"a replica that lags": {
			answers: []replica{{name: "b", written: 5}, {name: "a", written: 1}, {name: "c", written: 6}},
			want:    "bbc",
		},
		"by less than a second": {
			isSwift: true,
			answers: []replica{{name: "b", written: 5.2}, {name: "a", written: 5.1}, {name: "c", written: 5.3}},
			want:    "bbc",
		},
		"two changes in one second": {
			answers: []replica{{name: "a", written: 5.1}, {name: "b", written: 5.2}},
			want:    "ab",
		},
		"a clock that was ahead": {
			answers: []replica{{name: "a", written: 9000, now: 9000}, {name: "b", written: 5, now: 5}},
			want:    "ab",
		},
		"a file that was restored": {
			answers: []replica{
				{name: "b", written: 5}, {name: "a"}, {name: "a", now: 1}, {name: "a", now: 599}, {name: "a", now: 600},
			},
			want: "bbbba",
		},
		"a replica that lags for long, among good ones": {
			answers: []replica{
				{name: "b", written: 5}, {name: "a"}, {name: "a"}, {name: "b", written: 5}, {name: "a", now: 900},
				{name: "a", now: 9000},
			},
			want: "bbbbbb",
		},
	}

	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			var answer atomic.Pointer[replica]
			url := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				answer.Load().serve(w, test.isSwift)
			}), nil)
			g := guest.New(t, program(t), "[DEFAULT]\ncollectors = request\n[request]\nmetadata_url = "+url+"\n")

			got := ""
			for _, next := range test.answers {
				answer.Store(&next)
				g.Run(0, "collect", "--once")
				got += testkit.JSON(t, g.Read("cache/request.json")).Get("name").Text()
			}

			testkit.Equal(t, "objects", got, test.want)
		})
	}
}

func (r replica) serve(w http.ResponseWriter, isSwift bool) {
	const moment = 1_700_000_000

	date := func(seconds float64) string { return time.Unix(moment+int64(seconds), 0).UTC().Format(http.TimeFormat) }
	w.Header().Set("Date", date(r.now))
	w.Header().Set("Last-Modified", date(r.written))
	if isSwift {
		w.Header().Set("X-Timestamp", fmt.Sprintf("%.5f", moment+r.written))
	}

	fmt.Fprintf(w, `{"name": %q}`, r.name)
}
