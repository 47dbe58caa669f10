package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// Types names what a query may ask its value to be.
const Types = "default, int, netaddress, netdevice, dsn, swiftdevices, username or raw"

// ErrNoKey means that a key is missing, or null.
var ErrNoKey = errors.New("does not exist in the metadata")

// Find returns the value of a dotted key, or an absent one. Unlike a template, it takes a list's index.
func Find(data jsondoc.Value, key string) jsondoc.Value {
	for part := range strings.SplitSeq(key, ".") {
		if data.Kind() == jsondoc.Array {
			data = itemAt(data, part)
		} else {
			data = data.Get(part)
		}
	}

	return data
}

// itemAt counts from the end if the index is negative.
func itemAt(list jsondoc.Value, index string) jsondoc.Value {
	position, err := strconv.Atoi(strings.TrimSpace(index))
	if err != nil {
		return jsondoc.Value{}
	}

	items := slices.Collect(list.Items())
	if position < 0 {
		position += len(items)
	}
	if position < 0 || position >= len(items) {
		return jsondoc.Value{}
	}

	return items[position]
}

// Query returns the value of a dotted key as text, if that is of the named type.
func Query(data jsondoc.Value, key, typeName string) (string, error) {
	value := Find(data, key)
	if !value.IsSet() {
		return "", fmt.Errorf("the key %s %w", key, ErrNoKey)
	}

	shape, known := shapeOf(typeName)
	if !known {
		return "", fmt.Errorf("unknown type %q; --type takes %s", typeName, Types)
	}

	// In Python, the end of a pattern may come before a last line break.
	text := queryText(value)
	if shape != "" && !regexp.MustCompile(`^(?:`+shape+`)\n?$`).MatchString(text) {
		return "", fmt.Errorf("the value of %s is not of the type %s; --type raw takes any value", key, typeName)
	}

	return text, nil
}

// queryText differs from what a template prints in the numbers that JSON lacks.
func queryText(value jsondoc.Value) string {
	switch value.Compact() {
	case "Infinity":
		return "inf"
	case "-Infinity":
		return "-inf"
	case "NaN":
		return "nan"
	}

	return value.Text()
}

// shapeOf returns the pattern of a type's values, or "" if it has none.
func shapeOf(typeName string) (shape string, known bool) {
	switch typeName {
	case "raw":
		return "", true
	case "default":
		return `\w*`, true
	case "int":
		return `\d+`, true
	case "username":
		return `[\w-]+`, true
	case "netaddress", "netdevice":
		return `[[:alnum:]/.:-]*`, true

	case "dsn":
		const (
			driver   = `[[:alnum:]]+://`
			login    = `(?:[\w+-]+(?::[^@]+)?)?`
			host     = `(?:@?[\w/.-]+)?`
			database = `(?:/[\w-]+)?`
			option   = `(?:\?[\w=-]+)?`
		)

		return driver + login + host + database + option, true

	case "swiftdevices":
		// os-apply-config's host takes all from "." to "_", and so no dash.
		return `(?:r\p{Nd}+z\p{Nd}+-[.-_a-z]+:%PORT%/[^,]+,?)+`, true
	}

	return "", false
}
