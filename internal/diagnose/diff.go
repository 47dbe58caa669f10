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
	maxShown     = 200
	// Below this depth a value is only said to differ, which keeps the work in step with the size.
	maxDiffDepth = 32
)

// Diff returns a line for each value that is removed ("-") or added ("+") between two documents.
// It masks values whose key suggests a secret, every input of a deployment, the queries of URLs, and
// long or many-line text such as scripts and keys.
func Diff(before, after jsondoc.Value) []string {
	d := differ{secret: regexp.MustCompile(`(?i)pass|pwd|secret|token|key|credential|private|signature|auth`)}
	d.compare("", before, after, false, 0)
	if d.more > 0 {
		d.lines = append(d.lines, fmt.Sprintf("and %d more", d.more))
	}
	return d.lines
}

type differ struct {
	secret *regexp.Regexp
	lines  []string
	more   int
}

func (d *differ) compare(path string, before, after jsondoc.Value, masked bool, depth int) {
	if jsondoc.Equal(before, after) {
		return
	}
	// An input that comes or goes is one line, without its type and description.
	if strings.Contains(path, "inputs[") && strings.HasSuffix(path, "]") && before.IsSet() != after.IsSet() {
		d.add("-", path, before, true)
		d.add("+", path, after, true)
		return
	}
	oldKeys, oldChildren := children(before)
	newKeys, newChildren := children(after)
	if depth == maxDiffDepth {
		oldKeys, newKeys, masked = nil, nil, true
	}
	if oldKeys == nil {
		d.add("-", path, before, masked)
	}
	written := len(d.lines) + d.more
	for _, key := range oldKeys {
		if newChildren[key].Kind() == jsondoc.Absent {
			d.compare(path+key, oldChildren[key], jsondoc.Value{}, masked || d.hides(key), depth+1)
		}
	}
	for _, key := range newKeys {
		d.compare(path+key, oldChildren[key], newChildren[key], masked || d.hides(key), depth+1)
	}
	if newKeys == nil {
		d.add("+", path, after, masked)
	} else if written == len(d.lines)+d.more {
		d.lines = append(d.lines, "~ "+name(path)+": the order changed")
	}
}

func (d *differ) hides(key string) bool {
	return key == ".value" || key == ".default" || key[0] == '.' && d.secret.MatchString(key)
}

// children returns the parts of an object or a list. Items that have a name go by it, so that one
// new deployment does not shift the rest.
func children(v jsondoc.Value) (keys []string, values map[string]jsondoc.Value) {
	values = map[string]jsondoc.Value{}
	for key, member := range v.Members() {
		keys, values["."+key] = append(keys, "."+key), member
	}
	for item := range v.Items() {
		key := "[" + item.Get("name").Text() + "]"
		if _, taken := values[key]; taken || key == "[]" {
			key = fmt.Sprintf("[#%d]", len(keys))
		}
		keys, values[key] = append(keys, key), item
	}
	return keys, values
}

func (d *differ) add(sign, path string, value jsondoc.Value, masked bool) {
	shown := value.Line()
	switch text := value.Text(); {
	case value.Kind() == jsondoc.Absent:
		return
	case len(d.lines) >= maxDiffLines:
		d.more++
		return
	case masked:
		shown = redact.Mask
	case value.Kind() != jsondoc.String:
	case len(text) > maxShown || strings.Contains(text, "\n") || d.secret.MatchString(text) && strings.ContainsAny(text, "=: ") && !strings.HasPrefix(text, "http"):
		shown = fmt.Sprintf("(text of %d bytes)", len(text))
	default:
		words := strings.Split(text, " ")
		for i, word := range words {
			if strings.Contains(word, "://") {
				words[i] = redact.URL(word)
			}
		}
		shown = jsondoc.NewString(strings.Join(words, " ")).Compact()
	}
	d.lines = append(d.lines, fmt.Sprintf("%s %s: %s", sign, name(path), shown))
}

func name(path string) string {
	if path == "" {
		return "(the whole document)"
	}
	return strings.TrimPrefix(path, ".")
}
