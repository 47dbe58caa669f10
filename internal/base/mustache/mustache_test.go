package mustache

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const sample = `{"s": "<é&>", "blank": " ", "empty": "", "null": null, "zero": 0, "float": 0.0, "no": false,
	"big": 9007199254740993, "tag": "{{s}}", "list": ["a", null, 1.50], "none": [], "hollow": {},
	"os-map": {"z": "é", "a": [true], "s": null}, "rows": [{"s": "own"}, {}], "grid": [[1, 2], [3]], "a.b": 1}`

// A boundedBuffer takes up to 1 MiB.
type boundedBuffer struct{ text []byte }

func (b *boundedBuffer) Write(piece []byte) (int, error) {
	if len(b.text)+len(piece) > 1<<20 {
		return 0, errors.New("the output passes the limit")
	}
	b.text = append(b.text, piece...)

	return len(piece), nil
}

func expanded(source string, data jsondoc.Value) (string, error) {
	var out boundedBuffer
	err := Render(&out, source, data)

	return string(out.text), err
}

func TestTemplatesGiveWhatPythonGives(t *testing.T) {
	cases := map[string]string{
		"{{s}} {{{s}}} {{& s }} {{tag}}":                  "<é&> <é&> <é&> {{s}}",
		"[{{null}}{{missing}}{{s.x}}{{list.0}}{{a.b}}]":   "[]",
		"{{zero}} {{float}} {{no}} {{big}} {{none}}":      "0 0.0 false 9007199254740993 []",
		"{{os-map}} {{os-map.z}} {{list}}":                `{"z": "\u00e9", "a": [true], "s": null} é ["a", null, 1.5]`,
		"{{#list}}({{.}}){{/list}}":                       "(a)()(1.5)",
		"{{#rows}}{{s}},{{/rows}}":                        "own,<é&>,",
		"{{#os-map}}[{{s}}]{{big}}{{/os-map}}":            "[]9007199254740993",
		"{{#grid}}{{#.}}{{.}}{{/.}};{{/grid}}":            "12;3;",
		"{{#blank}}[{{.}}]{{/blank}}{{^blank}}{{/blank}}": "[ ]",
		"{{#s}}{{^no}}{{.}}{{/no}}{{/s}}":                 "<é&>",

		"a\n  {{#s}}\nb\n\t{{! note\nmore }}\n{{/s}}": "a\nb\n",
		"{{#s}} \nb\n{{/s}}\n":                        " \nb\n",
		"  {{null}}\n{{#s}}{{/s}}\n":                  "  \n\n",
		"a\r\n{{#s}}\r\nb\r\n{{/s}}\r\n":              "a\r\nb\r\n",
		"\ufeffa":                                     "\ufeffa",
		"{ {s} } }} {{ open":                          "{ {s} } }} {{ open",
		"{{=<% %>=}}\n{{s}}<%s%><%={{ }}=%>{{zero}}":  "{{s}}<é&>0",
	}
	for _, name := range strings.Fields("empty null zero float no none hollow missing") {
		cases[strings.ReplaceAll("{{#N}}true{{/N}}{{^N}}false{{/N}}", "N", name)] = "false"
	}

	for source, want := range cases {
		got, err := expanded(source, testkit.JSON(t, sample))
		testkit.Check(t, err)
		testkit.Equal(t, source, got, want)
	}
}

func TestAPartialReadsNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	path := testkit.Write(t, "part.mustache", "from a file")

	got, err := expanded("[{{>part}}{{>"+path+"}}{{>0}}]", testkit.JSON(t, sample))
	testkit.Check(t, err)
	testkit.Equal(t, "output", got, "[]")
}

func TestABadTemplateNamesItsLine(t *testing.T) {
	cases := map[string]string{
		"a\n{{#s}}\nb\n":                       "line 2: the section \"s\" has no closing tag",
		"{{#s}}\n{{! a\nb }}\n{{x\ny}}{{/no}}": "line 5: the section \"no\" is closed, but the open one is \"s\"",
		"\n\n{{/s}}\n":                         "line 3: the section \"s\" is closed, but was never opened",
		"\n{{=x=}}":                            `line 2: "x" is not two delimiters`,
		"a\r\ncaf\xe9":                         "line 2: the text is not UTF-8",
		strings.Repeat("{{#s}}\n", 101):        "line 101: sections are nested deeper than the limit of 100",
		strings.Repeat("{{s}}\n", maxTags+1):   "line 100001: there are more tags than the limit",
	}

	for source, want := range cases {
		_, err := expanded(source, testkit.JSON(t, sample))
		if err == nil {
			t.Fatalf("no error, want %s", want)
		}
		testkit.Contains(t, err.Error(), want)
	}
}

func TestCostIsBounded(t *testing.T) {
	data := testkit.JSON(t, `{"l": ["`+strings.Repeat("x", 10_000)+`", 2]}`)
	nested := func(inner string) string {
		return strings.Repeat("{{#l}}", 25) + inner + strings.Repeat("{{/l}}", 25)
	}

	for inner, want := range map[string]string{"": "repeat past the limit", "{{l}}": "output passes the limit"} {
		got, err := expanded(nested(inner), data)
		if err == nil || len(got) > 1<<20 {
			t.Fatalf("%d bytes and the error %v", len(got), err)
		}
		testkit.Contains(t, err.Error(), want)
	}
}

func TestAListOfAnyLengthIsRenderedOnEveryPass(t *testing.T) {
	for _, length := range []int{3, maxIndexed + 1} {
		data := testkit.JSON(t, `{"outer": [1, 2, 3], "l": [`+strings.Repeat("0,", length-1)+`7]}`)

		got, err := expanded("{{#outer}}{{#l}}{{.}}{{/l}}{{.}}{{/outer}}", data)
		testkit.Check(t, err)

		pass := strings.Repeat("0", length-1) + "7"
		testkit.Equal(t, fmt.Sprint("whole output of ", length), got == pass+"1"+pass+"2"+pass+"3", true)
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add("{{#rows}}\n {{s}} {{^no}}{{{os-map.z}}}{{/no}}\n{{/rows}}\n", sample)
	f.Add("{{=| |=}}|#a||.||/a||>p||!c|", `{"a": [[1], {"": 2}]}`)
	f.Add("{{}}{{ }}{{!}}}}\xff", "{}")

	f.Fuzz(func(t *testing.T, source, text string) {
		data, err := jsondoc.Parse([]byte(text))
		if err != nil {
			return
		}

		got, err := expanded(source, data)
		switch {
		case err != nil:
			if !strings.HasPrefix(err.Error(), "line ") && !strings.Contains(err.Error(), "the limit") {
				t.Fatalf("the error names neither a line nor a limit: %v", err)
			}
		case !utf8.ValidString(got):
			t.Fatalf("the output is not UTF-8: %q", got)
		case !strings.Contains(source, "{{"):
			testkit.Equal(t, "text without tags", got, source)
		}
	})
}
