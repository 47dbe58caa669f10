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
		if value = value.Get(key); value.Kind() == jsondoc.Absent {
			return value, problem.New(problem.NotFound, "the metadata has no key %q", key).WithFix("check [cfn] path")
		}
	}
	return value, source.WantObject("it", value)
}

// fieldText returns the text of one field. encoding/xml reads a byte at a time, which for a large
// field costs more than all the rest of a run. So plain text is lifted out first, and the parser
// checks the small envelope that remains.
func fieldText(body []byte, field string) ([]byte, error) {
	const placeholder = "\U0010FFFD"
	open := "<" + field + ">"
	before, rest, _ := bytes.Cut(body, []byte(open))
	if end := bytes.IndexByte(rest, '<'); end > 0 && !bytes.Contains(body, []byte(placeholder)) {
		if plain, ok := unescape(rest[:end]); ok {
			text, err := parseField(slices.Concat(before, []byte(open+placeholder), rest[end:]), field)
			if err == nil && string(text) == placeholder {
				return plain, nil
			}
		}
	}
	return parseField(body, field)
}

// unescape replaces XML's named entities, and reports false if text has anything else.
func unescape(text []byte) (out []byte, ok bool) {
	entities := map[string]byte{"amp": '&', "lt": '<', "gt": '>', "quot": '"', "apos": '\''}
	out = make([]byte, 0, len(text))
	for {
		plain, rest, found := bytes.Cut(text, []byte("&"))
		if out = append(out, plain...); !found {
			return out, true
		}
		name, rest, closed := bytes.Cut(rest, []byte(";"))
		c, known := entities[string(name)]
		if !closed || !known {
			return nil, false
		}
		out, text = append(out, c), rest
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
	return nil, problem.New(problem.NotFound, "the reply has no %s field", field).WithFix("[cfn] path is usually RESOURCE.Metadata")
}

func isDescription(body []byte) bool {
	return bytes.Contains(body[:min(len(body), 4096)], []byte("DescribeStackResourceRes"))
}

func notHeat(body []byte) error {
	switch head := strings.ToLower(string(body[:min(len(body), 512)])); {
	case len(body) == 0:
		return errors.New("the reply is empty")
	case strings.Contains(head, "<html") || strings.Contains(head, "<!doctype html"):
		return errors.New("the reply is an HTML page, not Heat's XML")
	}
	return errors.New("the reply is not a whole DescribeStackResource response in XML")
}
