package userdata

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// maxSalvagedLines bounds the work of salvage, which may parse each line on its own.
const maxSalvagedLines = 50_000

// forOurParser rewrites what cloud-init's YAML parser takes and ours does not: the halves of a character
// as JSON escapes them, as in "\ud83d\ude00", and directives.
func forOurParser(text []byte) []byte {
	text = regexp.MustCompile(`\\u[dD][89a-fA-F][[:xdigit:]]{2}`).ReplaceAllLiteral(text, []byte(`\ufffd`))

	return regexp.MustCompile(`(?m)^%[A-Z]+ `).ReplaceAll(text, []byte("#$0"))
}

// salvage returns text without the top-level keys that do not parse. Of a key with several entries,
// such as write_files, only the faulty entries are left out.
func salvage(text []byte) []byte {
	text = textfile.Newlines(text)
	if bytes.Count(text, []byte("\n")) > maxSalvagedLines {
		return nil
	}

	// The anchor that an entry needs may be among what is left out.
	if kept := keepEntries(text, parsesBarAliases); parses(kept) {
		return kept
	}

	return keepEntries(text, parses)
}

func keepEntries(text []byte, isSound func([]byte) bool) []byte {
	var kept []byte
	for _, section := range splitEntries(text) {
		if isSound(section) {
			kept = append(kept, section...)

			continue
		}

		key, body, _ := bytes.Cut(section, []byte("\n"))
		entries := slices.DeleteFunc(splitEntries(body), func(entry []byte) bool { return !isSound(entry) })
		section = slices.Concat(key, []byte("\n"), bytes.Join(entries, nil))
		if len(entries) > 0 && isSound(section) {
			kept = append(kept, section...)
		}
	}

	return kept
}

// parses reports whether text is a mapping or a list to which more lines could be added.
func parses(text []byte) bool {
	var document yaml.Node
	if yaml.Unmarshal(text, &document) != nil || len(document.Content) == 0 {
		return false
	}
	top := document.Content[0]

	return top.Kind != yaml.ScalarNode && top.Style&yaml.FlowStyle == 0
}

// parsesBarAliases is parses for text that may use anchors from elsewhere.
func parsesBarAliases(text []byte) bool {
	if parses(text) {
		return true
	}
	err := yaml.Unmarshal(text, new(yaml.Node))

	return err != nil && strings.Contains(err.Error(), "unknown anchor")
}

// splitEntries returns the entries of the mapping or list that text holds, each with all its lines.
func splitEntries(text []byte) [][]byte {
	var starts []int
	var indent int
	var isList bool

	offset := 0
	for line := range bytes.Lines(text) {
		offset += len(line)
		content := bytes.TrimLeft(line, " ")
		if trimmed := bytes.TrimSpace(content); len(trimmed) == 0 || trimmed[0] == '#' || string(trimmed) == "---" {
			continue
		}

		// A list may be as far left as its key.
		isItem := content[0] == '-'
		if len(starts) == 0 {
			indent = len(line) - len(content)
			isList = isItem
		}
		if len(line)-len(content) <= indent && isItem == isList {
			starts = append(starts, offset-len(line))
		}
	}

	var entries [][]byte
	starts = append(starts, len(text))
	for i := 1; i < len(starts); i++ {
		entries = append(entries, text[starts[i-1]:starts[i]])
	}

	return entries
}
