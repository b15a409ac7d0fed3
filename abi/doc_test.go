package abi_test

import (
	"cmp"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
)

var update = flag.Bool("update", false, "rewrite what is generated from this package: the reference in docs/abi.md, and the files in kits/")

const (
	page        = "../docs/abi.md"
	beginMarker = "<!-- Generated from abi/*.go by \"go test ./abi -update\". -->\n"
	endMarker   = "<!-- End of the generated part. -->\n"
)

func TestTheReferenceIsInStep(t *testing.T) {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(text), beginMarker)
	old, after, found := strings.Cut(rest, endMarker)
	if !found {
		t.Fatalf("%s lacks the lines\n%s%s", page, beginMarker, endMarker)
	}
	switch current := readReference(t).render(); {
	case *update:
		if err := os.WriteFile(page, []byte(before+beginMarker+current+endMarker+after), 0o644); err != nil {
			t.Fatal(err)
		}
	case current != old:
		t.Errorf(`%s does not match the source; run "go test ./abi -update"`, page)
	}
	for _, fact := range []string{
		abi.EventExport, abi.CallModule, abi.CallImport, abi.WirePath, string(abi.Sandbox),
		abi.FamilyBash, abi.FamilyPython, abi.FamilyNode, abi.FamilyKernel, abi.FamilyCustom, fmt.Sprintf("ABI %d", abi.Version),
		fmt.Sprintf("%d MiB", abi.MaxFrame>>20), fmt.Sprintf("%d KiB", abi.InlineFrame>>10),
	} {
		if !strings.Contains(before+after, fact) {
			t.Errorf("the prose of %s does not mention %s", page, fact)
		}
	}
}

// reference is the package's declarations, in the order of its files.
type reference struct {
	groups []*ast.GenDecl // of operations
	types  []*ast.TypeSpec
	// constants holds those that are no operation, and no choice of a named type.
	constants []*ast.ValueSpec
	// values holds the constants of each named type.
	values map[string][]*ast.ValueSpec
	// wire maps a Go name, such as "ProcSpawn" or "SpawnArgs.Dir", to its Markdown.
	wire map[string]string
}

// goOnly lists the types that have no form of their own on the wire.
var goOnly = []string{"Op", "None", "Handle"}

// firstFiles have the types that every plugin needs.
var firstFiles = []string{"event.go", "frame.go", "error.go", "task.go", "reply.go", "proc.go", "log.go", "session.go"}

func readReference(t *testing.T) *reference {
	r := &reference{values: map[string][]*ast.ValueSpec{}, wire: map[string]string{"Handle": "handle", "None": "`{}`"}}
	others, _ := filepath.Glob("*.go")
	others = slices.DeleteFunc(others, func(name string) bool {
		return strings.HasSuffix(name, "_test.go") || slices.Contains(firstFiles, name)
	})
	for _, name := range slices.Concat(firstFiles, others) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok {
				r.read(decl)
			}
		}
	}
	return r
}

func (r *reference) read(decl *ast.GenDecl) {
	for i, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			name := spec.Name.Name
			if !spec.Name.IsExported() || slices.Contains(goOnly, name) {
				continue
			}
			spec.Doc = cmp.Or(spec.Doc, decl.Doc)
			r.types, r.wire[name] = append(r.types, spec), fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name))
			for _, field := range fieldsOf(spec) {
				key, _ := jsonTag(field)
				r.wire[name+"."+field.Names[0].Name] = "`" + key + "`"
			}
		case *ast.ValueSpec:
			if len(spec.Values) == 0 {
				continue
			}
			r.wire[spec.Names[0].Name] = "`" + valueOf(spec) + "`"
			switch kind := spec.Type.(type) {
			case *ast.IndexListExpr:
				if i == 0 {
					r.groups = append(r.groups, decl)
				}
			case *ast.Ident:
				r.values[kind.Name] = append(r.values[kind.Name], spec)
			}
			if !decl.Lparen.IsValid() {
				spec.Doc = decl.Doc
			}
			if kind, _ := spec.Type.(*ast.Ident); decl.Tok == token.CONST && spec.Names[0].IsExported() && (spec.Type == nil || kind != nil && kind.Name == "Handle") {
				r.constants = append(r.constants, spec)
			}
		}
	}
}

func valueOf(spec *ast.ValueSpec) string {
	switch value := spec.Values[0].(type) {
	case *ast.BasicLit:
		if text, _ := strconv.Unquote(value.Value); text != "" {
			return text
		}
		return value.Value
	case *ast.UnaryExpr:
		if operand, ok := value.X.(*ast.BasicLit); ok {
			return value.Op.String() + operand.Value
		}
	}
	return spec.Names[0].Name
}

