package cfninit

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// isEmpty reports whether v is one of the ways in which templates write "nothing".
func isEmpty(v jsondoc.Value) bool {
	return !v.IsSet() || slices.Contains([]string{"{}", "[]", `""`}, v.Compact())
}

func isMap(v jsondoc.Value) bool { return v.Kind() == jsondoc.Object || isEmpty(v) }

// A choice is the value of a boolean key.
type choice int

const (
	omitted choice = iota
	yes
	no
)

// choiceAt reads a boolean, which most templates write as text.
func choiceAt(spec jsondoc.Value, key string) (choice, error) {
	switch text := spec.Get(key).Text(); strings.ToLower(strings.TrimSpace(text)) {
	case "":
		return omitted, nil
	case "true", "yes", "on", "1":
		return yes, nil
	case "false", "no", "off", "0":
		return no, nil
	default:
		return omitted, fmt.Errorf("its %s must be true or false, and is %.40q", key, text)
	}
}

// sortedMembers returns a map's members in the order of their keys.
func sortedMembers(v jsondoc.Value) []jsondoc.Member {
	var members []jsondoc.Member
	for key, value := range v.Members() {
		members = append(members, jsondoc.Member{Key: key, Value: value})
	}
	slices.SortFunc(members, func(a, b jsondoc.Member) int { return strings.Compare(a.Key, b.Key) })

	return members
}

func keysOf(v jsondoc.Value) []string {
	var keys []string
	for key := range v.Members() {
		keys = append(keys, key)
	}

	return keys
}

// itemsOf returns the items of a list, and takes anything else for a list of one.
func itemsOf(v jsondoc.Value) []jsondoc.Value {
	if v.Kind() == jsondoc.Array || isEmpty(v) {
		return slices.Collect(v.Items())
	}

	return []jsondoc.Value{v}
}

func textsOf(v jsondoc.Value) []string {
	var texts []string
	for _, item := range itemsOf(v) {
		texts = append(texts, item.Text())
	}

	return texts
}

// namesOf reads a list whose items may also be given as one text with commas.
func namesOf(v jsondoc.Value) []string {
	return strings.FieldsFunc(strings.Join(textsOf(v), ","), func(c rune) bool { return c == ',' })
}

// checkName refuses a name that a program would take for an option or an operator.
func checkName(name string) error {
	first, _ := utf8.DecodeRuneInString(name)
	startsWell := unicode.IsLetter(first) || unicode.IsDigit(first) || strings.ContainsRune("_@/", first)
	if !startsWell || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%.100q is not a name: it must start with a letter or a digit, and be one line", shown(name))
	}

	return nil
}

// shown returns a name, which may be a URL, as the log may have it.
func shown(name string) string {
	if strings.Contains(name, "://") {
		return redact.URL(name)
	}

	return name
}

// SecretsIn returns what must not reach the log when a program prints it: the block's files, the values that fill
// them, and the values of its commands' variables.
func SecretsIn(block jsondoc.Value) []string {
	var secrets []string
	for _, config := range block.Members() {
		for _, file := range config.Get("files").Members() {
			content, _ := contentOf(file) // what cannot be decoded is never written
			secrets = append(secrets, string(content))
			secrets = appendStrings(secrets, file.Get("context"))
		}

		for _, command := range config.Get("commands").Members() {
			for _, value := range command.Get("env").Members() {
				secrets = append(secrets, value.Text())
			}
		}
	}

	return secrets
}

func appendStrings(texts []string, v jsondoc.Value) []string {
	for _, member := range v.Members() {
		texts = appendStrings(texts, member)
	}
	for item := range v.Items() {
		texts = appendStrings(texts, item)
	}
	if v.Kind() == jsondoc.String {
		texts = append(texts, v.Text())
	}

	return texts
}
