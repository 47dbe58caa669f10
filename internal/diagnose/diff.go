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
	// Below this depth a value is only said to differ, which keeps the work in step with the size.
	maxDiffDepth = 32
)

// Diff returns a line for each value that is removed ("-") or added ("+") between two documents.
// Any string may be a secret, so all are masked unless reveal is true. So are the numbers that are
// a deployment's input, or whose key suggests a secret.
func Diff(before, after jsondoc.Value, reveal bool) []string {
	secret := regexp.MustCompile(`(?i)pass|pw|psk|\bpin\b|secret|token|key|credential|private|signature|auth`)
	d := differ{secret: secret, reveal: reveal}
	d.compare(place{}, before, after)

	if d.omitted > 0 {
		d.lines = append(d.lines, fmt.Sprintf("and %d more", d.omitted))
	}

	return d.lines
}

// A differ is one comparison.
type differ struct {
	// secret matches the keys that suggest a secret.
	secret *regexp.Regexp
	reveal bool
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

// listsByName reports whether the names of the items at p are Heat's own, which the log shows too.
func (p place) listsByName() bool {
	last := p.path[strings.LastIndexByte(p.path, '.')+1:]

	return last == "deployments" || last == "inputs" || last == "outputs"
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
	for i, key := range oldKeys {
		if _, stays := newParts[key]; !stays {
			d.compare(d.below(at, key, i), oldParts[key], jsondoc.Value{})
		}
	}
	for i, key := range newKeys {
		d.compare(d.below(at, key, i), oldParts[key], newParts[key])
	}

	switch {
	case len(newKeys) == 0:
		d.add("+", at, after)
	case d.count() == found:
		d.lines = append(d.lines, fmt.Sprintf("~ %s: the order changed", at))
	}
}

func (d *differ) count() int { return len(d.lines) + d.omitted }

// below returns the place of one part of the value at parent. index is its position there.
func (d *differ) below(parent place, key string, index int) place {
	isMember := strings.HasPrefix(key, ".")
	isSecret := key == ".value" || key == ".default" || isMember && d.secret.MatchString(key)

	// An item's name is a string too.
	if !isMember && !d.reveal && !parent.listsByName() {
		key = fmt.Sprintf("[#%d]", index)
	}

	return place{path: parent.path + key, depth: parent.depth + 1, masked: parent.masked || isSecret}
}

// partsOf returns the members of an object or the items of a list. An item with a name is keyed by the name, so that
// one new deployment does not shift the rest.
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
	if d.reveal || !at.masked && value.Kind() != jsondoc.String {
		shown = value.Compact()
	}
	d.lines = append(d.lines, fmt.Sprintf("%s %s: %s", sign, at, shown))
}
