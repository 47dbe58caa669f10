package notify

import (
	"cmp"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

const (
	// MaxResult is Heat's limit of 1 MiB, less room for an envelope.
	MaxResult = 1<<20 - 4<<10
	// smallResult is the same for Zaqar's default of 256 KiB.
	smallResult = 256<<10 - 4<<10
)

// Fit returns result in at most limit bytes of JSON. It cuts the middle out of the longest values,
// so that short outputs stay whole.
func Fit(result jsondoc.Value, limit int) jsondoc.Value {
	if len(result.Compact()) <= limit {
		return result
	}
	var members []jsondoc.Member
	for key, value := range result.Members() {
		members = append(members, jsondoc.Member{Key: key, Value: value})
		limit -= len(jsondoc.NewString(key).Compact()) + len(":,") + 1
	}
	bySize := make([]*jsondoc.Value, len(members))
	for i := range members {
		bySize[i] = &members[i].Value
	}
	slices.SortFunc(bySize, func(a, b *jsondoc.Value) int { return cmp.Compare(len(a.Compact()), len(b.Compact())) })
	for i, value := range bySize {
		const smallest = 100 // what is this short, such as the status code, is never cut
		if share := max(limit/(len(bySize)-i), smallest); len(value.Compact()) > share {
			*value = shorten(value.Text(), share)
		}
		limit -= len(value.Compact())
	}
	return jsondoc.NewObject(members...)
}

// shorten returns the start and end of text in at most limit bytes of JSON, where one byte of text
// may take six.
func shorten(text string, limit int) jsondoc.Value {
	for keep := min(len(text), limit) / 2; ; {
		head, tail := strings.ToValidUTF8(text[:keep], ""), strings.ToValidUTF8(text[len(text)-keep:], "")
		value := jsondoc.NewString(head + Cut + tail)
		size := len(value.Compact())
		if size <= limit || keep == 0 {
			return value
		}
		keep = min(keep*limit/size, keep-keep/200-1)
	}
}

// Cut stands for the middle of an output that was too long.
const Cut = "\n[... cut: too long for Heat ...]\n"
