package deployment

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// InputText returns an input as a script sees it: JSON, but with the Python booleans that existing
// scripts expect.
func InputText(value jsondoc.Value) string {
	if value.Kind() == jsondoc.Bool {
		return PythonLiteral(value)
	}

	return value.Text()
}

// WithStringInputs returns a deployment with each input of type String as a string, which hooks
// rely on. An input with no declared type is a String, whatever its value.
func WithStringInputs(item jsondoc.Value) jsondoc.Value { return ConvertStringInputs(item, InputText) }

// ConvertStringInputs is WithStringInputs with another way to make text of a value.
func ConvertStringInputs(item jsondoc.Value, asText func(jsondoc.Value) string) jsondoc.Value {
	inputs := slices.Collect(item.Get("inputs").Items())
	changed := false
	for i, input := range inputs {
		value := input.Get("value")
		if input.Get("type").Text() == "String" && value.Kind() != jsondoc.String {
			inputs[i] = input.With("value", jsondoc.NewString(asText(value)))
			changed = true
		}
	}
	if !changed {
		return item
	}

	return item.With("inputs", jsondoc.NewArray(inputs...))
}

// PythonLiteral returns value as Python prints what json.loads made of it.
func PythonLiteral(value jsondoc.Value) string {
	var parts []string
	switch value.Kind() {
	case jsondoc.String:
		return pythonString(value.Text())

	case jsondoc.Array:
		for item := range value.Items() {
			parts = append(parts, PythonLiteral(item))
		}

		return "[" + strings.Join(parts, ", ") + "]"

	case jsondoc.Object:
		for key, member := range value.Members() {
			parts = append(parts, pythonString(key)+": "+PythonLiteral(member))
		}

		return "{" + strings.Join(parts, ", ") + "}"
	}

	words := map[string]string{
		"null": "None", "true": "True", "false": "False", "NaN": "nan", "Infinity": "inf", "-Infinity": "-inf",
	}
	if word, ok := words[value.Compact()]; ok {
		return word
	}

	return value.Compact()
}

func pythonString(text string) string {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}

	var b strings.Builder
	b.WriteRune(quote)
	for _, r := range text {
		b.WriteString(pythonRune(r, quote))
	}
	b.WriteRune(quote)

	return b.String()
}

func pythonRune(r, quote rune) string {
	switch {
	case r == quote, r == '\\':
		return `\` + string(r)
	case r == '\n':
		return `\n`
	case r == '\r':
		return `\r`
	case r == '\t':
		return `\t`
	case unicode.IsPrint(r):
		return string(r)
	case r <= 0xff:
		return fmt.Sprintf(`\x%02x`, r)
	case r <= 0xffff:
		return fmt.Sprintf(`\u%04x`, r)
	}

	return fmt.Sprintf(`\U%08x`, r)
}

// InputsByName returns a deployment's inputs as one map.
func InputsByName(item jsondoc.Value) jsondoc.Value {
	var members []jsondoc.Member
	for input := range item.Get("inputs").Items() {
		value := input.Get("value")
		if value.Kind() == jsondoc.Absent {
			value = jsondoc.NewString("")
		}
		members = append(members, jsondoc.Member{Key: input.Get("name").Text(), Value: value})
	}

	return jsondoc.NewObject(members...)
}
