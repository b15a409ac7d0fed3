package pdktest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"testing"
)

func TestTheFakeHasEveryOperation(t *testing.T) {
	files, err := filepath.Glob("../../*.go")
	if err != nil {
		t.Fatal(err)
	}
	known, declared := operations(), 0
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for n := range ast.Preorder(file) {
			spec, ok := n.(*ast.ValueSpec)
			if !ok {
				continue
			}
			if generic, ok := spec.Type.(*ast.IndexListExpr); !ok || generic.X.(*ast.Ident).Name != "Op" {
				continue
			}
			declared++
			op, _ := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
			if known[op] == nil {
				t.Errorf("abi.%s is new to the fake host: add it in ops.go", spec.Names[0])
			}
		}
	}
	if declared != len(known) {
		t.Errorf("the ABI declares %d operations, and the fake host knows %d", declared, len(known))
	}
}
