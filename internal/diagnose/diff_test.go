package diagnose

import (
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func diff(t *testing.T, before, after string) string {
	return strings.Join(Diff(testkit.JSON(t, before), testkit.JSON(t, after), false), "\n")
}

func TestDiff(t *testing.T) {
	tests := map[string]struct {
		before string
		after  string
		want   string
	}{
		"no change":   {before: `{"a": 1, "b": 2}`, after: `{"b": 2, "a": 1.0}`},
		"a value":     {before: `{"a": {"b": 1}}`, after: `{"a": {"b": "x"}}`, want: "- a.b: 1\n+ a.b: ***"},
		"a member":    {before: `{"a": 1, "b": 2}`, after: `{"c": null, "b": 2}`, want: "- a: 1\n+ c: null"},
		"a kind":      {before: `{"a": 1}`, after: `{"a": {"b": []}}`, want: "- a: 1\n+ a.b: []"},
		"emptied":     {before: `{"a": 1}`, after: `{}`, want: "- a: 1\n+ (the whole document): {}"},
		"plain items": {before: `[1, 2]`, after: `[1, 3]`, want: "- [#1]: 2\n+ [#1]: 3"},
		"named items do not shift": {
			before: `[{"name": "b"}]`,
			after:  `[{"name": "a"}, {"name": "b"}, {"name": "b"}]`,
			want:   "+ [#0].name: ***\n+ [#2].name: ***",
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

func TestDiffShowsSecretsOnlyOnRequest(t *testing.T) {
	for document, want := range map[string]struct{ masked, revealed string }{
		`{"wifi": "x"}`:           {masked: `+ wifi: ***`, revealed: `+ wifi: "x"`},
		`{"a": ["two\nlines"]}`:   {masked: `+ a[#0]: ***`, revealed: `+ a[#0]: "two\nlines"`},
		`{"DB_Password": 1}`:      {masked: `+ DB_Password: ***`, revealed: `+ DB_Password: 1`},
		`{"auth": {"user": [1]}}`: {masked: `+ auth.user[#0]: ***`, revealed: `+ auth.user[#0]: 1`},
		`{"default": 1}`:          {masked: `+ default: ***`, revealed: `+ default: 1`},
		`[{"name": "x"}]`:         {masked: `+ [#0].name: ***`, revealed: `+ [x].name: "x"`},

		`{"deployments": [{"name": "x"}]}`: {
			masked:   `+ deployments[x].name: ***`,
			revealed: `+ deployments[x].name: "x"`,
		},
	} {
		value := testkit.JSON(t, document)
		testkit.Equal(t, document, strings.Join(Diff(jsondoc.Value{}, value, false), "\n"), want.masked)
		testkit.Equal(t, document, strings.Join(Diff(jsondoc.Value{}, value, true), "\n"), want.revealed)
	}
}

func TestDiffIsBounded(t *testing.T) {
	lines := Diff(jsondoc.Value{}, testkit.JSON(t, "["+strings.Repeat("1,", 501)+"1]"), false)
	testkit.Equal(t, "the last lines", strings.Join(lines[499:], "\n"), "+ [#499]: 1\nand 2 more")

	nested := func(depth int) string { return strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) }
	for depth, want := range map[int]string{
		31: "+ " + strings.Repeat("[#0]", 31) + ": 1",
		40: "+ " + strings.Repeat("[#0]", 32) + ": ***",
	} {
		lines := Diff(jsondoc.Value{}, testkit.JSON(t, nested(depth)), false)
		testkit.Equal(t, "a deep value", strings.Join(lines, ""), want)
	}
}
