//go:build stress

package stress

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// gzipBomb returns a mebibyte or so that unpacks to a gibibyte.
func gzipBomb() string {
	var member bytes.Buffer
	zip := gzip.NewWriter(&member)
	_, _ = zip.Write(make([]byte, 64<<20))
	zip.Close()

	return strings.Repeat(member.String(), 16)
}

// aliasBomb returns a cloud-config with fourteen levels of aliases, each ten times the one before.
func aliasBomb() string {
	text := "#cloud-config\na0: &a0 {}\n"
	for i := range 14 {
		aliases := strings.Repeat(fmt.Sprintf("*a%d,", i), 10)
		text += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i+1, aliases)
	}

	return text + "ca_certs: *a14\n"
}

func deepMultipart() string {
	text := "x"
	for i := range 1000 {
		text = fmt.Sprintf("Content-Type: multipart/mixed; boundary=%d.\n\n--%[1]d.\n%s\n--%[1]d.--\n", i, text)
	}

	return text
}

func answerEndlessly(w http.ResponseWriter, _ *http.Request) {
	chunk := make([]byte, 1<<20)
	for range 4096 {
		if _, err := w.Write(chunk); err != nil {
			return
		}
	}
}

func TestLimitsUnderAMemoryCap(t *testing.T) {
	bomb := gzipBomb()
	answerWithBomb := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		fmt.Fprint(w, bomb)
	}
	wideYAML := "#cloud-config\nx: [" + strings.Repeat("0,", 7<<20) + "]"

	cases := map[string]struct {
		reply         http.HandlerFunc
		file, content string
		size          int64
		code          int
		says          string
	}{
		"an endless reply": {reply: answerEndlessly, code: 3, says: "limit of 64 MiB"},
		"a gzip reply":     {reply: answerWithBomb, code: 3, says: "limit of 64 MiB"},
		"a local file":     {file: "local-data/x", size: 8 << 30, code: 3, says: "limit of 64 MiB"},
		"deep JSON":        {file: "local-data/x", content: strings.Repeat("[", 8<<20), code: 3, says: "limit of 1000"},
		"a config file":    {file: "os-collect-config.conf.d/x.conf", size: 8 << 30, code: 1, says: "limit of 1 MiB"},
		"user_data":        {file: "user-data", size: 8 << 30, says: "limit of 16 MiB"},
		"a gzip bomb":      {file: "user-data", content: bomb, says: "limit of 16 MiB"},
		"an alias bomb":    {file: "user-data", content: aliasBomb(), says: "limit of 16 MiB"},
		"a wide YAML":      {file: "user-data", content: wideYAML, says: "limit of 200000"},
		"deep user_data":   {file: "user-data", content: deepMultipart(), says: "limit of 16"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			heat := testkit.NewHeat(t, "{}")
			g := guest.Of(t, harness.Binary(t), heat, guest.Count)
			g.Run(0, "collect", "--once", "cfn", "local")

			heat.Intercept(c.reply)
			if c.file != "" {
				path := g.Write(c.file, c.content)
				testkit.Check(t, os.Truncate(path, max(c.size, int64(len(c.content)))))
			}

			// The limit on processor time is what makes "quickly" hold on a busy machine too.
			g.Prefix = []string{"prlimit", fmt.Sprint("--data=", 192<<20), "--cpu=3"}
			r := g.Run(c.code, "collect", "--once", "cfn", "local")

			testkit.Contains(t, r.Stderr, c.says)
			testkit.Equal(t, "runs and cache", fmt.Sprint(g.Runs(), g.Read("cache/cfn.json")), "1{}")
		})
	}
}

func TestLargeInputsUnderAMemoryCap(t *testing.T) {
	for _, input := range harness.LargeInputs() {
		if input.Slow && testing.Short() {
			continue
		}

		t.Run(input.Name, func(t *testing.T) {
			// The cap counts what is mapped, which includes what the runtime reserves or has given back.
			const reserved = 100
			m := &harness.Meter{Prefix: []string{"prlimit", fmt.Sprint("--data=", (input.Target+reserved)<<20)}}

			input.Work(t, m)

			t.Logf("peaks: %.1f MiB", m.Peaks)
			if slices.Max(m.Peaks) > float64(input.Target) {
				t.Errorf("the target is %d MiB", input.Target)
			}
		})
	}
}
