package cfn

import (
	"bytes"
	"encoding/xml"
	"errors"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// takeField returns the JSON in one field of a DescribeStackResource reply. It overwrites body.
func takeField(body []byte, field string) (jsondoc.Value, error) {
	text, err := fieldText(body, field)
	if err != nil {
		return jsondoc.Value{}, err
	}
	if len(bytes.TrimSpace(text)) == 0 { // Heat writes empty metadata as nothing at all
		text = []byte("{}")
	}

	value, err := jsondoc.Take(text)
	if err != nil {
		return value, problem.New(problem.Malformed, "%s: %w", field, err)
	}

	return value, nil
}

// follow returns the object that keys lead to.
func follow(value jsondoc.Value, keys []string) (jsondoc.Value, error) {
	for _, key := range keys {
		value = value.Get(key)
		if value.Kind() == jsondoc.Absent {
			return value, problem.New(problem.NotFound, "the metadata has no key %q", key).WithFix("check [cfn] path")
		}
	}

	return value, source.WantObject("it", value)
}

// fieldText returns the text of one field, and may overwrite body with it.
func fieldText(body []byte, field string) ([]byte, error) {
	if text, ok := liftField(body, field); ok {
		return text, nil
	}

	return parseField(body, field)
}

// liftField is the quick way to a field that is plain text. encoding/xml reads a byte at a time, which
// for a large field costs more than all the rest of a run. So the text is lifted out first, and the
// parser checks the small envelope that remains.
func liftField(body []byte, field string) (text []byte, ok bool) {
	const placeholder = "\U0010FFFD"
	startTag := "<" + field + ">"
	before, rest, _ := bytes.Cut(body, []byte(startTag))
	end := bytes.IndexByte(rest, '<')
	if end <= 0 || bytes.Contains(body, []byte(placeholder)) || !hasOnlyNamedEntities(rest[:end]) {
		return nil, false
	}

	envelope := slices.Concat(before, []byte(startTag+placeholder), rest[end:])
	found, err := parseField(envelope, field)
	if err != nil || string(found) != placeholder {
		return nil, false
	}

	return unescape(rest[:end]), true
}

func hasOnlyNamedEntities(text []byte) bool {
	for {
		i := bytes.IndexByte(text, '&')
		if i < 0 {
			return true
		}

		_, size := namedEntity(text[i:])
		if size == 0 {
			return false
		}
		text = text[i+size:]
	}
}

// unescape overwrites text, which has only named entities, with what it stands for.
func unescape(text []byte) []byte {
	out := text[:0]
	for {
		i := bytes.IndexByte(text, '&')
		if i < 0 {
			return append(out, text...)
		}

		character, size := namedEntity(text[i:])
		out = append(out, text[:i]...)
		out = append(out, character)
		text = text[i+size:]
	}
}

// namedEntity reads the entity that text starts with. The size is 0 unless it is one of XML's five.
func namedEntity(text []byte) (character byte, size int) {
	size = bytes.IndexByte(text[:min(len(text), len("&quot;"))], ';') + 1

	switch string(text[:size]) {
	case "&quot;":
		return '"', size
	case "&amp;":
		return '&', size
	case "&lt;":
		return '<', size
	case "&gt;":
		return '>', size
	case "&apos;":
		return '\'', size
	}

	return 0, 0
}

func parseField(body []byte, field string) ([]byte, error) {
	var reply struct {
		Detail *struct {
			Fields []struct {
				XMLName xml.Name
				Text    []byte `xml:",chardata"`
			} `xml:",any"`
		} `xml:"DescribeStackResourceResult>StackResourceDetail"`
	}

	// The parser's errors quote the input, so they are not passed on.
	if !isDescription(body) || xml.Unmarshal(body, &reply) != nil || reply.Detail == nil {
		return nil, problem.New(problem.Malformed, "%w", notHeat(body)).
			WithFix("check that [cfn] metadata_url is Heat's cfn API, and that no portal or proxy answers in its place")
	}

	for _, f := range reply.Detail.Fields {
		if f.XMLName.Local == field {
			return f.Text, nil
		}
	}

	return nil, problem.New(problem.NotFound, "the reply has no %s field", field).
		WithFix("[cfn] path is usually RESOURCE.Metadata")
}

// isDescription reports whether body starts like Heat's answer to DescribeStackResource.
func isDescription(body []byte) bool {
	head := body[:min(len(body), 4096)]

	return bytes.Contains(head, []byte("DescribeStackResourceRes"))
}

// notHeat says what came in place of Heat's answer.
func notHeat(body []byte) error {
	if len(body) == 0 {
		return errors.New("the reply is empty")
	}

	head := strings.ToLower(string(body[:min(len(body), 512)]))
	if strings.Contains(head, "<html") || strings.Contains(head, "<!doctype html") {
		return errors.New("the reply is an HTML page, not Heat's XML")
	}

	return errors.New("the reply is not a whole DescribeStackResource response in XML")
}
