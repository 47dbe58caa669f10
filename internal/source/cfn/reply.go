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

// extract returns the object found by following keys into a field of a DescribeStackResource reply.
func extract(body []byte, field string, keys []string) (jsondoc.Value, error) {
	text, err := fieldText(body, field)
	if err != nil {
		return jsondoc.Value{}, err
	}
	if len(bytes.TrimSpace(text)) == 0 { // Heat writes empty metadata as nothing at all
		text = []byte("{}")
	}

	value, err := jsondoc.Parse(text)
	if err != nil {
		return value, problem.New(problem.Malformed, "%s: %w", field, err)
	}

	for _, key := range keys {
		value = value.Get(key)
		if value.Kind() == jsondoc.Absent {
			return value, problem.New(problem.NotFound, "the metadata has no key %q", key).WithFix("check [cfn] path")
		}
	}

	return value, source.WantObject("it", value)
}

// fieldText returns the text of one field.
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
	if end <= 0 || bytes.Contains(body, []byte(placeholder)) {
		return nil, false
	}

	text, ok = unescape(rest[:end])
	if !ok {
		return nil, false
	}

	envelope := slices.Concat(before, []byte(startTag+placeholder), rest[end:])
	found, err := parseField(envelope, field)

	return text, err == nil && string(found) == placeholder
}

// unescape replaces XML's named entities, and reports false if text has anything else.
func unescape(text []byte) (out []byte, ok bool) {
	entities := map[string]byte{"amp": '&', "lt": '<', "gt": '>', "quot": '"', "apos": '\''}
	out = make([]byte, 0, len(text))
	for {
		plain, rest, found := bytes.Cut(text, []byte("&"))
		out = append(out, plain...)
		if !found {
			return out, true
		}

		name, rest, closed := bytes.Cut(rest, []byte(";"))
		character, known := entities[string(name)]
		if !closed || !known {
			return nil, false
		}

		out = append(out, character)
		text = rest
	}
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
