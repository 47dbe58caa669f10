package config

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// A value is the field of Config that a setting fills. Its errors do not quote the text.
type value interface {
	kind() string
	get() []string
	// set is given at least one item, except for a string or a list.
	set(items []string) error
}

// The kinds of value, as Setting.Type names them.
const (
	textKind    = "string"
	listKind    = "list"
	boolKind    = "bool"
	secondsKind = "seconds"
	integerKind = "number"
)

type textValue struct{ field *string }

func (textValue) kind() string { return textKind }

func (v textValue) get() []string {
	if *v.field == "" {
		return nil
	}

	return []string{*v.field}
}

func (v textValue) set(items []string) error {
	*v.field = strings.Join(items, "")
	return nil
}

type listValue struct{ field *[]string }

func (listValue) kind() string { return listKind }

func (v listValue) get() []string { return *v.field }

func (v listValue) set(items []string) error {
	*v.field = items
	return nil
}

type boolValue struct{ field *bool }

func (boolValue) kind() string { return boolKind }

func (v boolValue) get() []string { return []string{strconv.FormatBool(*v.field)} }

func (v boolValue) set(items []string) error {
	on, ok := ParseBool(items[0])
	if !ok {
		return errors.New("is not true or false")
	}

	*v.field = on

	return nil
}

// ParseBool reads the Python agent's words for true and false.
func ParseBool(text string) (value, ok bool) {
	word := strings.ToLower(strings.TrimSpace(text))
	isTrue := slices.Contains([]string{"true", "yes", "on", "1"}, word)
	isFalse := slices.Contains([]string{"false", "no", "off", "0"}, word)

	return isTrue, isTrue || isFalse
}

type secondsValue struct{ field *Seconds }

func (secondsValue) kind() string { return secondsKind }

func (v secondsValue) get() []string { return []string{jsondoc.FormatFloat(float64(*v.field))} }

func (v secondsValue) set(items []string) error {
	const tenYears = 10 * 365 * 24 * 3600
	n, err := strconv.ParseFloat(decimal(items[0]), 64)
	if err != nil || math.IsNaN(n) {
		return errors.New("is not a number of seconds, such as 30 or 0.5")
	}
	if n < 0 || n > tenYears {
		return errors.New("is negative or more than ten years")
	}

	*v.field = Seconds(n)

	return nil
}

type integerValue struct{ field *int64 }

func (integerValue) kind() string { return integerKind }

func (v integerValue) get() []string { return []string{strconv.FormatInt(*v.field, 10)} }

func (v integerValue) set(items []string) error {
	digits := items[0]
	shift := 0
	for i, unit := range []string{"KiB", "MiB", "GiB"} {
		if number, found := strings.CutSuffix(digits, unit); found {
			digits = number
			shift = 10 * (i + 1)
		}
	}

	// The size in bits refuses a number that its unit would make overflow.
	n, err := strconv.ParseInt(decimal(digits), 10, 63-shift)
	if err != nil {
		return errors.New("is not a whole number")
	}

	*v.field = n << shift

	return nil
}

// decimal prepares a number as Python reads it: 010 and 1_0 are ten, and 0x10 is not a number.
func decimal(text string) string {
	if strings.ContainsAny(text, "xX") {
		return ""
	}

	return strings.ReplaceAll(strings.TrimSpace(text), "_", "")
}
