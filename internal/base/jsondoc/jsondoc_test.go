package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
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
		strings.Repeat("[", 999) + strings.Repeat("0,", 300_000): "limit of 64 MiB",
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

func TestEqualAgreesWithTheDigest(t *testing.T) {
	leaf := rapid.SampledFrom([]string{"1", "1.0", "true", `"1"`, "[]", "{}"})
	pair := rapid.SampledFrom([]string{`[%s,%s]`, `[[%s],%s]`, `{"a":%s,"b":%s}`, `{"b":%[2]s,"a":%[1]s}`})
	text := rapid.Custom(func(t *rapid.T) string {
		inner := fmt.Sprintf(pair.Draw(t, "inner"), leaf.Draw(t, "first"), leaf.Draw(t, "second"))

		return fmt.Sprintf(pair.Draw(t, "outer"), inner, "0")
	})

	property.Check(t, func(t *rapid.T) {
		a := parse(t, text.Draw(t, "a"))
		for _, other := range rapid.SliceOfN(text, 50, 50).Draw(t, "others") {
			if b := parse(t, other); Equal(a, b) != (a.Digest() == b.Digest()) {
				t.Fatalf("Equal(%s, %s) = %v", a.Compact(), other, Equal(a, b))
			}
		}
	})
}

func TestTextThatGrowsDoesNotOverwriteWhatIsUnread(t *testing.T) {
	for in, want := range map[string]string{
		`["é😀","next"]`:            `["\u00e9\ud83d\ude00","next"]`,
		`[1e9,1e9,2]`:              `[1000000000.0,1000000000.0,2]`,
		"[\"\x7f\x7f\x7f\",1]":     `["\u007f\u007f\u007f",1]`,
		`[    "é",      "é", "é"]`: `["\u00e9","\u00e9","\u00e9"]`,
	} {
		if got, err := Take([]byte(in)); err != nil || got.Compact() != want {
			t.Errorf("Take(%s) = %s, %v", in, got.Compact(), err)
		}
	}
}

func TestParseLeavesItsInputAlone(t *testing.T) {
	const text = `{ "a": 1 }`
	data := []byte(text)

	if _, err := Parse(data); err != nil || string(data) != text {
		t.Errorf("the input is now %s, %v", data, err)
	}
}

func TestWhatWasStoredUnderTheOlderLimitStillOpens(t *testing.T) {
	text := strings.Repeat("[", 900) + strings.Repeat("0,", 250_000) + "0" + strings.Repeat("]", 900)

	if _, err := Take([]byte(text)); err == nil {
		t.Error("it is accepted as news")
	}
	if value, err := TakeStored([]byte(text)); err != nil || value.Compact() != text {
		t.Errorf("it does not open: %v", err)
	}
}

func TestAnOutlineIsWrittenAsItsValueWouldBe(t *testing.T) {
	doc := parse(t, `{"kept":{"a":[]},"list":[1,2],"last":null}`)
	deep := parse(t, strings.Repeat("[", 70)+"1"+strings.Repeat("]", 70))
	outline := OutlineObject(
		Field{Key: "emptied", Value: doc.Replacing(map[string]Outline{"list": OutlineValues()})},
		Field{Key: "none", Value: OutlineObject()},
		Field{Key: "deep", Value: OutlineValues(deep, NewInt(2))},
	)
	want := `{"emptied":{"kept":{"a":[]},"list":[],"last":null},"none":{},"deep":[` + deep.Compact() + `,2]}`

	var compact, indented, wantIndented bytes.Buffer
	err := errors.Join(outline.WriteCompact(&compact), outline.WriteIndented(&indented),
		json.Indent(&wantIndented, []byte(want), "", " "))

	if err != nil || compact.String() != want || outline.Value().Compact() != want {
		t.Errorf("it is %s, %v", compact.String(), err)
	}
	if indented.String() != wantIndented.String() {
		t.Errorf("it is indented as %s", indented.String())
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"a":[1.50,"\u00e9\\",{"b":NaN,"b":{}}],"":-0}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := Parse(data)
		if err != nil {
			return
		}

		again := parse(t, string(value.Indented()))
		if again != value || again.Digest() != value.Digest() || Equal(value, NewArray(value)) {
			t.Fatalf("%s came back as %s", value.Compact(), again.Compact())
		}

		for key, member := range value.Members() {
			parse(t, NewObject(Member{Key: key, Value: NewString(member.Text())}).Compact())
		}
	})
}
