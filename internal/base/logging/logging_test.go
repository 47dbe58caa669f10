package logging

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestLines(t *testing.T) {
	for want, opts := range map[string]Options{
		`2000 WARNING a\nb\x1b *** k="v w"`:     {DateFormat: "%Y"},
		"2000 %q DEBUG detail\n2000 %q WARNING": {DateFormat: "%Y %q", Debug: true},
		`<4>a\nb`:                               {StderrIsJournal: true},
		`{"asctime": "", "levelname": "WARNING", "name": "os-collect-config", "message": "a\\nb\\x1b ***", "k": "v w"}`: {JSON: true},
		"logging to standard error instead: log_file: open /nonexistent/log":                                            {File: "/nonexistent/log"},
		"is not a facility": {Syslog: true, Facility: "LOG_NONE"},
	} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(48 * time.Hour) // into the year 2000 in every zone
			var stderr testkit.Buffer
			l := New(&stderr)
			opts.Secrets = []string{testkit.Secret}
			l.Configure(opts)
			l.Logger().Debug("detail")
			l.Logger().Warn("a\nb\x1b "+testkit.Secret, "k", "v w")
			testkit.Contains(t, stderr.String(), want)
		})
	}
}

func TestAWatchedFileIsOpenedAgain(t *testing.T) {
	var stderr testkit.Buffer
	path, l := t.TempDir()+"/log", New(&stderr)
	defer l.Close()
	l.Configure(Options{File: path, Watch: true})
	l.Logger().Info("one")
	testkit.Check(t, os.Rename(path, path+".1"))
	l.Logger().Info("two")
	testkit.Equal(t, "logs", testkit.Read(t, path+".1")+testkit.Read(t, path)+stderr.String(), " INFO one\n INFO two\n")
}
