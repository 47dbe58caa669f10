package status

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/socket"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func sample() Report {
	soon := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

	return Report{
		Service: Running,
		PID:     42,
		Sources: []Source{{Name: "cfn", NextPoll: &soon, Age: new(1.5), Needed: true}},
		Command: Command{NextTry: &soon, Waiting: "held"},
	}
}

func read(t *testing.T, endpoint Endpoint) Report {
	t.Helper()
	report, err := endpoint.Read()
	testkit.Check(t, err)

	return report
}

func asJSON(t *testing.T, report Report) string {
	t.Helper()
	data, err := json.Marshal(report)
	testkit.Check(t, err)

	return string(data)
}

func TestABoardBelongsToOneCacheHoweverItIsNamed(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)

	testkit.Equal(t, "by a relative path", For("/run", "cache/"), For("/run", dir+"/cache"))
	testkit.Equal(t, "another cache's is the same", For("/run", "/a") == For("/run", "/b"), false)
	// A status command must find a service of an older version that is still running.
	testkit.Equal(t, "socket", For("/run", "/").socket(), "/run/8a5edab28263.sock")
}

func TestAServiceAnswersForAsLongAsItRuns(t *testing.T) {
	for _, folder := range []string{"s", strings.Repeat("long", 30)} {
		endpoint := For(filepath.Join(t.TempDir(), folder), "/cache")
		testkit.Equal(t, "before it has ever run", asJSON(t, read(t, endpoint)),
			asJSON(t, Report{Service: Stopped, Sources: []Source{}}))
		testkit.Write(t, endpoint.socket(), "left by a service that was killed")

		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error)
		go func() { served <- endpoint.Serve(ctx, sample) }()
		testkit.Eventually(t, "an answer", func() bool { return read(t, endpoint).Service == Running })
		testkit.Equal(t, "report", asJSON(t, read(t, endpoint)), asJSON(t, sample()))

		stop()
		testkit.Check(t, <-served)
		testkit.Equal(t, "afterwards", read(t, endpoint).Service, Stopped)
		_, err := os.Lstat(endpoint.socket())
		testkit.Equal(t, "the socket is gone", os.IsNotExist(err), true)
	}
}

func TestWhatAServiceLeavesPromisesNothing(t *testing.T) {
	endpoint := For(t.TempDir(), "/cache")
	testkit.Check(t, endpoint.Save(sample()))

	want := Report{
		Service: Stopped,
		PID:     42,
		Sources: []Source{{Name: "cfn", Needed: true}},
		Command: Command{Waiting: "held"},
	}
	testkit.Equal(t, "report", asJSON(t, read(t, endpoint)), asJSON(t, want))

	info, err := os.Stat(endpoint.file())
	testkit.Check(t, err)
	testkit.Equal(t, "mode", info.Mode(), 0o600)
}

func TestAShorterReportIsPaddedAndNeedsNoTruncation(t *testing.T) {
	endpoint := For(t.TempDir(), "/cache")
	testkit.Check(t, endpoint.Save(sample()))
	long := testkit.Read(t, endpoint.file())

	// A file that shrank would have needed a second system call, and a kill can come between two.
	testkit.Check(t, endpoint.Save(Report{PID: 7}))
	short := testkit.Read(t, endpoint.file())

	testkit.Equal(t, "size", len(short), len(long))
	testkit.Equal(t, "is JSON", json.Valid([]byte(short)), true)
	testkit.Equal(t, "pid", read(t, endpoint).PID, 7)
}

func TestAReportIsReadDespiteTheEndOfALongerOne(t *testing.T) {
	endpoint := For(t.TempDir(), "/cache")
	testkit.Write(t, endpoint.file(), `{"pid":7}"waiting":"held"}}`)

	testkit.Equal(t, "pid", read(t, endpoint).PID, 7)
}

func TestAServiceThatSaysNothingIsUnresponsive(t *testing.T) {
	endpoint := For(t.TempDir(), "/cache")
	testkit.Check(t, endpoint.Save(sample()))
	listener, err := socket.Listen(endpoint.socket())
	testkit.Check(t, err)
	go hangUp(listener)

	report := read(t, endpoint)
	testkit.Equal(t, "service", report.Service, Unresponsive)
	testkit.Equal(t, "pid", report.PID, 42)

	testkit.Check(t, listener.Close())
	testkit.Equal(t, "once it has gone", read(t, endpoint).Service, Stopped)
}

func hangUp(listener net.Listener) {
	if conn, err := listener.Accept(); err == nil {
		conn.Close()
	}
}

func TestAFolderThatCannotBeMadeIsReported(t *testing.T) {
	endpoint := For(testkit.Write(t, t.TempDir()+"/file", ""), "/cache")

	if endpoint.Serve(t.Context(), sample) == nil || endpoint.Save(sample()) == nil {
		t.Error("no error")
	}
}
