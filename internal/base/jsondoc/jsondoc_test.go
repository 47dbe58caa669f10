package jsondoc

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

func parse(t rapid.TB, text string) Value {
	t.Helper()
	v, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return v
}

func TestWritesAsPythonDoes(t *testing.T) {
	for in, want := range map[string]string{
		`{"b":1,"a":[],"c":{}}`:                 "{\n \"b\": 1,\n \"a\": [],\n \"c\": {}\n}",
		`[[1,{"a":null}]]`:                      "[\n [\n  1,\n  {\n   \"a\": null\n  }\n ]\n]",
		`{"a":1,"b":2,"\u0061":3}`:              "{\n \"a\": 3,\n \"b\": 2\n}",
		"\"<>&\\/\x7fé😀\\u00E9\\ud800\\u000a\"": `"<>&/\u007f\u00e9\ud83d\ude00\u00e9\ud800\n"`,
		`"a\\"`:                          `"a\\"`,
		`123456789012345678901234567890`: `123456789012345678901234567890`,
		`1.0`:                            `1.0`, `1.10`: `1.1`, `1e2`: `100.0`, `1E16`: `1e+16`, `0.00001`: `1e-05`,
		`0.0001`: `0.0001`, `-0`: `0`, `-0.0`: `-0.0`, `1e999`: `Infinity`, `NaN`: `NaN`, `-Infinity`: `-Infinity`,
	} {
		if got := string(parse(t, in).Indented()); got != want {
			t.Errorf("%s is written as %s, want %s", in, got, want)
		}
	}
	if got, want := parse(t, `{"a":["x,y",2]}`).Line(), `{"a": ["x,y", 2]}`; got != want {
		t.Errorf("Line = %s, want %s", got, want)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for in, want := range map[string]string{
		``: "empty", `{"a":`: "cut short", `"a`: "cut short", `[1,]`: "trailing comma", `{"a":1,}`: "trailing comma",
		"// c\n{}": "no comments", `{'a':1}`: "double quotes", "```json": "code fence", `<html>`: "HTML",
		"{}\n x": "line 2, column 2", `01`: "expected the end", `1.`: "expected a value", "\"\xff\"": "not UTF-8",
		`"\x"`: "escape", `"\u+123"`: "escape", "\"a\nb\"": "line break",
		strings.Repeat("[", 1001):                                "limit of 1000",
		strings.Repeat("[", 999) + strings.Repeat("0,", 300_000): "limit of 256 MiB",
	} {
		if _, err := Parse([]byte(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.20q) = %v, want %q", in, err, want)
		}
	}
	parse(t, strings.Repeat("[", 1000)+strings.Repeat("]", 1000))
}

func TestEqual(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{`{"a":1,"b":{"c":2,"d":[]}}`, `{"b":{"d":[],"c":2},"a":1}`, true},
		{`1`, `1.0`, true}, {`0`, `-0.0`, true}, {`1e22`, `10000000000000000000000`, true}, {`NaN`, `NaN`, true},
		{`[1,2]`, `[2,1]`, false}, {`true`, `1`, false}, {`false`, `0`, false}, {`"1"`, `1`, false},
		{`9007199254740993`, `9007199254740992.0`, false}, {`[[],[]]`, `[[[]]]`, false}, {`{}`, `[]`, false},
		{`{"a":{},"b":1}`, `{"a":{"b":1}}`, false},
	} {
		if got := Equal(parse(t, c.a), parse(t, c.b)); got != c.want {
			t.Errorf("Equal(%s, %s) = %v", c.a, c.b, got)
		}
	}
}

func TestNavigation(t *testing.T) {
	v := parse(t, `{"a":{"é":"x\"]\ud83d\ude00"},"list":[1,"}",[2]],"n":null}`)
	if got := v.Get("a", "é").Text(); got != "x\"]😀" {
		t.Errorf("Get = %q", got)
	}
	var items []string
	for item := range v.Get("list").Items() {
		items = append(items, item.Text())
	}
	if want := []string{"1", "}", "[2]"}; !reflect.DeepEqual(items, want) {
		t.Errorf("Items = %q, want %q", items, want)
	}
	if v.Get("n").Kind() != Null || v.Get("list", "x").Kind() != Absent {
		t.Error("null and absent are confused")
	}
	if got, want := v.Get("a").With("b", NewInt(1)).With("é", NewArray()).Compact(), `{"\u00e9":[],"b":1}`; got != want {
		t.Errorf("With = %s, want %s", got, want)
	}
}

func anyJSON(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{rapid.String().AsAny(), rapid.Float64().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil)}
	if depth > 0 {
		inner := anyJSON(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.MapOfN(rapid.String(), inner, 0, 4).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestRoundTrip(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text, _ := json.Marshal(anyJSON(4).Draw(t, "value"))
		var want, got any
		_ = json.Unmarshal(text, &want)
		if err := json.Unmarshal(parse(t, string(text)).Indented(), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s came back as %v, %v", text, got, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"a":[1.50,"\u00e9\\",{"b":NaN,"b":{}}],"":-0}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Parse(data)
		if err != nil {
			return
		}
		if again := parse(t, string(v.Indented())); again != v || again.Digest() != v.Digest() {
			t.Fatalf("%s came back as %s", v.Compact(), again.Compact())
		}
		for key, member := range v.Members() {
			parse(t, NewObject(Member{key, NewString(member.Text())}).Compact())
		}
	})
}
