package main

import (
	"go/ast"
	"go/token"
	"go/types"
	"testing"
)

// unkeyedLiterals finds struct literals with no field names. go vet finds those of a library's types.
func unkeyedLiterals(pkg parsedPackage) []ast.Node {
	var found []ast.Node
	for _, node := range pkg.nodes() {
		literal, ok := node.(*ast.CompositeLit)
		if !ok || len(literal.Elts) == 0 {
			continue
		}

		_, keyed := literal.Elts[0].(*ast.KeyValueExpr)
		if !keyed && isStruct(pkg.info.TypeOf(literal)) {
			found = append(found, literal)
		}
	}

	return found
}

func isStruct(typ types.Type) bool {
	if typ == nil {
		return false
	}

	// An item of a []*T is written as a T.
	if pointer, ok := typ.Underlying().(*types.Pointer); ok {
		typ = pointer.Elem()
	}
	_, ok := typ.Underlying().(*types.Struct)

	return ok
}

// assigningHeaders finds the headers of if and switch statements that change an existing variable.
func assigningHeaders(pkg parsedPackage) []ast.Node {
	var found []ast.Node
	for _, node := range pkg.nodes() {
		var header ast.Stmt
		switch statement := node.(type) {
		case *ast.IfStmt:
			header = statement.Init
		case *ast.SwitchStmt:
			header = statement.Init
		case *ast.TypeSwitchStmt:
			header = statement.Init
		}

		if assigns(header) {
			found = append(found, header)
		}
	}

	return found
}

func assigns(statement ast.Stmt) bool {
	switch statement := statement.(type) {
	case *ast.AssignStmt:
		return statement.Tok != token.DEFINE
	case *ast.IncDecStmt:
		return true
	default:
		return false
	}
}

func TestTheCodeIsPlain(t *testing.T) {
	code := newCodebase(t)
	for _, folder := range codeFolders(t) {
		for _, pkg := range code.withTests(folder) {
			code.enforce(unkeyedLiterals, pkg, "name the fields of this struct literal")
			code.enforce(assigningHeaders, pkg, "move this assignment out of the header, to a line of its own")
		}
	}
}

func TestUnkeyedLiteralsAreFound(t *testing.T) {
	tryRule(t, unkeyedLiterals, `package sample
		import "testing"
		type pair struct{ t *testing.T; n int }
		var _ = pair{}
		var _ = []pair{{n: 1}}
		var _ = [][]int{{1, 2}}
		var _ = pair{nil, 1} // bad
		var _ = []*pair{{nil, 1}} // bad
		var _ = map[string]struct{ n int }{"a": {1}} // bad
		func _(t *testing.T) {
			t.Run("inside a call to a library", func(t *testing.T) {
				t.Log(pair{t, 1}) // bad
			})
		}`)
}

func TestAssigningHeadersAreFound(t *testing.T) {
	tryRule(t, assigningHeaders, `package sample
		func _(n int, v any) {
			if n > 0 {}
			if m := n; m > 0 {}
			switch v := v.(type) {}
			if n = 1; n > 0 {} // bad
			if n > 0 {} else if n++; n > 0 {} // bad
			switch n += 1; n {} // bad
			switch v = n; v.(type) {} // bad
		}`)
}
