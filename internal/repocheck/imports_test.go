// Package repocheck has only tests, which hold the imports and the docs to the rules of the repository.
package repocheck

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const module = "github.com/oscollectconfig/os-collect-config/"

// shortName returns the name that the docs use for a package, such as "cloud/transport".
func shortName(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, module), "internal/")
}

// topFolder returns the top folder of one of our packages, such as "cloud" for "cloud/transport".
func topFolder(name string) string {
	top, _, _ := strings.Cut(name, "/")

	return top
}

// isProduct reports whether the package called name is more than a help to the tests.
func isProduct(name string) bool {
	return !slices.Contains([]string{"testkit", "e2e", "repocheck"}, topFolder(name))
}

// codeFolders returns every folder that may hold a package, relative to the top of the project.
func codeFolders(t *testing.T) []string {
	var folders []string
	visit := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if entry.Name() == "testdata" {
			return fs.SkipDir
		}
		folders = append(folders, path)

		return nil
	}

	for _, tree := range []string{"cmd", "internal", "pkg"} {
		testkit.Check(t, fs.WalkDir(os.DirFS(testkit.Repo(t, "")), tree, visit))
	}

	return folders
}

// imports returns what each of the product's packages imports, by short names.
func imports(t *testing.T) map[string][]string {
	top := testkit.Repo(t, "")
	all := map[string][]string{}
	for _, folder := range codeFolders(t) {
		name := shortName(folder)
		pkg, err := build.ImportDir(filepath.Join(top, folder), 0)
		if err != nil || !isProduct(name) {
			continue
		}

		all[name] = []string{}
		for _, imported := range pkg.Imports {
			all[name] = append(all[name], shortName(imported))
		}
	}

	return all
}

// topFolders returns the top folders in the order of the table in docs/architecture.md.
func topFolders(t *testing.T) []string {
	_, table, _ := strings.Cut(doc(t, "architecture.md"), "\n| `cmd/")
	table, _, _ = strings.Cut(table, "\n\n")

	folders := []string{"cmd"}
	for _, match := range regexp.MustCompile("\n\\| `([a-z]+)").FindAllStringSubmatch(table, -1) {
		folders = append(folders, match[1])
	}

	return folders
}

// layers orders the packages within each top folder, highest first. A package imports only those of a later layer.
// One that is not listed is below all that are, and so imports nothing of its own top folder.
var layers = map[string][]string{
	"cli":      {"cli/entry cli/gendocs", "cli"},
	"selftest": {"selftest"},
	"apply":    {"apply/refresh", "apply/deploy"},
	"cfntools": {"cfntools", "cfntools/cfnhup", "cfntools/cfnmeta"},
	"agent":    {"agent/daemon", "agent/plan", "agent agent/identity"},
	"results":  {"results"},
	"source":   {"source/catalog", "source/cfn source/ec2 source/heat source/local source/request source/zaqar"},
	"cloud":    {"cloud/openstack", "cloud/transport"},
	"guest":    {"guest/userdata"},
	"base": {
		"base/account base/logging base/mustache base/socket",
		"base/child",
		"base/cabundle",
		"base/durable base/jsondoc",
		"base/textfile",
	},
}

// layerOf returns the index of a package's layer within its top folder.
func layerOf(name string) int {
	listed := layers[topFolder(name)]
	for i, layer := range listed {
		if slices.Contains(strings.Fields(layer), name) {
			return i
		}
	}

	return len(listed)
}

func TestImportsFollowTheArchitecture(t *testing.T) {
	order := topFolders(t)
	place := func(name string) []int { return []int{slices.Index(order, topFolder(name)), layerOf(name)} }

	all := imports(t)
	for name, list := range all {
		if !slices.Contains(order, topFolder(name)) {
			t.Errorf("%s is in no folder of the table in docs/architecture.md", name)
		}

		for _, imported := range list {
			_, ours := all[imported]
			if ours && slices.Compare(place(imported), place(name)) <= 0 {
				t.Errorf("%s imports %s, which is not below it in docs/architecture.md and in layers", name, imported)
			}
		}
	}

	for _, listed := range layers {
		for _, name := range strings.Fields(strings.Join(listed, " ")) {
			if all[name] == nil {
				t.Errorf("layers lists %s, which does not exist", name)
			}
		}
	}
}

func TestSomeImportsHaveOneHome(t *testing.T) {
	onlyIn := map[string][]string{
		"github.com/spf13/cobra":                {"cli", "cli/gendocs"},
		"github.com/spf13/pflag":                {"cli"},
		"github.com/hashicorp/go-retryablehttp": {"cloud/transport"},
		"testkit":                               {},
	}

	for name, list := range imports(t) {
		for _, imported := range list {
			for library, users := range onlyIn {
				if strings.HasPrefix(imported+"/", library+"/") && !slices.Contains(users, name) {
					t.Errorf("%s imports %s, which is only for %v", name, imported, users)
				}
			}
		}
	}
}

func TestTheAgentKnowsNoHTTPAndNoCollector(t *testing.T) {
	all := imports(t)

	todo := []string{"agent"}
	for len(todo) > 0 {
		name := todo[0]
		todo = append(todo[1:], all[name]...)

		isCollector := strings.HasPrefix(name, "source/")
		if name == "net/http" || isCollector {
			t.Fatalf("agent depends on %s", name)
		}
	}
}
