package diagnose

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

const (
	maxDiffLines = 500
	// maxShown is the length of the longest text that is shown.
	maxShown = 200
	// Below this depth a value is only said to differ, which keeps the work in step with the size.
	maxDiffDepth = 32
)

// Diff returns a line for each value that is removed ("-") or added ("+") between two documents.
// It masks values whose key suggests a secret, every input of a deployment, the queries of URLs, and
// long or many-line text such as scripts and keys.
func Diff(before, after jsondoc.Value) []string {
	d := differ{secret: regexp.MustCompile(`(?i)pass|pwd|secret|token|key|credential|private|signature|auth`)}
	d.compare(place{}, before, after)

	if d.omitted > 0 {
		d.lines = append(d.lines, fmt.Sprintf("and %d more", d.omitted))
	}

	return d.lines
}

// A differ is one comparison.
type differ struct {
	// secret matches the words that suggest one.
	secret *regexp.Regexp
	lines  []string
	// omitted counts the lines past maxDiffLines.
	omitted int
}

// A place is where a value is in its document.
type place struct {
	// path joins the keys that lead there, each as ".member" or "[item]".
	path   string
	depth  int
	masked bool
}

func (p place) String() string {
	if p.path == "" {
		return "(the whole document)"
	}

	return strings.TrimPrefix(p.path, ".")
}

func (p place) isInput() bool {
	return strings.Contains(p.path, "inputs[") && strings.HasSuffix(p.path, "]")
}

func (d *differ) compare(at place, before, after jsondoc.Value) {
	if jsondoc.Equal(before, after) {
		return
	}

	// An input that comes or goes is one line, without its type and description.
	comesOrGoes := at.isInput() && before.IsSet() != after.IsSet()
	if comesOrGoes || at.depth == maxDiffDepth {
		at.masked = true
		d.add("-", at, before)
		d.add("+", at, after)

		return
	}

	oldKeys, oldParts := partsOf(before)
	newKeys, newParts := partsOf(after)
	if len(oldKeys) == 0 {
		d.add("-", at, before)
	}

	found := d.count()
	for _, key := range oldKeys {
		if _, stays := newParts[key]; !stays {
			d.compare(d.below(at, key), oldParts[key], jsondoc.Value{})
		}
	}
	for _, key := range newKeys {
		d.compare(d.below(at, key), oldParts[key], newParts[key])
	}

	switch {
	case len(newKeys) == 0:
		d.add("+", at, after)
	case d.count() == found:
		d.lines = append(d.lines, fmt.Sprintf("~ %s: the order changed", at))
	}
}

func (d *differ) count() int { return len(d.lines) + d.omitted }

// below returns the place of one part of the value at parent.
func (d *differ) below(parent place, key string) place {
	isMember := strings.HasPrefix(key, ".")
	isSecret := key == ".value" || key == ".default" || isMember && d.secret.MatchString(key)

	return place{path: parent.path + key, depth: parent.depth + 1, masked: parent.masked || isSecret}
}

// partsOf returns those of an object or a list. Items that have a name go by it, so that one new
// deployment does not shift the rest.
func partsOf(value jsondoc.Value) (keys []string, parts map[string]jsondoc.Value) {
	parts = map[string]jsondoc.Value{}

	for name, member := range value.Members() {
		key := "." + name
		keys = append(keys, key)
		parts[key] = member
	}

	for item := range value.Items() {
		key := "[" + item.Get("name").Text() + "]"
		if _, taken := parts[key]; taken || key == "[]" {
			key = fmt.Sprintf("[#%d]", len(keys))
		}
		keys = append(keys, key)
		parts[key] = item
	}

	return keys, parts
}

func (d *differ) add(sign string, at place, value jsondoc.Value) {
	if value.Kind() == jsondoc.Absent {
		return
	}
	if len(d.lines) >= maxDiffLines {
		d.omitted++

		return
	}

	shown := redact.Mask
	if !at.masked {
		shown = d.show(value)
	}
	d.lines = append(d.lines, fmt.Sprintf("%s %s: %s", sign, at, shown))
}

// show returns value without whatever in its text may be a secret.
func (d *differ) show(value jsondoc.Value) string {
	if value.Kind() != jsondoc.String {
		return value.Line()
	}

	text := value.Text()
	setsSecret := d.secret.MatchString(text) && strings.ContainsAny(text, "=: ") && !strings.HasPrefix(text, "http")
	if len(text) > maxShown || strings.Contains(text, "\n") || setsSecret {
		return fmt.Sprintf("(text of %d bytes)", len(text))
	}

	words := strings.Split(text, " ")
	for i, word := range words {
		if strings.Contains(word, "://") {
			words[i] = redact.URL(word)
		}
	}

	return jsondoc.NewString(strings.Join(words, " ")).Compact()
}
