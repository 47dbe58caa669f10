package diagnose

import (
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func diff(t *testing.T, before, after string) string {
	return strings.Join(Diff(testkit.JSON(t, before), testkit.JSON(t, after)), "\n")
}

func TestDiff(t *testing.T) {
	tests := map[string]struct {
		before string
		after  string
		want   string
	}{
		"no change":   {before: `{"a": 1, "b": 2}`, after: `{"b": 2, "a": 1.0}`},
		"a value":     {before: `{"a": {"b": 1}}`, after: `{"a": {"b": "x"}}`, want: "- a.b: 1\n+ a.b: \"x\""},
		"a member":    {before: `{"a": 1, "b": 2}`, after: `{"c": null, "b": 2}`, want: "- a: 1\n+ c: null"},
		"a kind":      {before: `{"a": 1}`, after: `{"a": {"b": []}}`, want: "- a: 1\n+ a.b: []"},
		"emptied":     {before: `{"a": 1}`, after: `{}`, want: "- a: 1\n+ (the whole document): {}"},
		"plain items": {before: `[1, 2]`, after: `[1, 3]`, want: "- [#1]: 2\n+ [#1]: 3"},
		"named items do not shift": {
			before: `[{"name": "b"}]`,
			after:  `[{"name": "a"}, {"name": "b"}, {"name": "b"}]`,
			want:   "+ [a].name: \"a\"\n+ [#2].name: \"b\"",
		},
		"their order": {
			before: `{"list": [{"name": "a"}, {"name": "b"}]}`,
			after:  `{"list": [{"name": "b"}, {"name": "a"}]}`,
			want:   "~ list: the order changed",
		},
		"an input that comes or goes": {
			before: `{"inputs": [{"name": "a", "type": "String", "value": "x"}]}`,
			after:  `{"inputs": [{"name": "b", "type": "String", "value": "x"}]}`,
			want:   "- inputs[a]: ***\n+ inputs[b]: ***",
		},
		"an input that changes": {
			before: `{"inputs": [{"name": "a", "value": "x"}]}`,
			after:  `{"inputs": [{"name": "a", "value": "y"}]}`,
			want:   "- inputs[a].value: ***\n+ inputs[a].value: ***",
		},
	}
	for name, test := range tests {
		testkit.Equal(t, name, diff(t, test.before, test.after), test.want)
	}
}

func TestDiffShowsNoSecret(t *testing.T) {
	longest := strings.Repeat("x", 200)

	for document, want := range map[string]string{
		`{"DB_Password": 1}`:                      `+ DB_Password: ***`,
		`{"auth": {"user": ["x"]}}`:               `+ auth.user[#0]: ***`,
		`{"default": "x"}`:                        `+ default: ***`,
		`[{"name": "keystone"}]`:                  `+ [keystone].name: "keystone"`,
		`{"a": "token=x"}`:                        `+ a: (text of 7 bytes)`,
		`{"a": "two\nlines"}`:                     `+ a: (text of 9 bytes)`,
		`{"a": "` + longest + `"}`:                `+ a: "` + longest + `"`,
		`{"a": "` + longest + `x"}`:               `+ a: (text of 201 bytes)`,
		`{"a": "https://heat.test/?Signature=x"}`: `+ a: "https://heat.test/?***"`,
		`{"a": "get https://heat.test/?x now"}`:   `+ a: "get https://heat.test/?*** now"`,
	} {
		testkit.Equal(t, document, strings.Join(Diff(jsondoc.Value{}, testkit.JSON(t, document)), "\n"), want)
	}
}

func TestDiffIsBounded(t *testing.T) {
	lines := Diff(jsondoc.Value{}, testkit.JSON(t, "["+strings.Repeat("1,", 501)+"1]"))
	testkit.Equal(t, "the last lines", strings.Join(lines[499:], "\n"), "+ [#499]: 1\nand 2 more")

	nested := func(depth int) string { return strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) }
	for depth, want := range map[int]string{
		31: "+ " + strings.Repeat("[#0]", 31) + ": 1",
		40: "+ " + strings.Repeat("[#0]", 32) + ": ***",
	} {
		testkit.Equal(t, "a deep value", strings.Join(Diff(jsondoc.Value{}, testkit.JSON(t, nested(depth))), ""), want)
	}
}
