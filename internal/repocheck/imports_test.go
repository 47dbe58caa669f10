// Package repocheck has only tests, which hold the imports and the docs to the rules of the repository.
package repocheck

import (
	"go/ast"
	"go/build"
	"go/constant"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const module = "github.com/oscollectconfig/os-collect-config/"

// shortName returns the name that the docs use for a package, such as "cloud/transport".
func shortName(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, module), "internal/")
}

// roomOf returns the top folder of one of our packages, such as "cloud" for "cloud/transport".
func roomOf(name string) string {
	room, _, _ := strings.Cut(name, "/")

	return room
}

// isProduct reports whether the package called name is more than a help to the tests.
func isProduct(name string) bool {
	return !slices.Contains([]string{"testkit", "e2e", "repocheck"}, roomOf(name))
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

func TestImportsFollowTheArchitecture(t *testing.T) {
	_, table, _ := strings.Cut(doc(t, "architecture.md"), "| Room |")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string]int{}
	for row, match := range regexp.MustCompile("\n\\| `([a-z]+)").FindAllStringSubmatch(table, -1) {
		rows[match[1]] = row + 1
	}

	all := imports(t)
	for name, list := range all {
		if rows[roomOf(name)] == 0 {
			t.Errorf("%s is in no room of the table", name)
		}

		for _, imported := range list {
			_, ours := all[imported]
			if ours && rows[roomOf(imported)] < rows[roomOf(name)] {
				t.Errorf("%s imports %s, which is above it", name, imported)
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

// comparedValues returns the operands of each == and !=, and the values of each case.
func comparedValues(pkg parsedPackage) []ast.Expr {
	var values []ast.Expr
	for _, node := range pkg.nodes() {
		switch node := node.(type) {
		case *ast.BinaryExpr:
			if node.Op == token.EQL || node.Op == token.NEQ {
				values = append(values, node.X, node.Y)
			}
		case *ast.CaseClause:
			values = append(values, node.List...)
		}
	}

	return values
}

// comparisonsWith returns the rule that nothing is compared with word, as a literal or as a constant.
func comparisonsWith(word string) rule {
	return func(pkg parsedPackage) []ast.Node {
		var found []ast.Node
		for _, operand := range comparedValues(pkg) {
			value := pkg.info.Types[operand].Value
			if value != nil && value.Kind() == constant.String && constant.StringVal(value) == word {
				found = append(found, operand)
			}
		}

		return found
	}
}

// mayCompare reports whether the package called name may compare a string with a collector's name.
func mayCompare(name, collector string) bool {
	switch name {
	case "source/catalog", "config", "source/" + collector:
		return true
	case "source/local":
		return collector == "heat_local"
	case "guest/userdata", "provision":
		return collector == "heat" // there it is a format of `trust embed` and `bootstrap`
	default:
		return false
	}
}

// Otherwise a new source would need a change wherever its name matters.
func TestCollectorsAreNotToldApartByName(t *testing.T) {
	code := newCodebase(t)
	for _, folder := range codeFolders(t) {
		name := shortName(folder)
		if !isProduct(name) {
			continue
		}

		pkg := code.product(folder)
		for _, kind := range catalog.Kinds() {
			if !mayCompare(name, kind.Name) {
				code.enforce(comparisonsWith(kind.Name), pkg, "ask source/catalog instead of looking for "+kind.Name)
			}
		}
	}
}

func TestComparisonsWithANameAreFound(t *testing.T) {
	tryRule(t, comparisonsWith("heat_local"), `package sample
		import "os"
		import "`+module+`internal/source/local"
		func _(name string) {
			_ = name == "other" || name+"heat_local" == ""
			_ = name == "heat_local" // bad
			_ = "heat_local" != os.Args[0] // bad
			_ = name == local.BootName // bad
			switch os.Args[0] {
			case "other", "heat_local": // bad
			}
		}`)
}
