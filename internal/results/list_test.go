package results

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// metadata returns a document that lists the deployments with the given ids.
func metadata(ids ...string) string {
	var items []string
	for _, id := range ids {
		items = append(items, `{"id": "`+id+`"}`)
	}

	return `{"deployments": [` + strings.Join(items, ", ") + `]}`
}

func document(t *testing.T, name, text string) source.Document {
	return source.Document{Name: name, Value: testkit.JSON(t, text)}
}

// describe returns a listing as "cfn: a b".
func describe(l List) string {
	text := l.Document + ":"
	for _, d := range l.Deployments {
		text += " " + d.ID
	}

	return text
}

func TestWhichDocumentHasTheList(t *testing.T) {
	boot := document(t, "heat_local", metadata("boot"))
	local := document(t, "site", metadata("local"))
	cfn := document(t, "cfn", metadata("a", "b"))

	tests := map[string]struct {
		docs     []source.Document
		want     string
		fromHeat bool
	}{
		"none":                  {want: ":"},
		"the last":              {docs: []source.Document{boot, local}, want: "site: local"},
		"Heat's, if it is last": {docs: []source.Document{boot, cfn}, want: "cfn: a b", fromHeat: true},
		"Heat's, if it is not":  {docs: []source.Document{cfn, local}, want: "cfn: a b", fromHeat: true},
		"the last transport's, though it is empty": {
			docs:     []source.Document{cfn, document(t, "heat", metadata())},
			want:     "heat:",
			fromHeat: true,
		},
		"not one without a list": {
			docs: []source.Document{boot, document(t, "cfn", `{"deployments": {}}`), document(t, "heat", `{}`)},
			want: "heat_local: boot",
		},
	}
	for name, test := range tests {
		found := ListIn(test.docs)

		testkit.Equal(t, name, describe(found), test.want)
		testkit.Equal(t, name+": from Heat", found.FromHeat(), test.fromHeat)
	}
}

func TestLoadSkipsAMissingFileButNotAnInvalidOne(t *testing.T) {
	dir := t.TempDir()
	cfn := testkit.Write(t, dir+"/cfn.json", metadata("a"))
	local := testkit.Write(t, dir+"/site.json", metadata("local"))
	noList := testkit.Write(t, dir+"/other/cfn.json", `{}`)
	invalid := testkit.Write(t, dir+"/invalid.json", `{`)

	found, err := LoadList([]string{dir + "/missing.json", cfn, noList, local})
	testkit.Check(t, err)
	testkit.Equal(t, "list", describe(found), "cfn: a")
	testkit.Equal(t, "path", found.Path, cfn)

	_, err = LoadList([]string{cfn, invalid})
	testkit.Contains(t, fmt.Sprint(err), invalid)
}
