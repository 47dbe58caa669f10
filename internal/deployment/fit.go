package deployment

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

const (
	// MaxResult is Heat's limit of 1 MiB, less room for an envelope.
	MaxResult = 1<<20 - 4<<10
	// SmallResult is the same for Zaqar's default of 256 KiB.
	SmallResult = 256<<10 - 4<<10
	// maxStatusReason is half of the column in which Heat keeps the status code and the error outputs. Each
	// stack above the deployment adds its own words to that reason.
	maxStatusReason = 32 << 10
	// neverCut is the size of a value, such as the status code, that always stays whole.
	neverCut = 100
	// remarkRoom is kept for the logs of a result that has lost an output, so that the remark on it stays whole.
	remarkRoom = 8 << 10
)

// Cut stands for the middle of a log or an error output that was too long.
const Cut = "\n[... cut: too long for Heat ...]\n"

// ForHeat returns d's result as it is kept and sent: fitted to Heat's limit, and without the secrets of d and of
// others in its logs and error outputs. A second call changes nothing.
func ForHeat(result jsondoc.Value, d Deployment, others ...Deployment) jsondoc.Value {
	result = Fit(result, d, MaxResult)
	secrets := sync.OnceValue(func() redact.Secrets { return SecretsOf(append([]Deployment{d}, others...)...) })

	for _, key := range append(d.errorOutputs(), stdoutKey, stderrKey) {
		printed := result.Get(key).Text()
		if printed == "" {
			continue
		}

		if masked := secrets().MaskCut(printed, Cut); masked != printed {
			result = result.With(key, jsondoc.NewString(masked))
		}
	}

	return result
}

// Fit returns d's result in at most limit bytes of JSON. It cuts only logs and error outputs. If the other outputs
// do not fit whole, it leaves out the largest, and the result becomes a failure that names them.
func Fit(result jsondoc.Value, d Deployment, limit int) jsondoc.Value {
	result = fitStatusReason(result, d)
	if size(result) <= limit {
		return result
	}

	cuttable := append(d.errorOutputs(), statusKey, stdoutKey, stderrKey)
	outputs := declaredOutputs(result, d, cuttable)
	result = filter(result, func(key string) bool { return outputs[key] > 0 || slices.Contains(cuttable, key) })

	// The logs must keep room for their ends.
	room := limit - len("{}")
	for _, key := range cuttable {
		room -= memberSize(key, jsondoc.Value{}) + neverCut
	}

	if total(outputs) > room {
		lost := largestOutputs(outputs, room-remarkRoom)
		result = filter(result, func(key string) bool { return !slices.Contains(lost, key) })
		result = WithFailure(result, fmt.Sprintf("%s cannot be sent whole, since the signal takes at most %d KiB "+
			"of JSON; store so much data elsewhere, and output where it is", nameOutputs(lost), limit>>10))
	}

	return cutToFit(result, cuttable, limit)
}

// fitStatusReason returns result with a status code and error outputs that Heat can store as the reason for a failure.
// Heat drops a signal whose reason it cannot store, and goes on waiting.
func fitStatusReason(result jsondoc.Value, d Deployment) jsondoc.Value {
	keys := append(d.errorOutputs(), statusKey)

	reason := filter(result, func(key string) bool { return slices.Contains(keys, key) })
	fitted := reason
	for key, value := range reason.Members() {
		if strings.Contains(value.Compact(), `\ud`) { // the escape of a surrogate, among others
			fitted = fitted.With(key, jsondoc.NewString(asInStatusReason(value.Text())))
		}
	}

	fitted = cutToFit(fitted, keys, maxStatusReason)
	if fitted == reason {
		return result
	}

	return jsondoc.Merge(result, fitted)
}

// asInStatusReason spells out each character that takes four bytes, which Heat's database refuses.
func asInStatusReason(text string) string {
	var spelled strings.Builder
	for _, r := range text {
		if r > 0xffff {
			fmt.Fprintf(&spelled, "<%U>", r)
		} else {
			spelled.WriteRune(r)
		}
	}

	return spelled.String()
}

// declaredOutputs returns the size of each member that must stay whole. Heat ignores one that d does not declare.
func declaredOutputs(result jsondoc.Value, d Deployment, cuttable []string) map[string]int {
	declared := map[string]bool{}
	for output := range d.Value.Get("outputs").Items() {
		declared[output.Get("name").Text()] = true
	}

	// A config that was written by hand for notify may not say what Heat's declares.
	mayBeAny := !d.Value.Get("outputs").IsSet()

	sizes := map[string]int{}
	for key, value := range result.Members() {
		if (declared[key] || mayBeAny) && !slices.Contains(cuttable, key) {
			sizes[key] = memberSize(key, value)
		}
	}

	return sizes
}

// largestOutputs returns the names of the fewest outputs without which the rest take at most room bytes.
func largestOutputs(outputs map[string]int, room int) []string {
	names := slices.Sorted(maps.Keys(outputs))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(outputs[b], outputs[a]) })

	count := 0
	for rest := total(outputs); rest > room && count < len(names); count++ {
		rest -= outputs[names[count]]
	}

	return names[:count]
}

// nameOutputs returns a phrase of bounded length.
func nameOutputs(names []string) string {
	const maxNames = 10

	var quoted []string
	for _, name := range names[:min(len(names), maxNames)] {
		quoted = append(quoted, fmt.Sprintf("%q", redact.Shorten(name, 100)))
	}

	switch {
	case len(names) == 1:
		return "the output " + quoted[0]
	case len(names) > maxNames:
		return fmt.Sprintf("the outputs %s and %d more", strings.Join(quoted, ", "), len(names)-maxNames)
	}

	return "the outputs " + strings.Join(quoted, ", ")
}

// cutToFit cuts the middle out of the longest of the named members, until object takes at most limit bytes.
func cutToFit(object jsondoc.Value, keys []string, limit int) jsondoc.Value {
	if size(object) <= limit {
		return object
	}

	room := limit - size(object)
	var members []jsondoc.Member
	for key, value := range object.Members() {
		if slices.Contains(keys, key) {
			members = append(members, jsondoc.Member{Key: key, Value: value})
			room += size(value)
		}
	}
	slices.SortStableFunc(members, func(a, b jsondoc.Member) int { return cmp.Compare(size(a.Value), size(b.Value)) })

	// Each value gets an equal share of what the shorter ones have left.
	for i, member := range members {
		share := max(room/(len(members)-i), neverCut)
		if size(member.Value) > share {
			members[i].Value = shorten(member.Value.Text(), share)
		}
		room -= size(members[i].Value)
	}

	return jsondoc.Merge(object, jsondoc.NewObject(members...))
}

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

// filter returns the members of object whose keys are wanted.
func filter(object jsondoc.Value, isWanted func(key string) bool) jsondoc.Value {
	var kept []jsondoc.Member
	dropped := false
	for key, value := range object.Members() {
		if isWanted(key) {
			kept = append(kept, jsondoc.Member{Key: key, Value: value})
		} else {
			dropped = true
		}
	}
	if !dropped {
		return object // a copy would double the memory of a hook's large answer
	}

	return jsondoc.NewObject(kept...)
}

func size(value jsondoc.Value) int { return len(value.Compact()) }

func memberSize(key string, value jsondoc.Value) int {
	return size(jsondoc.NewString(key)) + len(":,") + size(value)
}

func total(sizes map[string]int) int {
	sum := 0
	for _, size := range sizes {
		sum += size
	}

	return sum
}
