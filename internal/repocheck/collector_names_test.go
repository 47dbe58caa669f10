package repocheck

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A codebase reads our packages for the tests that hold the code to its rules. It reads no library, which
// keeps it quick, so it knows only the types and constants that we declare.
type codebase struct {
	t        *testing.T
	top      string
	files    *token.FileSet
	imported map[string]*types.Package
}

// A parsedPackage is the files of one package, and what is known of their expressions.
type parsedPackage struct {
	files []*ast.File
	info  *types.Info
	types *types.Package
}

// A rule returns the nodes of a package that break it.
type rule func(parsedPackage) []ast.Node

func newCodebase(t *testing.T) *codebase {
	return &codebase{t: t, top: testkit.Repo(t, ""), files: token.NewFileSet(), imported: map[string]*types.Package{}}
}

// Import gives the type checker one of our packages.
func (c *codebase) Import(path string) (*types.Package, error) {
	folder, ours := strings.CutPrefix(path, module)
	if !ours {
		return nil, errors.New("libraries are not read")
	}

	if c.imported[path] == nil {
		c.imported[path] = c.product(folder).types
	}

	return c.imported[path], nil
}

// product returns the package in folder, without its tests.
func (c *codebase) product(folder string) parsedPackage {
	paths := slices.DeleteFunc(c.goFiles(folder), func(path string) bool { return strings.HasSuffix(path, "_test.go") })

	return c.check(folder, c.parse(paths))
}

// withTests returns the package in folder with its tests, whatever their build tags, and its outside tests.
func (c *codebase) withTests(folder string) []parsedPackage {
	byName := map[string][]*ast.File{}
	for _, file := range c.parse(c.goFiles(folder)) {
		byName[file.Name.Name] = append(byName[file.Name.Name], file)
	}

	var packages []parsedPackage
	for _, files := range byName {
		packages = append(packages, c.check(folder, files))
	}

	return packages
}

func (c *codebase) goFiles(folder string) []string {
	paths, err := filepath.Glob(filepath.Join(c.top, folder, "*.go"))
	testkit.Check(c.t, err)

	return paths
}

func (c *codebase) parse(paths []string) []*ast.File {
	var files []*ast.File
	for _, path := range paths {
		file, err := parser.ParseFile(c.files, path, nil, parser.SkipObjectResolution)
		testkit.Check(c.t, err)
		files = append(files, file)
	}

	return files
}

func (c *codebase) check(folder string, files []*ast.File) parsedPackage {
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}

	// The missing libraries cause errors, and a handler makes the checker go on after them.
	config := types.Config{Importer: c, Error: func(error) {}}
	checked, _ := config.Check(module+folder, c.files, files, info)

	return parsedPackage{files: files, info: info, types: checked}
}

// enforce fails the test with advice for each place where pkg breaks r.
func (c *codebase) enforce(r rule, pkg parsedPackage, advice string) {
	c.t.Helper()
	for _, node := range r(pkg) {
		place := strings.TrimPrefix(c.files.Position(node.Pos()).String(), c.top+"/")
		c.t.Errorf("%s: %s", place, advice)
	}
}

// tryRule checks that r finds just the lines of sample that end in "// bad".
func tryRule(t *testing.T, r rule, sample string) {
	t.Helper()
	c := newCodebase(t)
	path := testkit.Write(t, t.TempDir()+"/sample.go", sample)

	found := map[int]bool{}
	for _, node := range r(c.check("sample", c.parse([]string{path}))) {
		found[c.files.Position(node.Pos()).Line] = true
	}

	for i, line := range strings.Split(sample, "\n") {
		testkit.Equal(t, "a finding in "+line, found[i+1], strings.HasSuffix(line, "// bad"))
	}
}

// nodes returns every node of the package's files.
func (p parsedPackage) nodes() []ast.Node {
	var all []ast.Node
	for _, file := range p.files {
		all = slices.AppendSeq(all, ast.Preorder(file))
	}

	return all
}
