package repocheck

import (
	"errors"
	"go/ast"
	"go/build"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A checker type-checks our packages. It reads no library, which keeps it quick, so it knows only our constants.
type checker struct {
	t        *testing.T
	imported map[string]*types.Package
}

// Import gives the type checker one of our packages.
func (c checker) Import(path string) (*types.Package, error) {
	folder, ours := strings.CutPrefix(path, module)
	if !ours {
		return nil, errors.New("libraries are not read")
	}

	if c.imported[path] == nil {
		c.imported[path], _ = c.check(testkit.Repo(c.t, folder))
	}

	return c.imported[path], nil
}

// check returns the package in dir, and the places where it compares something with each constant string.
func (c checker) check(dir string) (*types.Package, map[string][]token.Position) {
	listed, _ := build.ImportDir(dir, 0) // a folder with no code lists no files
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range listed.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(dir, name), nil, parser.SkipObjectResolution)
		testkit.Check(c.t, err)
		files = append(files, file)
	}

	// The missing libraries cause errors, and a handler makes the checker go on after them.
	config := types.Config{Importer: c, Error: func(error) {}}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	pkg, _ := config.Check(dir, positions, files, info)

	compared := map[string][]token.Position{}
	for _, operand := range comparedValues(files) {
		if value := info.Types[operand].Value; value != nil && value.Kind() == constant.String {
			text := constant.StringVal(value)
			compared[text] = append(compared[text], positions.Position(operand.Pos()))
		}
	}

	return pkg, compared
}

// comparedValues returns the operands of each == and !=, and the values of each case.
func comparedValues(files []*ast.File) []ast.Expr {
	var values []ast.Expr
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.BinaryExpr:
				if node.Op == token.EQL || node.Op == token.NEQ {
					values = append(values, node.X, node.Y)
				}
			case *ast.CaseClause:
				values = append(values, node.List...)
			}
		}
	}

	return values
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
	c := checker{t: t, imported: map[string]*types.Package{}}
	for _, folder := range codeFolders(t) {
		name := shortName(folder)
		if !isProduct(name) {
			continue
		}

		_, compared := c.check(testkit.Repo(t, folder))
		for _, kind := range catalog.Kinds() {
			if places := compared[kind.Name]; places != nil && !mayCompare(name, kind.Name) {
				t.Errorf("%v: ask source/catalog instead of looking for %s", places, kind.Name)
			}
		}
	}
}

func TestComparisonsWithANameAreFound(t *testing.T) {
	const sample = `package sample
		import "os"
		import "` + module + `internal/source/local"
		func _(name string) {
			_ = name == "other" || name+"heat_local" == ""
			_ = name == "heat_local" // bad
			_ = "heat_local" != os.Args[0] // bad
			_ = name == local.BootName // bad
			switch os.Args[0] {
			case "other", "heat_local": // bad
			}
		}`
	dir := t.TempDir()
	testkit.Write(t, dir+"/sample.go", sample)

	_, compared := checker{t: t, imported: map[string]*types.Package{}}.check(dir)

	found := map[int]bool{}
	for _, place := range compared["heat_local"] {
		found[place.Line] = true
	}
	for i, line := range strings.Split(sample, "\n") {
		testkit.Equal(t, "a finding in "+line, found[i+1], strings.HasSuffix(line, "// bad"))
	}
}
