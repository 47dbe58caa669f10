package cfninit

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/mustache"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// maxTemplate limits a file that has a context, before and after it is filled.
const maxTemplate = 16 << 20

// contentOf returns what a file with content is to hold.
func contentOf(spec jsondoc.Value) ([]byte, error) {
	content, err := decodeContent(spec)
	if err != nil || !spec.Get("context").IsSet() {
		return content, err
	}

	return fill(content, spec.Get("context"))
}

// decodeContent returns text, what base64 stands for, or anything else as JSON.
func decodeContent(spec jsondoc.Value) ([]byte, error) {
	content := spec.Get("content")
	if !content.IsSet() {
		return nil, nil
	}
	if content.Kind() != jsondoc.String {
		return indentByFour(content.Indented()), nil
	}

	if !strings.EqualFold(spec.Get("encoding").Text(), "base64") {
		return []byte(content.Text()), nil
	}

	packed := strings.Join(strings.Fields(content.Text()), "")
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(packed, "="))
	if err != nil {
		return nil, fmt.Errorf("its content is not base64: %w", err)
	}

	return decoded, nil
}

// indentByFour widens JSON that is indented by one space a level.
func indentByFour(text []byte) []byte {
	var wide []byte
	for line := range bytes.Lines(text) {
		depth := len(line) - len(bytes.TrimLeft(line, " "))
		wide = append(wide, strings.Repeat(" ", 3*depth)...)
		wide = append(wide, line...)
	}

	return wide
}

// fill renders a Mustache template.
func fill(template []byte, values jsondoc.Value) ([]byte, error) {
	var filled filledText
	if err := mustache.Render(&filled, string(template), values); err != nil {
		return nil, fmt.Errorf("its template: %w", err)
	}

	return filled, nil
}

// A filledText collects up to maxTemplate bytes.
type filledText []byte

func (f *filledText) Write(p []byte) (int, error) {
	if len(*f)+len(p) > maxTemplate {
		return 0, fmt.Errorf("filled, it is %w", textfile.TooLarge(maxTemplate))
	}
	*f = append(*f, p...)

	return len(p), nil
}
