package deploy

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheLatestLine(t *testing.T) {
	long := strings.Repeat("x", maxProgress)

	// A write is to standard error if it starts with !.
	for writes, want := range map[string]string{
		"":                        "",
		"a\nb\n":                  "b",
		"a\n\n  \n|\t\n":          "a",
		"one |two|\n":             "one two",
		"one| |two":               "one two",
		"a\n|b":                   "b",
		" 10%\r 20%\r| 30%":       "30%",
		"step 1\nst":              "step 1",
		"step 1\nst|ep 2\n":       "step 2",
		"a\r\n":                   "a",
		"half|!other\n| a line\n": "half a line",
		"a\n|!b\n":                "b",
		long + "y|z\n":            long,
	} {
		latest := &latestLine{streams: map[string]*openLine{}}
		for text := range strings.SplitSeq(writes, "|") {
			stream := "stdout"
			if rest, found := strings.CutPrefix(text, "!"); found {
				stream, text = "stderr", rest
			}
			latest.add(stream, []byte(text))
		}

		testkit.Equal(t, writes, latest.get(), want)
	}
}

func TestOnlyALineThatHasChangedIsOffered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var offered []string
		r := &Runner{Announce: func(_ string, rate logging.Rate, line string) bool {
			testkit.Equal(t, "the rate", rate, logging.Rate{Burst: 1, Spacing: 30 * time.Second})
			offered = append(offered, line)

			return len(offered) != 2
		}}

		d := deployment.New(testkit.JSON(t, `{"id": "db", "options": {"progress": true}}`))
		watch, stop := r.showProgress(t.Context(), d, nil)
		for _, text := range []string{"", "a\n", "a\n", "b\n"} {
			watch("stdout", []byte(text))
			time.Sleep(time.Minute + time.Second)
		}
		stop()

		testkit.Equal(t, "lines", strings.Join(offered, "|"), "deployment db: a|deployment db: b|deployment db: b")
	})
}
