package logging

import (
	"fmt"
	"io"
	"log/syslog"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A valve is a stream whose writes wait until it is open, and then each take a while.
type valve struct {
	open  chan struct{}
	delay time.Duration
	got   testkit.Buffer
}

func (v *valve) Write(text []byte) (int, error) {
	<-v.open
	time.Sleep(v.delay)

	return v.got.Write(text)
}

func logThrough(delay time.Duration) (*Log, *valve) {
	stream := &valve{open: make(chan struct{}), delay: delay}
	log := New(stream)
	log.Configure(Options{})

	return log, stream
}

func TestAStalledLogHoldsUpOnceAndCountsWhatItDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const logged = 20_000
		log, stream := logThrough(0)

		began := time.Now()
		for i := range logged {
			log.Logger().Info(fmt.Sprint("line ", i))
		}
		testkit.Equal(t, "the wait", time.Since(began), stallTimeout)

		close(stream.open)
		synctest.Wait()
		log.Logger().Info("after")

		kept := strings.Count(stream.got.String(), "INFO line")
		var want strings.Builder
		for i := range kept {
			fmt.Fprintln(&want, " INFO line", i)
		}
		fmt.Fprintf(&want, " WARNING this log was not being read; lines dropped: %d\n INFO after\n", logged-kept)

		testkit.Equal(t, "the log is as wanted", stream.got.String() == want.String(), true)
		testkit.Equal(t, "within the bound", kept > 0 && want.Len() < maxBacklog, true)
	})
}

func TestASlowLogStaysInStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, stream := logThrough(stallTimeout / 2)
		close(stream.open)

		log.Logger().Info("one")
		fmt.Fprintln(&stream.got, "the command's")
		fmt.Fprintln(log.Stderr(), "two")

		testkit.Equal(t, "the log", stream.got.String(), " INFO one\nthe command's\ntwo\n")
	})
}

func TestCloseWaitsForAStalledLogButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, stream := logThrough(0)
		log.Logger().Info("one")
		log.Logger().Info("two")

		began := time.Now()
		log.Close()
		testkit.Equal(t, "the wait", time.Since(began), stallTimeout)

		time.AfterFunc(stallTimeout/2, func() { close(stream.open) })
		log.Close()
		testkit.Equal(t, "the log", stream.got.String(), " INFO one\n INFO two\n")
	})
}

// flood logs more than a pipe or a socket holds, and has the settings reloaded meanwhile.
func flood(log *Log, reload func()) {
	for i := range 1000 {
		log.Logger().Info(strings.Repeat("x", 2000))
		if i%100 == 0 {
			reload()
		}
	}
}

func awaitNotice(t *testing.T, destination io.Reader) {
	var got testkit.Buffer
	go func() { _, _ = io.Copy(&got, destination) }()

	testkit.Eventually(t, "the notice", func() bool { return strings.Contains(got.String(), "lines dropped: ") })
}

func TestALogFileThatIsAFullPipe(t *testing.T) {
	t.Parallel()
	opts := Options{File: t.TempDir() + "/log"}
	testkit.Check(t, syscall.Mkfifo(opts.File, 0o600))
	reader, err := os.OpenFile(opts.File, os.O_RDWR, 0)
	testkit.Check(t, err)
	defer reader.Close()

	log := New(io.Discard)
	defer log.Close()
	log.Configure(opts)

	flood(log, func() { log.Configure(opts) })
	awaitNotice(t, reader)
}

func TestASyslogThatHangs(t *testing.T) {
	t.Parallel()
	address := t.TempDir() + "/log"
	daemon, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: address})
	testkit.Check(t, err)
	defer daemon.Close()

	log := New(io.Discard)
	defer log.Close()
	connect := func() {
		writer, err := syslog.Dial("unixgram", address, syslog.LOG_USER, programName)
		testkit.Check(t, err)
		log.replace(Options{}, [sinkKinds]sink{toSyslog: &syslogSink{Writer: writer}})
	}
	connect()

	flood(log, connect)
	awaitNotice(t, daemon)
}
