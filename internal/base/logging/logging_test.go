package logging

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestLines(t *testing.T) {
	for _, test := range []struct {
		opts Options
		want string
	}{
		{opts: Options{DateFormat: "%Y"}, want: `2000 WARNING a\nb\x1b *** k="v w"`},
		{opts: Options{DateFormat: "%Y %q", Debug: true}, want: "2000 %q DEBUG detail\n2000 %q WARNING"},
		{opts: Options{StderrIsJournal: true}, want: `<4>a\nb`},
		{
			opts: Options{JSON: true},
			want: `{"asctime": "", "levelname": "WARNING", "name": "os-collect-config", ` +
				`"message": "a\\nb\\x1b ***", "k": "v w"}`,
		},
		{
			opts: Options{File: "/nonexistent/log"},
			want: "logging to standard error instead: log_file: open /nonexistent/log",
		},
		{opts: Options{Syslog: true, Facility: "LOG_NONE"}, want: "is not a facility"},
	} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(48 * time.Hour) // into the year 2000 in every zone

			var stderr testkit.Buffer
			log := New(&stderr)
			test.opts.Secrets = []string{testkit.Secret}
			log.Configure(test.opts)

			log.Logger().Debug("detail")
			log.Logger().Warn("a\nb\x1b "+testkit.Secret, "k", "v w")

			testkit.Contains(t, stderr.String(), test.want)
		})
	}
}

func TestTheJournalIsToldEachPriority(t *testing.T) {
	var stderr testkit.Buffer
	log := New(&stderr)
	log.Configure(Options{StderrIsJournal: true})
	logger := log.Logger().With("source", "cfn")

	logger.Debug("hidden")
	logger.Info("i", "empty", "")
	logger.Error("e")

	testkit.Equal(t, "lines", stderr.String(), "<6>i source=cfn empty=\"\"\n<3>e source=cfn\n")
}

func TestCleanMasksLongSecretsAndBoundsALine(t *testing.T) {
	log := New(&testkit.Buffer{})
	log.Configure(Options{Secrets: []string{"nine-long", "ten-letter"}})

	testkit.Equal(t, "masked", log.Clean("nine-long ten-letter"), "nine-long ***")
	testkit.Equal(t, "length", len(log.Clean(strings.Repeat("x", 2*maxLine))), maxLine+len("..."))
}

func TestAWatchedFileIsOpenedAgain(t *testing.T) {
	path := t.TempDir() + "/log"
	var stderr testkit.Buffer
	log := New(&stderr)
	defer log.Close()
	log.Configure(Options{File: path, Watch: true})

	log.Logger().Info("one")
	testkit.Check(t, os.Rename(path, path+".1"))
	log.Logger().Info("two")

	testkit.Equal(t, "the moved file", testkit.Read(t, path+".1"), " INFO one\n")
	testkit.Equal(t, "the new file", testkit.Read(t, path), " INFO two\n")
	testkit.Equal(t, "standard error", stderr.String(), "")
}

func TestALineThatCannotBeWrittenGoesToStderr(t *testing.T) {
	var stderr testkit.Buffer
	log := New(&stderr)
	defer log.Close()
	log.Configure(Options{File: "/dev/full"})

	log.Logger().Info("kept")

	testkit.Equal(t, "standard error", stderr.String(), " INFO kept\n")
}

func TestStrftime(t *testing.T) {
	moment := time.Date(2001, time.September, 9, 1, 46, 40, 0, time.UTC)
	for format, want := range map[string]string{
		"%Y-%m-%d %H:%M:%S": "2001-09-09 01:46:40",
		"%a %b %e %z":       "Sun Sep  9 +0000",
		"%s":                "1000000000",
		"%%Y Jan %q 100%":   "%Y Jan %q 100%",
	} {
		testkit.Equal(t, format, strftime(format, moment), want)
	}
}
