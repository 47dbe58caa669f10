package jsondoc

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

func parse(t rapid.TB, text string) Value {
	t.Helper()

	value, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}

	return value
}

func TestWritesAsPythonDoes(t *testing.T) {
	for in, want := range map[string]string{
		`{"b":1,"a":[],"c":{}}`:    "{\n \"b\": 1,\n \"a\": [],\n \"c\": {}\n}",
		`[[1,{"a":null}]]`:         "[\n [\n  1,\n  {\n   \"a\": null\n  }\n ]\n]",
		`{"a":1,"b":2,"\u0061":3}`: "{\n \"a\": 3,\n \"b\": 2\n}",

		"\"<>&\\/\x7fé😀\\u00E9\\ud800\\u000a\"": `"<>&/\u007f\u00e9\ud83d\ude00\u00e9\ud800\n"`,

		`"a\\"`:      `"a\\"`,
		`" ~\uffff"`: `" ~\uffff"`,

		`123456789012345678901234567890`: `123456789012345678901234567890`,

		`1.0`:       `1.0`,
		`1.10`:      `1.1`,
		`1e2`:       `100.0`,
		`1E16`:      `1e+16`,
		`0.00001`:   `1e-05`,
		`0.0001`:    `0.0001`,
		`-0`:        `0`,
		`-0.0`:      `-0.0`,
		`1e999`:     `Infinity`,
		`-1e+999`:   `-Infinity`,
		`NaN`:       `NaN`,
		`-Infinity`: `-Infinity`,
	} {
		if got := string(parse(t, in).Indented()); got != want {
			t.Errorf("%s is written as %s, want %s", in, got, want)
		}
	}
}

func TestLine(t *testing.T) {
	const want = `{"a": ["x,y", 2]}`
	if got := parse(t, "\t{\"a\"\r\n:[\"x,y\",2]} ").Line(); got != want {
		t.Errorf("Line = %s, want %s", got, want)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for in, want := range map[string]string{
		``:         "empty",
		`{"a":`:    "cut short",
		`"a`:       "cut short",
		`[1,]`:     "trailing comma",
		`{"a":1,}`: "trailing comma",
		`{"a" 1}`:  "expected a colon",
		`[1 2]`:    "expected a comma or ]",
		"// c\n{}": "no comments",
		`{'a':1}`:  "double quotes",
		"```json":  "code fence",
		`<html>`:   "HTML",
		"{}\n x":   "line 2, column 2",
		`01`:       "expected the end",
		`1.`:       "expected a value",
		"\"\xff\"": "not UTF-8",
		`"\x"`:     "escape",
		`"\`:       "escape",
		`"\u12`:    "escape",
		`"\u+123"`: "escape",
		"\"a\nb\"": "line break",

		"{\x00}\x00": "save the file as UTF-8",
		"\x00{\x00}": "save the file as UTF-8",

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
	for _, test := range []struct {
		a, b string
		want bool
	}{
		{a: `{"a":1,"b":{"c":2,"d":[]}}`, b: `{"b":{"d":[],"c":2},"a":1}`, want: true},
		{a: `1`, b: `1.0`, want: true},
		{a: `0`, b: `-0.0`, want: true},
		{a: `1e22`, b: `10000000000000000000000`, want: true},
		{a: `NaN`, b: `NaN`, want: true},

		{a: `[1,2]`, b: `[2,1]`},
		{a: `true`, b: `1`},
		{a: `false`, b: `0`},
		{a: `"1"`, b: `1`},
		{a: `1.25`, b: `1`},
		{a: `9007199254740993`, b: `9007199254740992.0`},
		{a: `[[],[]]`, b: `[[[]]]`},
		{a: `{}`, b: `[]`},
		{a: `{"a":{},"b":1}`, b: `{"a":{"b":1}}`},
	} {
		if got := Equal(parse(t, test.a), parse(t, test.b)); got != test.want {
			t.Errorf("Equal(%s, %s) = %v", test.a, test.b, got)
		}
	}
}

// Digests that an earlier version saved must still match.
func TestTheDigestIsStable(t *testing.T) {
	const want = "9eda9bee5b79af12744972cf4f58b2fd20cdda597d2ce7b3ac596ad5415d0e9a"
	if got := fmt.Sprintf("%x", parse(t, `{"b":[1.0,-0.0,2.5,"é",true],"a":{"c":null}}`).Digest()); got != want {
		t.Errorf("Digest = %s, want %s", got, want)
	}
}

func TestNavigation(t *testing.T) {
	value := parse(t, `{"a":{"é":"x\"]\ud83d\ude00"},"list":[1,"}",[2]],"n":null}`)

	if got := value.Get("a", "é").Text(); got != "x\"]😀" {
		t.Errorf("Get = %q", got)
	}

	var items []string
	for item := range value.Get("list").Items() {
		items = append(items, item.Text())
	}
	if want := []string{"1", "}", "[2]"}; !reflect.DeepEqual(items, want) {
		t.Errorf("Items = %q, want %q", items, want)
	}

	if value.Get("n").Kind() != Null || value.Get("list", "x").Kind() != Absent {
		t.Error("null and absent are confused")
	}
	if value.Get("n").IsSet() || value.Get("x").IsSet() || !value.IsSet() {
		t.Error("IsSet is not true of just the object")
	}

	changed := value.Get("a").With("b", NewInt(1)).With("é", NewArray())
	if want := `{"\u00e9":[],"b":1}`; changed.Compact() != want {
		t.Errorf("With = %s, want %s", changed.Compact(), want)
	}
}

func anyJSON(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.String().AsAny(),
		rapid.Float64().AsAny(),
		rapid.Bool().AsAny(),
		rapid.Just[any](nil),
	}
	if depth > 0 {
		inner := anyJSON(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.MapOfN(rapid.String(), inner, 0, 4).AsAny())
	}

	return rapid.OneOf(kinds...)
}

func TestRoundTrip(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text, _ := json.Marshal(anyJSON(4).Draw(t, "value"))
		var want any
		_ = json.Unmarshal(text, &want)

		var got any
		err := json.Unmarshal(parse(t, string(text)).Indented(), &got)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s came back as %v, %v", text, got, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"a":[1.50,"\u00e9\\",{"b":NaN,"b":{}}],"":-0}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := Parse(data)
		if err != nil {
			return
		}

		again := parse(t, string(value.Indented()))
		if again != value || again.Digest() != value.Digest() {
			t.Fatalf("%s came back as %s", value.Compact(), again.Compact())
		}

		for key, member := range value.Members() {
			parse(t, NewObject(Member{Key: key, Value: NewString(member.Text())}).Compact())
		}
	})
}
