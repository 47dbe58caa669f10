package hook

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

func createLogs(t *testing.T, maxSize int64) (Logs, *logPair) {
	logs := scriptJob(t, "").Logs
	logs.MaxSize = maxSize

	pair, err := logs.create()
	testkit.Check(t, err)
	t.Cleanup(pair.close)

	return logs, pair
}

// numbered returns n bytes in which no stretch repeats, so that a misplaced one shows.
func numbered(n int) string {
	var text strings.Builder
	for i := 0; text.Len() < n; i++ {
		fmt.Fprintf(&text, "%d,", i)
	}

	return text.String()[:n]
}

// isEndsOf reports whether log is whole, or a start and an end of whole with one mark between them.
func isEndsOf(log, whole string) bool {
	head, tail, isCut := strings.Cut(log, logCut)
	if !isCut {
		return log == whole
	}

	return head != "" && tail != "" && strings.HasPrefix(whole, head) && strings.HasSuffix(whole, tail)
}

func TestTheLogsTogetherKeepToTheCap(t *testing.T) {
	logs := scriptJob(t, "").Logs
	text := numbered(100_000)

	property.Check(t, func(t *rapid.T) {
		logs.MaxSize = rapid.Int64Range(minLogSize, 4000).Draw(t, "cap")
		pair, err := logs.create()
		if err != nil {
			t.Fatal(err)
		}
		defer pair.close()

		written := map[*logFile]int{}
		for _, size := range rapid.SliceOfN(rapid.IntRange(1, 5000), 1, 12).Draw(t, "writes") {
			log := pair.stdout
			if rapid.Bool().Draw(t, "to stderr") {
				log = pair.stderr
			}
			_, _ = log.Write([]byte(text[written[log]:][:size]))
			written[log] += size

			stdout, _ := os.ReadFile(logs.Stdout)
			stderr, _ := os.ReadFile(logs.Stderr)
			held := len(stdout) + len(stderr)
			total := written[pair.stdout] + written[pair.stderr]

			switch {
			case held > int(logs.MaxSize), total <= int(logs.MaxSize) && held != total:
				t.Fatalf("the logs hold %d of %d bytes", held, total)
			case !isEndsOf(string(stdout), text[:written[pair.stdout]]):
				t.Fatalf("stdout is %q", stdout)
			case !isEndsOf(string(stderr), text[:written[pair.stderr]]):
				t.Fatalf("stderr is %q", stderr)
			}
		}
	})
}

func TestOneByteTooManyHalvesTheLongerLog(t *testing.T) {
	text := numbered(1000)
	logs, pair := createLogs(t, 1) // it counts as minLogSize

	_, _ = pair.stdout.Write([]byte(text))
	_, _ = pair.stderr.Write([]byte(text[:24]))
	testkit.Equal(t, "stdout at the cap", testkit.Read(t, logs.Stdout), text)

	_, _ = pair.stderr.Write([]byte(text[24:25]))
	testkit.Equal(t, "stdout past the cap", testkit.Read(t, logs.Stdout), text[:250]+logCut+text[750:])
	testkit.Equal(t, "stderr", testkit.Read(t, logs.Stderr), text[:25])
}

func TestDaemonsShareWhatRoomIsLeft(t *testing.T) {
	_, pair := createLogs(t, 2000)
	_, _ = pair.stdout.Write([]byte(numbered(300)))
	_, _ = pair.stderr.Write([]byte(numbered(100)))

	for _, log := range []*logFile{pair.stderr, pair.stdout} {
		_, room := log.handOver()
		testkit.Equal(t, "room", room, 800)
	}
}

func TestALogThatIsHandedOverIsNotCutAndTheCapHolds(t *testing.T) {
	text := numbered(2000)

	for _, handedOver := range []int{1200, 1990, 2000} {
		logs, pair := createLogs(t, 2000)
		_, _ = pair.stderr.Write([]byte(text[:handedOver]))
		_, room := pair.stderr.handOver()
		limit := handedOver + int(room)

		_, _ = pair.stdout.Write([]byte(text[:500]))

		stdout, stderr := logs.Read()
		testkit.Equal(t, "stderr", stderr, text[:handedOver])
		testkit.Equal(t, "stdout has its start", strings.HasPrefix(stdout, "0,"), handedOver < 2000)
		if len(stdout)+limit > 2000 {
			t.Errorf("stdout holds %d bytes, and stderr may reach %d", len(stdout), limit)
		}
	}
}

func TestADaemonOutlivesTheRunAndItsOutputIsBounded(t *testing.T) {
	t.Parallel()

	job := scriptJob(t, `#!/bin/sh
echo started
sh -ec 'echo $$ > "$DIR/daemon"
	until [ -e "$DIR/go" ]; do sleep 0.01; done
	echo later; head -c 300000 /dev/zero; echo more
	: > "$DIR/survived"' 2>&- &`)
	job.Logs.MaxSize = 2008

	result := resultOf(t, script{}, job)
	testkit.Equal(t, "stdout", stdoutOf(result), "started\n")

	daemon := awaitProcess(t, job.WorkDir+"/daemon")
	testkit.Write(t, job.WorkDir+"/go", "")
	awaitEnd(t, daemon)

	_, err := os.Stat(job.WorkDir + "/survived")
	testkit.Check(t, err)

	log := testkit.Read(t, job.Logs.Stdout)
	testkit.Equal(t, "log", strings.TrimRight(log, "\x00"), "started\nlater\n")
	testkit.Equal(t, "size of the log", len(log), len("started\n")+1000)
}

func TestEndsKeepsTheStartAndTheEnd(t *testing.T) {
	text := numbered(1000)

	property.Check(t, func(t *rapid.T) {
		half := rapid.IntRange(1, 20).Draw(t, "half of the limit")
		kept := &HeadTail{limit: 2 * half}

		total := 0
		for _, size := range rapid.SliceOfN(rapid.IntRange(0, 30), 1, 20).Draw(t, "writes") {
			n, _ := kept.Write([]byte(text[total:][:size]))
			total += size

			want := text[:total]
			if total > 2*half {
				want = want[:half] + deployment.Cut + want[total-half:]
			}
			if n != size || kept.String() != want || len(kept.kept) > 2*half {
				t.Fatalf("it took %d bytes, keeps %d and gives %q, want %q", n, len(kept.kept), kept, want)
			}
		}
	})
}
