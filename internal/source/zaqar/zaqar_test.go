package zaqar

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

func newSource(t *testing.T, cloud *testkit.Cloud) (*Source, *testkit.Buffer) {
	log, logged := testkit.Log()
	session := openstack.New(sourcetest.Credentials(cloud), sourcetest.Client(t))

	return New(openstack.NewQueue(session, "q"), log), logged
}

// sourceOf returns a Source whose Zaqar is handler.
func sourceOf(t *testing.T, handler http.HandlerFunc) *Source {
	cloud := testkit.NewCloud(t)
	keystone, err := url.Parse(cloud.URL)
	testkit.Check(t, err)
	direct := &http.Transport{DisableKeepAlives: true}

	mux := http.NewServeMux()
	mux.Handle("/v3/", &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(keystone) },
		Transport: direct,
	})
	mux.Handle("/zaqar/", handler)
	cloud.URL = testkit.Serve(t, mux, nil) // which the catalog then gives

	s, _ := newSource(t, cloud)

	return s
}

// poll does what the agent does with a fetch.
func poll(t *testing.T, s *Source, before source.Snapshot) source.Snapshot {
	t.Helper()
	result, err := s.Fetch(t.Context())
	testkit.Check(t, err)

	after := result.Merge(before)
	testkit.Check(t, result.Ack(t.Context()))

	return after
}

func TestEveryPageIsReadAndDeletedOnlyWhenTold(t *testing.T) {
	cloud := testkit.NewCloud(t)
	s, logged := newSource(t, cloud)
	result := sourcetest.Gives(t, s, "")
	testkit.Equal(t, "NoNews", result.NoNews, true)
	testkit.Equal(t, "there is something to delete", result.Ack != nil, false)

	for _, body := range []string{`{"n":1}`, `{"n":2}`, `{"n":3}`, `{"n":4}`, `{"n":5}`, `"noise"`} {
		cloud.Post(t, body)
	}
	sourcetest.Gives(t, s, `zaqar={"n":5}`)
	result = sourcetest.Gives(t, s, `zaqar={"n":5}`)
	testkit.Equal(t, "NoNews", result.NoNews, false)
	testkit.Contains(t, logged.String(), "a message holds a string, not a JSON object, and is skipped")

	cloud.Post(t, `{"n":6}`)
	testkit.Check(t, result.Ack(t.Context()))
	_, queued := cloud.State()
	testkit.Equal(t, "messages left", queued, 1)
	sourcetest.Gives(t, s, `zaqar={"n":6}`)
}

func TestNoiseAloneIsNoNewsAndIsDeleted(t *testing.T) {
	cloud := testkit.NewCloud(t)
	s, _ := newSource(t, cloud)
	cloud.Post(t, "[]")

	result := sourcetest.Gives(t, s, "")
	testkit.Equal(t, "NoNews", result.NoNews, true)

	testkit.Check(t, result.Ack(t.Context()))
	_, queued := cloud.State()
	testkit.Equal(t, "messages left", queued, 0)
}

func TestAnOlderListAfterANewerOneLosesNothing(t *testing.T) {
	var bodies []string
	for body := range testkit.JSON(t, testkit.Case(t, "deployments/zaqar-out-of-order.json")).Items() {
		bodies = append(bodies, body.Compact())
	}

	for _, together := range []bool{true, false} {
		cloud := testkit.NewCloud(t)
		s, _ := newSource(t, cloud)
		var snapshot source.Snapshot

		cloud.Post(t, bodies[0])
		if !together {
			snapshot = poll(t, s, snapshot)
		}
		cloud.Post(t, bodies[1])
		snapshot = poll(t, s, snapshot)

		testkit.Equal(t, "document", snapshot.Documents[0].Value.Compact(), bodies[0])
	}
}

func TestTheMinuteIsBetweenPostingsAndNotBetweenPolls(t *testing.T) {
	cloud := testkit.NewCloud(t)
	s, _ := newSource(t, cloud)

	cloud.PostMessage(t, testkit.Message{Body: post(1, 0, "a1").body.Compact(), Age: time.Hour})
	cloud.PostMessage(t, testkit.Message{Body: post(2, 0, "b1").body.Compact(), Age: time.Hour})
	snapshot := poll(t, s, source.Snapshot{})
	testkit.Equal(t, "posted together", summary(snapshot), "2: a1 b1")

	cloud.Post(t, post(3, 0, "b1").body.Compact())
	testkit.Equal(t, "posted an hour later", summary(poll(t, s, snapshot)), "3: b1")
}

func TestAMessageIsTimedByZaqarsClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guest := time.Now().Unix()
		testkit.Equal(t, "with no Date", readClock(http.Header{}), clock{now: guest})

		date := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
		testkit.Equal(t, "with one", readClock(http.Header{"Date": {date}}), clock{now: guest + 3600, ahead: 3600})
	})

	for age, want := range map[string]int64{"30": 970, "30.9": 970, "-5": 1000, "null": 1000, `"soon"`: 1000} {
		m := readMessage(testkit.JSON(t, `{"age": `+age+`}`), clock{now: 1000})
		testkit.Equal(t, "posted, at the age "+age, m.posted, want)
	}
}

func TestManyLargeMessagesAreNotAllKept(t *testing.T) {
	const count, size = 40, 256 << 10
	cloud := testkit.NewCloud(t)
	s, _ := newSource(t, cloud)
	padding := strings.Repeat("x", size)
	for n := range count {
		cloud.Post(t, fmt.Sprintf(`{"padding": %q, "deployments": [{"id": "d%d"}]}`, padding, n))
	}
	liveBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)

		return int64(stats.HeapAlloc)
	}

	before := liveBytes()
	result, err := s.Fetch(t.Context())
	testkit.Check(t, err)
	if kept := liveBytes() - before; kept > 8*size {
		t.Errorf("%d bytes are kept for messages of %d", kept, size)
	}

	testkit.Equal(t, "deployments", len(idsIn(result.Merge(source.Snapshot{}))), count)
}

func TestRepliesThatAreNoListing(t *testing.T) {
	testkit.Equal(t, "NoNews", sourcetest.Gives(t, sourceOf(t, testkit.Answer(204, "")), "").NoNews, true)
	sourcetest.Fails(t, sourceOf(t, testkit.Answer(200, "{}")), problem.Malformed, "no list of messages")
	sourcetest.Fails(t, sourceOf(t, testkit.Answer(200, "<html>")), problem.Malformed, "the reply from Zaqar")
	sourcetest.Fails(t, sourceOf(t, testkit.Answer(403, "")), problem.Forbidden, "403")
}

func TestAListingEnds(t *testing.T) {
	const page = `{"messages": [{"id": "1", "body": {}}], "links": [{"rel": %q, "href": "/?marker=%d"}]}`
	sourcetest.Gives(t, sourceOf(t, testkit.Answer(200, fmt.Sprintf(page, "next", 1))), "zaqar={}")

	endless := func(rel string) *Source {
		return sourceOf(t, func(w http.ResponseWriter, r *http.Request) {
			testkit.Equal(t, "echo", r.URL.Query().Get("echo"), "true")
			marker, _ := strconv.Atoi(r.URL.Query().Get("marker"))
			fmt.Fprintf(w, page, rel, marker+1)
		})
	}
	sourcetest.Gives(t, endless("self"), "zaqar={}")
	sourcetest.Fails(t, endless("next"), problem.TooLarge, "1000 pages")
}

func TestDeletingGoesOldestFirstAndStopsAtAFailure(t *testing.T) {
	var deleted testkit.Buffer
	s := sourceOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `{"messages": [{"id": "204", "body": {}}, {"href": "/m/404?claim_id=1", "body": {}},
				{"id": "403", "body": {}}, {"id": "200", "body": {}}]}`)
			return
		}

		_, id, _ := strings.Cut(r.URL.Path, "/messages/")
		fmt.Fprint(&deleted, id, " ")
		status, _ := strconv.Atoi(id)
		w.WriteHeader(status)
	})

	err := sourcetest.Gives(t, s, "zaqar={}").Ack(t.Context())

	testkit.Problem(t, err, problem.Forbidden, "delete a message that was read")
	testkit.Equal(t, "deleted", deleted.String(), "204 404 403 ")
}
