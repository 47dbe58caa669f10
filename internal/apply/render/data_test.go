package render

import (
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestFilesAreMergedDeeply(t *testing.T) {
	opts := scratch(t, map[string]string{
		"boot": `{"a": {"x": 1, "y": {"p": 1}}, "b": {"x": 1}, "c": [1], "d": 1}`,
		"list": `[{"a": 1}]`,
		"one":  "\ufeff" + `{"e": 1, "b": null, "a": {"y": {"q": 2}, "w": 3}, "c": [2]}`,
		"two":  `{"b": {"y": 2}, "d": {}, "a": {}}`,
	})
	opts.Fallbacks = []string{"boot", "missing"}
	opts.Files = []string{"one", "", "list", "two"}

	data, err := Data(opts)
	testkit.Check(t, err)
	testkit.Equal(t, "data", data.Compact(), `{"a":{"x":1,"y":{"p":1,"q":2},"w":3},"b":{"y":2},"c":[2],"d":{},"e":1}`)
}

func TestVariablesChooseTheFiles(t *testing.T) {
	scratch(t, map[string]string{"a": `{"a": 1}`, "b": `{"b": 2}`, "list": `["b"]`})

	cases := map[string]string{
		"OS_CONFIG_FILES=a:b":    `{"a":1,"b":2}`,
		"OS_CONFIG_FILES=":       `null`,
		"OS_CONFIG_FILES=a:typo": "the metadata file typo does not exist",
		"OTHER=a":                `{"b":2}`,
		"OS_CONFIG_FILES_PATH=a": "a holds an object, and must hold a list of paths",
	}

	for variable, want := range cases {
		opts := DefaultOptions(process.Env{variable, "OS_CONFIG_FILES_PATH=list"})
		opts.Fallbacks = nil

		data, err := Data(opts)
		got := data.Compact()
		if err != nil {
			got = err.Error()
		}
		testkit.Equal(t, variable, got, want)
	}
}

func TestQueries(t *testing.T) {
	data := testkit.JSON(t, `{"l": [{"n": 7}, null, "last"], "line": "12\n", "yes": true, "inf": 1e999,
		"ip": "fe80::1/64", "dsn": "mysql://u:p!w@db/nova?charset=utf8", "swift": "r1z1-10.0.0.1:%PORT%/d1"}`)

	cases := []struct{ key, typeName, want string }{
		{key: "l.0.n", typeName: "int", want: "7"},
		{key: "l.-1", typeName: "username", want: "last"},
		{key: "l", typeName: "raw", want: `[{"n": 7}, null, "last"]`},
		{key: "line", typeName: "int", want: "12\n"},
		{key: "yes", typeName: "default", want: "true"},
		{key: "inf", typeName: "default", want: "inf"},
		{key: "ip", typeName: "netaddress", want: "fe80::1/64"},
		{key: "dsn", typeName: "dsn", want: "mysql://u:p!w@db/nova?charset=utf8"},
		{key: "swift", typeName: "swiftdevices", want: "r1z1-10.0.0.1:%PORT%/d1"},

		{key: "l.1", typeName: "raw", want: "the key l.1 does not exist in the metadata"},
		{key: "l.3", typeName: "raw", want: "the key l.3 does not exist in the metadata"},
		{key: "ip.0", typeName: "raw", want: "the key ip.0 does not exist in the metadata"},
		{key: "ip", typeName: "dsn", want: "the value of ip is not of the type dsn; --type raw takes any value"},
		{key: "ip", typeName: "ip", want: `unknown type "ip"; --type takes ` + Types},
	}

	for _, c := range cases {
		got, err := Query(data, c.key, c.typeName)
		if err != nil {
			got = fmt.Sprint(err)
		}
		testkit.Equal(t, c.key, got, c.want)
	}
}
