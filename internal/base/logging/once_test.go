package logging

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestALastingWarningComesOnceADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &testkit.Buffer{}
		l := New(out)
		log := l.Logger()

		for _, name := range []string{"ca1.pem", "ca2.pem", "ca1.pem", ".tmp4503599627370496", ".tmp90071992547409"} {
			WarnOnce(log, "cannot use "+name)
			log.Warn("ordinary")
		}
		time.Sleep(onceEvery)
		WarnOnce(log, "cannot use ca2.pem")
		l.Close()

		for text, want := range map[string]int{"ca1.pem": 1, "ca2.pem": 2, ".tmp": 1, "ordinary": 5} {
			testkit.Equal(t, text, strings.Count(out.String(), text), want)
		}
	})
}
