package deployment

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// Each literal is what Python 3 gives for str(json.loads(text)).
func TestPythonLiterals(t *testing.T) {
	for text, want := range map[string]string{
		`true`:                             `True`,
		`null`:                             `None`,
		`{}`:                               `{}`,
		`[1, 2.5, "a", false]`:             `[1, 2.5, 'a', False]`,
		`[1e-07, 12345678901234567890123]`: `[1e-07, 12345678901234567890123]`,
		`[NaN, Infinity, -Infinity]`:       `[nan, inf, -inf]`,
		`{"b": {"c": null}, "a": []}`:      `{'b': {'c': None}, 'a': []}`,
		`["it's", "say \"x\"", "'\""]`:     `["it's", 'say "x"', '\'"']`,
		`["a\\b\n\r\t"]`:                   `['a\\b\n\r\t']`,
		`["\u0000\u007f\u00a0\u00ad"]`:     `['\x00\x7f\xa0\xad']`,
		`["\u00e9\u00ff\u200b\uffff"]`:     `['éÿ\u200b\uffff']`,
		`["\ud83d\ude00\udb40\udc01"]`:     `['😀\U000e0001']`,
	} {
		testkit.Equal(t, text, PythonLiteral(testkit.JSON(t, text)), want)
	}
}

func TestWithStringInputs(t *testing.T) {
	for input, want := range map[string]string{
		`{"type":"String","value":false}`:  `{"type":"String","value":"False"}`,
		`{"type":"String","value":null}`:   `{"type":"String","value":""}`,
		`{"type":"String","value":[true]}`: `{"type":"String","value":"[true]"}`,
		`{"type":"String","value":"a"}`:    `{"type":"String","value":"a"}`,
		`{"type":"Number","value":1}`:      `{"type":"Number","value":1}`,
	} {
		got := WithStringInputs(testkit.JSON(t, `{"inputs":[`+input+`],"id":"a"}`))

		testkit.Equal(t, input, got.Compact(), `{"inputs":[`+want+`],"id":"a"}`)
	}

	testkit.Equal(t, "no inputs", WithStringInputs(testkit.JSON(t, `{"id":"a"}`)).Compact(), `{"id":"a"}`)
}
