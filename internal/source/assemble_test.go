package source_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

func remote(name string, metadata jsondoc.Value) source.Collected {
	return source.Collected{Spec: source.Spec{Name: name, DeploymentKeys: []string{"deployments"}}, Documents: source.One(name, metadata).Documents}
}

func TestAssemble(t *testing.T) {
	for _, c := range []struct{ metadata, want, warns string }{
		{testkit.Case(t, "metadata/deployments-mixed.json"), `a-settings={"app":{"big":9007199254740993,"ratio":1.0}} c-plain="just text" `, ""},
		{testkit.Case(t, "metadata/deployment-names.json"), `same={"x":2} tier_web-HASH={} cfn-HASH={} `, "the last wins"},
		{`{"deployments": [{"name": "a", "config": null}, {"name": "b", "group": null, "config": 1}, {"name": "c", "group": "", "config": 1}]}`, "a=null ", ""},
		{`{"deployments": [7, {"config": 1}, {"name": "x"}, {"name": 5, "config": 1}]}`, "5=1 ", "has no config"},
		{`{"deployments": {}}`, "", "not a list"},
	} {
		metadata := testkit.JSON(t, c.metadata)
		docs, warnings := source.Assemble([]source.Collected{remote("cfn", metadata)})
		testkit.Equal(t, "first", docs[0], source.Document{Name: "cfn", Value: metadata})
		got := ""
		for _, doc := range docs[1:] {
			got += regexp.MustCompile(`[0-9a-f]{12}$`).ReplaceAllString(doc.Name, "HASH") + "=" + doc.Value.Compact() + " "
		}
		testkit.Equal(t, "documents", got, c.want)
		testkit.Contains(t, fmt.Sprint(warnings), c.warns)
	}
}

func TestANameNeverLeavesTheCacheOrTakesAnothersFile(t *testing.T) {
	name := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"../x", "/etc/passwd", "a:b", "cfn", "request", "local", "os_config_files", "a\x00", strings.Repeat("é", 200)}))
	property.Check(t, func(t *rapid.T) {
		var items []jsondoc.Value
		local := source.Collected{Spec: source.Spec{Name: "local"}}
		for _, n := range rapid.SliceOf(name).Draw(t, "names") {
			items = append(items, jsondoc.NewObject().With("name", jsondoc.NewString(n)).With("config", jsondoc.NewInt(1)))
			local.Documents = append(local.Documents, source.Document{Name: n, Value: jsondoc.NewInt(2)})
		}
		metadata := jsondoc.NewObject().With("deployments", jsondoc.NewArray(items...))
		docs, _ := source.Assemble([]source.Collected{remote("cfn", metadata), local, remote("request", metadata)})
		seen := map[string]jsondoc.Value{source.ListName: jsondoc.NewArray()}
		for _, doc := range docs {
			if seen[doc.Name].IsSet() || strings.ContainsAny(doc.Name, "/:\x00\n") || len(doc.Name) > 200 {
				t.Fatalf("the name %q is unsafe or repeated", doc.Name)
			}
			seen[doc.Name] = doc.Value
		}
		if seen["cfn"] != metadata || seen["request"] != metadata {
			t.Fatal("a collector's own document was replaced")
		}
	})
}
