package deployment

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

// declaring returns a deployment with the outputs a and b, the error output why, and a secret input.
func declaring(t *testing.T) Deployment {
	return New(testkit.JSON(t, `{"id": "id", "options": {"secret_inputs": ["token"]},
		"inputs": [{"name": "token", "value": "hunter2💥"}],
		"outputs": [{"name": "a"}, {"name": "b", "error_output": false}, {"name": "why", "error_output": true}]}`))
}

func repeated(piece string, times int) jsondoc.Value {
	return jsondoc.NewString(strings.Repeat(piece, times))
}

func TestAnOutputIsWholeOrNamedInAFailure(t *testing.T) {
	d := declaring(t)

	property.Check(t, func(t *rapid.T) {
		result := jsondoc.NewObject().With(statusKey, jsondoc.NewInt(0))
		keys := rapid.SampledFrom([]string{"a", "b", "why", "undeclared", stdoutKey, stderrKey})
		for _, key := range rapid.SliceOfN(keys, 1, 6).Draw(t, "keys") {
			piece := rapid.String().Draw(t, "piece")
			result = result.With(key, repeated(piece, rapid.IntRange(0, 900).Draw(t, "times")))
		}
		limit := rapid.IntRange(10_000, 50_000).Draw(t, "limit")

		fitted := Fit(result, d, limit)

		if size(fitted) > limit || Fit(fitted, d, limit) != fitted {
			t.Fatalf("%d bytes, or not stable: %s", size(fitted), fitted.Compact())
		}

		lost := false
		for _, key := range []string{"a", "b"} {
			if fitted.Get(key) == result.Get(key) {
				continue
			}

			lost = true
			if fitted.Get(key).IsSet() || !strings.Contains(fitted.Get(stderrKey).Text(), fmt.Sprintf("%q", key)) {
				t.Fatalf("%s is changed, or is lost and not named", key)
			}
		}
		if HasFailed(d, fitted) != (lost || HasFailed(d, result)) {
			t.Fatalf("the verdict is wrong: %s", fitted.Compact())
		}

		head, tail, _ := strings.Cut(fitted.Get(stdoutKey).Text(), Cut)
		if whole := result.Get(stdoutKey).Text(); !strings.HasPrefix(whole, head) || !strings.HasSuffix(whole, tail) {
			t.Fatalf("%q and %q are not the ends of %q", head, tail, whole)
		}
	})
}

func TestLogsShareWhatTheOutputsLeave(t *testing.T) {
	result := NewResult(strings.Repeat("o", 1<<20), strings.Repeat("\x00", 1<<20), 0).With("a", repeated("x", 900_000))

	fitted := ForHeat(result, declaring(t))

	testkit.Equal(t, "a is whole", fitted.Get("a") == result.Get("a"), true)
	testkit.Equal(t, "status", StatusOf(fitted), "0")
	for _, key := range []string{stdoutKey, stderrKey} {
		if got := size(fitted.Get(key)); got < 71_000 || got > 73_000 {
			t.Errorf("%s has %d bytes, want about 72,000", key, got)
		}
	}
}

func TestAnOutputThatIsTooLongKeepsTheScriptsOwnFailure(t *testing.T) {
	for status, want := range map[int]string{0: "1", 7: "7"} {
		result := NewResult("", "no newline", status).With("a", repeated("x", 1_200_000)).With("b", repeated("y", 9))

		fitted := ForHeat(result, declaring(t))

		testkit.Equal(t, "status", StatusOf(fitted), want)
		testkit.Equal(t, "b", fitted.Get("b"), result.Get("b"))
		testkit.Contains(t, fitted.Get(stderrKey).Text(), "no newline\n"+RemarkPrefix+`the output "a" cannot`)
	}
}

func TestAnErrorOutputFitsHeatsColumn(t *testing.T) {
	d := declaring(t)

	for given, want := range map[string]string{
		`"boom 💥 é"`:          "boom <U+1F4A5> é",
		`"half \ud83d"`:       "half \uFFFD",
		`{"said": "💥"}`:       `{"said": "\ud83d\udca5"}`,
		`"the key: hunter2💥"`: "the key: ***",
	} {
		fitted := ForHeat(Success("").With("why", testkit.JSON(t, given)), d)

		testkit.Equal(t, given, fitted.Get("why"), jsondoc.NewString(want))
		testkit.Equal(t, "a second call", ForHeat(fitted, d), fitted)
	}

	long := ForHeat(Success("").With("why", repeated("💥 hunter2💥 ", 20_000)).With("a", repeated("💥", 9)), d)

	testkit.Equal(t, "it is short", len(long.Get("why").Text()) <= 32<<10, true)
	testkit.Contains(t, long.Get("why").Text(), "<U+1F4A5> *** ", Cut)
	testkit.Equal(t, "an ordinary output", long.Get("a"), repeated("💥", 9))
	testkit.Equal(t, "a second call", ForHeat(long, d), long)
}

func TestHeatsVerdict(t *testing.T) {
	for result, want := range map[string]bool{
		`{}`:                                   false,
		`{"deploy_status_code": "0", "b": ""}`: false,
		`{"deploy_status_code": false}`:        false,
		`{"deploy_status_code": 0.0}`:          false,
		`{"deploy_status_code": "0.0"}`:        true,
		`{"deploy_status_code": -1}`:           true,
		`{"deploy_status_code": 0, "why": ""}`: true,
		`{"why": null}`:                        true,
	} {
		testkit.Equal(t, result, HasFailed(declaring(t), testkit.JSON(t, result)), want)
	}
}
