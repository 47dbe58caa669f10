package deployment

import (
	"cmp"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

const (
	// MaxResult is Heat's limit of 1 MiB, less room for an envelope.
	MaxResult = 1<<20 - 4<<10
	// SmallResult is the same for Zaqar's default of 256 KiB.
	SmallResult = 256<<10 - 4<<10
	// neverCut is the size of a value, such as the status code, that always stays whole.
	neverCut = 100
)

// Cut stands for the middle of an output that was too long.
const Cut = "\n[... cut: too long for Heat ...]\n"

// Fit returns result in at most limit bytes of JSON. It cuts the middle out of the longest values,
// so that short outputs stay whole.
func Fit(result jsondoc.Value, limit int) jsondoc.Value {
	if size(result) <= limit {
		return result
	}

	var members []jsondoc.Member
	room := limit
	for key, value := range result.Members() {
		members = append(members, jsondoc.Member{Key: key, Value: value})
		room -= size(jsondoc.NewString(key)) + len(":,") + 1
	}

	bySize := make([]*jsondoc.Value, len(members))
	for i := range members {
		bySize[i] = &members[i].Value
	}
	slices.SortFunc(bySize, func(a, b *jsondoc.Value) int { return cmp.Compare(size(*a), size(*b)) })

	// Each value gets an equal share of what the shorter ones have left.
	for i, value := range bySize {
		share := max(room/(len(bySize)-i), neverCut)
		if size(*value) > share {
			*value = shorten(value.Text(), share)
		}
		room -= size(*value)
	}

	return jsondoc.NewObject(members...)
}

func size(value jsondoc.Value) int { return len(value.Compact()) }

// shorten returns the start and end of text in at most limit bytes of JSON, where one byte of text
// may take six.
func shorten(text string, limit int) jsondoc.Value {
	keep := min(len(text), limit) / 2
	for {
		head := strings.ToValidUTF8(text[:keep], "")
		tail := strings.ToValidUTF8(text[len(text)-keep:], "")
		value := jsondoc.NewString(head + Cut + tail)
		if size(value) <= limit || keep == 0 {
			return value
		}

		// Shrink in proportion, and by enough that this ends soon.
		keep = min(keep*limit/size(value), keep-keep/200-1)
	}
}