func fieldsOf(spec *ast.TypeSpec) []*ast.Field {
	if s, ok := spec.Type.(*ast.StructType); ok {
		return s.Fields.List
	}
	return nil
}

func jsonTag(field *ast.Field) (key string, optional bool) {
	tag, _ := strconv.Unquote(field.Tag.Value)
	key, options, _ := strings.Cut(reflect.StructTag(tag).Get("json"), ",")
	return key, options != ""
}

func (r *reference) render() string {
	var out strings.Builder
	out.WriteString("\n## Operations\n")
	for _, group := range r.groups {
		fmt.Fprintf(&out, "\n%s\n\n| Operation | Arguments | Result | What it does |\n|---|---|---|---|\n", r.prose(group.Doc, "", ""))
		for _, spec := range group.Specs {
			spec := spec.(*ast.ValueSpec)
			name, types := spec.Names[0].Name, spec.Type.(*ast.IndexListExpr).Indices
			fmt.Fprintf(&out, "| %s | %s | %s | %s |\n", r.wire[name], r.typeName(types[0]), r.typeName(types[1]), r.prose(spec.Doc, name, ""))
		}
	}
	out.WriteString("\n## Types\n\nA field marked `?` is left out when it is zero, false or empty.\n")
	for _, spec := range r.types {
		name := spec.Name.Name
		fmt.Fprintf(&out, "\n### %s\n\n%s\n\n", name, r.prose(spec.Doc, name, name))
		for _, field := range fieldsOf(spec) {
			key, optional := jsonTag(field)
			if optional {
				key += "?"
			}
			kind := r.typeName(field.Type)
			if _, pointer := field.Type.(*ast.StarExpr); pointer && (kind == "integer" || kind == "boolean") {
				kind += " (absent is not the same as zero)"
			}
			if spec.TypeParams != nil {
				kind = strings.Replace(kind, r.wire["Output"], "object", 1) // a type parameter has that name too
			}
			writeItem(&out, fmt.Sprintf("`%s` %s", key, kind), r.prose(cmp.Or(field.Doc, field.Comment), field.Names[0].Name, name))
		}
		for _, value := range r.values[name] {
			label := r.wire[value.Names[0].Name]
			if name == "Code" {
				label += fmt.Sprintf(" (%d)", abi.Code(valueOf(value)).HTTPStatus())
			}
			writeItem(&out, label, r.prose(cmp.Or(value.Doc, value.Comment), value.Names[0].Name, "Condition"))
		}
	}
	return out.String() + "\n"
}

func writeItem(out *strings.Builder, label, text string) {
	if text != "" {
		label += ": " + text
	}
	fmt.Fprintf(out, "- %s\n", label)
}

func (r *reference) typeName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.StarExpr:
		return r.typeName(e.X)
	case *ast.ArrayType:
		return "list of " + r.typeName(e.Elt)
	case *ast.MapType:
		return "object of " + r.typeName(e.Value)
	case *ast.Ident:
		switch {
		case strings.Contains(e.Name, "int") && !e.IsExported():
			return "integer"
		case e.Name == "float64":
			return "number"
		case e.Name == "bool":
			return "boolean"
		case e.Name == "string", e.Name == "Text":
			return "string"
		}
		return cmp.Or(r.wire[e.Name], "object") // or else it is a type parameter
	}
	return "any JSON"
}

var goName = regexp.MustCompile(`\[\*?[A-Z][\w.]*\]|\b[A-Z]\w+`)

// prose turns a doc comment into a line of Markdown in the wire's own names. It
// drops a leading subject, and takes bare names as fields of the struct within.
func (r *reference) prose(doc *ast.CommentGroup, subject, within string) string {
	text := strings.Join(strings.Fields(doc.Text()), " ")
	rest, dropped := strings.CutPrefix(text, subject+" ")
	if dropped = dropped && !strings.HasPrefix(rest, "and "); dropped {
		text = strings.TrimPrefix(rest, "is ")
	}
	text = goName.ReplaceAllStringFunc(text, func(name string) string {
		if link := strings.Trim(name, "[*]"); link != name {
			if owner, _, isField := strings.Cut(link, "."); isField && owner != within {
				return r.wire[owner] + "." + r.wire[link]
			}
			return cmp.Or(r.wire[link], link)
		}
		return cmp.Or(r.wire[within+"."+name], name)
	})
	if dropped {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return strings.ReplaceAll(text, " an `result`", " a `result` event")
}
