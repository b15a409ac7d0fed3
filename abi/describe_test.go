package abi_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
)

// TestTheKitsAreInStep holds the description of the ABI, and the Rust kit's types and calls, to this package.
func TestTheKitsAreInStep(t *testing.T) {
	r := readReference(t)
	for path, current := range map[string]string{
		"../kits/abi.json":               r.describe(t),
		"../kits/rust/src/abi.rs":        r.rustTypes(t),
		"../kits/rust/src/operations.rs": r.rustOperations(),
	} {
		if *update {
			if err := os.WriteFile(path, []byte(current), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if old, err := os.ReadFile(path); err != nil || string(old) != current {
			t.Errorf(`%s does not match the source (%v); run "go test ./abi -update"`, path, err)
		}
	}
}

// descriptionFormat is the version of the description's own layout.
const descriptionFormat = 1

type object = map[string]any

// operation is one constant of the type [abi.Op].
type operation struct {
	name, doc    string
	args, result ast.Expr
}

func (r *reference) operations() (all []operation) {
	for _, group := range r.groups {
		for _, spec := range group.Specs {
			spec := spec.(*ast.ValueSpec)
			kinds := spec.Type.(*ast.IndexListExpr).Indices
			all = append(all, operation{valueOf(spec), r.plain(spec.Doc, spec.Names[0].Name, ""), kinds[0], kinds[1]})
		}
	}
	return all
}

var markdownLink = regexp.MustCompile(`\[(\w+)\]\(#\w+\)`)

// plain is [reference.prose] without the links into docs/abi.md.
func (r *reference) plain(doc *ast.CommentGroup, subject, within string) string {
	return markdownLink.ReplaceAllString(r.prose(doc, subject, within), "`$1`")
}

func (r *reference) valueDoc(value *ast.ValueSpec) string {
	return r.plain(cmp.Or(value.Doc, value.Comment), value.Names[0].Name, "Condition")
}

func (r *reference) fieldDoc(field *ast.Field, of *ast.TypeSpec) string {
	return r.plain(cmp.Or(field.Doc, field.Comment), field.Names[0].Name, of.Name.Name)
}

// literal evaluates a constant, which must name no other. It returns a string or an int64.
func literal(t *testing.T, spec *ast.ValueSpec) any {
	value, err := types.Eval(token.NewFileSet(), nil, token.NoPos, types.ExprString(spec.Values[0]))
	if err != nil {
		t.Fatalf("the constant %s must be made of literals: %v", spec.Names[0].Name, err)
	}
	return constant.Val(value.Value)
}

func typeParameters(spec *ast.TypeSpec) (names []string) {
	if spec.TypeParams != nil {
		for _, field := range spec.TypeParams.List {
			for _, name := range field.Names {
				names = append(names, name.Name)
			}
		}
	}
	return names
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

func snakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}_$2"))
}

// describe returns what "sandhost plugin abi" prints. Its types are JSON Schemas.
func (r *reference) describe(t *testing.T) string {
	constants, operations, definitions, statuses := object{}, object{}, object{}, object{}
	for _, spec := range r.constants {
		constants[snakeCase(spec.Names[0].Name)] = literal(t, spec)
	}
	for _, op := range r.operations() {
		operations[op.name] = object{"description": op.doc, "args": schemaOf(op.args, nil), "result": schemaOf(op.result, nil)}
	}
	for _, spec := range r.types {
		definitions[spec.Name.Name] = r.definition(t, spec)
	}
	for _, code := range r.values["Code"] {
		statuses[valueOf(code)] = abi.Code(valueOf(code)).HTTPStatus()
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(struct {
		Schema     string `json:"$schema"`
		Format     int    `json:"x-format"`
		ABI        int    `json:"abi"`
		Constants  object `json:"constants"`
		Frames     object `json:"frames"`
		Statuses   object `json:"http_statuses"`
		Operations object `json:"operations"`
		Types      object `json:"$defs"`
	}{
		"https://json-schema.org/draft/2020-12/schema", descriptionFormat, abi.Version, constants,
		object{"event": refTo("Event"), "call": refTo("Call"), "result": refTo("Result")}, statuses, operations, definitions,
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func (r *reference) definition(t *testing.T, spec *ast.TypeSpec) object {
	name := spec.Name.Name
	schema := schemaOf(spec.Type, nil)
	var choices []object
	for _, value := range r.values[name] {
		choices = append(choices, described(object{"const": literal(t, value)}, r.valueDoc(value)))
	}
	if choices != nil {
		schema["oneOf"] = choices
	}
	if _, isStruct := spec.Type.(*ast.StructType); isStruct {
		properties, always := object{}, []string{}
		for _, field := range fieldsOf(spec) {
			key, optional := jsonTag(field)
			properties[key] = described(schemaOf(field.Type, typeParameters(spec)), r.fieldDoc(field, spec))
			if !optional {
				always = append(always, key)
			}
		}
		// These are not "required", as either side takes an absent field for zero.
		schema["properties"], schema["x-always-sent"] = properties, always
	}
	return described(schema, r.plain(spec.Doc, name, name))
}

func described(schema object, doc string) object {
	if doc != "" {
		schema["description"] = doc
	}
	return schema
}

func refTo(name string) object { return object{"$ref": "#/$defs/" + name} }

func schemaOf(e ast.Expr, parameters []string) object {
	switch e := e.(type) {
	case *ast.StructType:
		return object{"type": "object"}
	case *ast.StarExpr:
		schema := schemaOf(e.X, parameters)
		schema["x-optional"] = true // absent is not the same as zero
		return schema
	case *ast.ArrayType:
		return object{"type": []string{"array", "null"}, "items": schemaOf(e.Elt, parameters)}
	case *ast.MapType:
		return object{"type": []string{"object", "null"}, "additionalProperties": schemaOf(e.Value, parameters)}
	case *ast.SelectorExpr: // json.RawMessage
		return object{}
	case *ast.Ident:
		switch name := e.Name; {
		case slices.Contains(parameters, name):
			return object{}
		case name == "None":
			return object{"type": "object"}
		case name == "Handle":
			return object{"type": "string", "format": "handle"}
		case e.IsExported():
			return refTo(name)
		}
		if scalar, ok := scalars[e.Name]; ok {
			return object{"type": scalar.schema}
		}
	}
	panic(fmt.Sprintf("the type %s has no form in JSON Schema", types.ExprString(e)))
}

// scalars has the names of Go's basic types in JSON Schema and in Rust.
var scalars = map[string]struct{ schema, rust string }{
	"string": {"string", "String"}, "bool": {"boolean", "bool"}, "float64": {"number", "f64"},
	"int": {"integer", "i64"}, "int64": {"integer", "i64"}, "uint32": {"integer", "u32"}, "uint64": {"integer", "u64"},
}
