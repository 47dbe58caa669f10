package source_test

import (
	"errors"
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
	return source.Collected{
		Spec:      source.Spec{Name: name, DeploymentKeys: []string{"deployments"}},
		Documents: source.One(name, metadata).Documents,
	}
}

// folder returns a source that has a document for each of names.
func folder(names ...string) source.Collected {
	c := source.Collected{Spec: source.Spec{Name: "local", NamesDocuments: true}}
	for _, name := range names {
		c.Documents = append(c.Documents, source.Document{Name: name, Value: jsondoc.NewInt(2)})
	}

	return c
}

// listing returns metadata with a deployment for each of names.
func listing(names ...string) jsondoc.Value {
	var items []jsondoc.Value
	for _, name := range names {
		item := jsondoc.NewObject().With("name", jsondoc.NewString(name))
		items = append(items, item.With("config", jsondoc.NewInt(1)))
	}

	return jsondoc.NewObject().With("deployments", jsondoc.NewArray(items...))
}

func withoutHash(name string) string {
	return regexp.MustCompile(`[0-9a-f]{12}$`).ReplaceAllString(name, "HASH")
}

func TestDeploymentsBecomeDocuments(t *testing.T) {
	tests := []struct{ metadata, want, warns string }{
		{
			metadata: testkit.Case(t, "metadata/deployments-mixed.json"),
			want:     `a-settings={"app":{"big":9007199254740993,"ratio":1.0}} c-plain="just text" `,
		},
		{
			metadata: testkit.Case(t, "metadata/deployment-names.json"),
			want:     `same-HASH={"x":1} same={"x":2} tier_web-HASH={} cfn-HASH={} `,
			warns:    "the earlier is saved as same-",
		},
		{
			metadata: `{"deployments": [{"name": "a", "config": null}, {"name": "b", "group": null, "config": 1},
				{"name": "c", "group": "", "config": 1}]}`,
			want: "a=null ",
		},
		{
			metadata: `{"deployments": [7, {"config": 1}, {"name": "x"}, {"name": 5, "config": 1}]}`,
			want:     "5=1 ",
			warns:    `item 2 has no name, and is skipped cfn: deployments: "x" has no config`,
		},
		{metadata: `{"deployments": {}}`, warns: "not a list"},
		{metadata: `{}`},
	}
	for _, test := range tests {
		metadata := testkit.JSON(t, test.metadata)

		docs, warnings := source.Assemble([]source.Collected{remote("cfn", metadata)})

		testkit.Equal(t, "first", docs[0], source.Document{Name: "cfn", Value: metadata})
		got := ""
		for _, doc := range docs[1:] {
			got += withoutHash(doc.Name) + "=" + doc.Value.Compact() + " "
		}
		testkit.Equal(t, "documents", got, test.want)
		testkit.Contains(t, fmt.Sprint(warnings), test.warns)
		testkit.Equal(t, "warned", len(warnings) > 0, test.warns != "")
	}
}

func TestWhoGetsAName(t *testing.T) {
	longest := strings.Repeat("x", 200)
	tests := []struct {
		name string
		all  []source.Collected
		want string
	}{
		{
			name: "a source, even one that comes later",
			all:  []source.Collected{folder("cfn", "heat"), remote("cfn", listing())},
			want: "cfn-HASH heat cfn",
		},
		{
			name: "the first source to use it",
			all:  []source.Collected{remote("cfn", listing("a")), folder("a")},
			want: "cfn a a-HASH",
		},
		{
			name: "a folder reserves none",
			all:  []source.Collected{remote("cfn", listing("local")), folder("local")},
			want: "cfn local local-HASH",
		},
		{
			name: "a source that is listed twice",
			all:  []source.Collected{remote("cfn", listing("a")), remote("cfn", listing("a"))},
			want: "cfn a cfn a",
		},
		{
			name: "nobody, if it is too long",
			all:  []source.Collected{folder(longest, longest+"x")},
			want: longest + " " + longest[:40] + "-HASH",
		},
		{
			name: "nobody, if it is unsafe",
			all:  []source.Collected{folder("../a", "b:\t\xff", "", "os_config_files")},
			want: "___a-HASH b___-HASH -HASH os_config_files-HASH",
		},
	}
	for _, test := range tests {
		docs, _ := source.Assemble(test.all)

		var names []string
		for _, doc := range docs {
			names = append(names, withoutHash(doc.Name))
		}
		testkit.Equal(t, test.name, strings.Join(names, " "), test.want)
	}
}

// A file in the cache keeps its name across upgrades.
func TestASafeNameNeverChanges(t *testing.T) {
	docs, warnings := source.Assemble([]source.Collected{remote("cfn", listing("a/b"))})

	const want = "a_b-14f08adf0f61"
	testkit.Equal(t, "name", docs[1].Name, want)
	testkit.Equal(t, "warning", errors.Join(warnings...).Error(),
		`cfn: the name "a/b" is taken or cannot be a file name, so it is saved as `+want+".json")
}

func TestBrokenDeploymentsDoNotFloodTheLog(t *testing.T) {
	_, warnings := source.Assemble([]source.Collected{remote("cfn", listing(make([]string, 100)...))})

	testkit.Equal(t, "warnings", len(warnings), 20)
}

func TestANameNeverLeavesTheCacheOrTakesAnothersFile(t *testing.T) {
	awkward := []string{
		"../x", "/etc/passwd", "a:b", "cfn", "request", "local", "os_config_files", "a\x00", strings.Repeat("é", 200),
	}
	name := rapid.OneOf(rapid.String(), rapid.SampledFrom(awkward))

	property.Check(t, func(t *rapid.T) {
		names := rapid.SliceOf(name).Draw(t, "names")
		metadata := listing(names...)
		all := []source.Collected{remote("cfn", metadata), folder(names...), remote("request", metadata)}

		docs, _ := source.Assemble(all)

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
