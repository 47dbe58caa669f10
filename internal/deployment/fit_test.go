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

func TestFitKeepsShortValuesAndTheLimit(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		result := jsondoc.NewObject().With("deploy_status_code", jsondoc.NewInt(7))
		for i, piece := range rapid.SliceOfN(rapid.String(), 1, 5).Draw(t, "pieces") {
			text := strings.Repeat(piece, rapid.IntRange(0, 500).Draw(t, "times"))
			result = result.With(fmt.Sprint(i), jsondoc.NewString(text))
		}
		limit := rapid.IntRange(1000, 5000).Draw(t, "limit")

		fitted := Fit(result, limit)

		if size(fitted) > limit || fitted.Get("deploy_status_code") != jsondoc.NewInt(7) {
			t.Fatalf("%d bytes: %s", size(fitted), fitted.Compact())
		}
		for key, value := range result.Members() {
			whole := value.Text()
			got := fitted.Get(key).Text()
			head, tail, isCut := strings.Cut(got, Cut)
			if got != whole && (!isCut || !strings.HasPrefix(whole, head) || !strings.HasSuffix(whole, tail)) {
				t.Fatalf("%q is not the start and the end of %q", got, whole)
			}
		}
	})
}

func repeated(piece string, times int) jsondoc.Value {
	return jsondoc.NewString(strings.Repeat(piece, times))
}

func TestFitCutsOnlyWhatIsOverTheLimit(t *testing.T) {
	result := jsondoc.NewObject().With("a", repeated("x", 1000))

	testkit.Equal(t, "at the limit", Fit(result, size(result)), result)
	testkit.Contains(t, Fit(result, size(result)-1).Get("a").Text(), "x"+Cut+"x")
}

func TestLongValuesShareWhatTheShortOnesLeave(t *testing.T) {
	result := jsondoc.NewObject(
		jsondoc.Member{Key: "a", Value: repeated("x", 9000)},
		jsondoc.Member{Key: "b", Value: repeated("y", 998)},
		jsondoc.Member{Key: "c", Value: repeated("\x00", 9000)},
	)

	// Each key and its punctuation take 6 bytes, so b has exactly its third.
	fitted := Fit(result, 3*(1000+6))

	testkit.Equal(t, "b", fitted.Get("b"), result.Get("b"))
	testkit.Equal(t, "the order is kept", strings.HasPrefix(fitted.Compact(), `{"a":"xxx`), true)
	for _, key := range []string{"a", "c"} {
		if got := size(fitted.Get(key)); got < 980 || got > 1020 {
			t.Errorf("%s has %d bytes, want about 1000", key, got)
		}
	}
}

func TestAShortValueIsNeverCut(t *testing.T) {
	result := jsondoc.NewObject().With("short", repeated("x", 98)).With("long", repeated("x", 99))

	fitted := Fit(result, 10)

	testkit.Equal(t, "short", fitted.Get("short"), result.Get("short"))
	testkit.Contains(t, fitted.Get("long").Text(), Cut)
}
