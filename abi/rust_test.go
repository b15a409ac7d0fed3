package abi_test

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
)

const rustHeader = "// Generated from abi/*.go by \"go test ./abi -update\". DO NOT EDIT.\n\n"

var rustKeywords = strings.Fields("abstract as async await become box break const continue do dyn else enum extern false final fn for gen if impl in " +
	"let loop macro match mod move mut override priv pub ref return static struct trait true try type typeof unsafe unsized use virtual where while yield")

func rustName(name string) string {
	if slices.Contains(rustKeywords, name) {
		return "r#" + name
	}
	return name
}

// rustDoc writes a doc comment in lines of about 100 characters.
func rustDoc(out *strings.Builder, indent, text string) {
	line := ""
	for word := range strings.FieldsSeq(text) {
		// A line that began with anything but a letter might be taken for a list or a quotation.
		if first := word[0] | 0x20; len(line)+len(word) > 92 && 'a' <= first && first <= 'z' {
			fmt.Fprintf(out, "%s///%s\n", indent, line)
			line = ""
		}
		line += " " + word
	}
	if line != "" {
		fmt.Fprintf(out, "%s///%s\n", indent, line)
	}
}

func rustType(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.StarExpr:
		return "Option<" + rustType(e.X) + ">"
	case *ast.ArrayType:
		return "Vec<" + rustType(e.Elt) + ">"
	case *ast.MapType:
		return "BTreeMap<String, " + rustType(e.Value) + ">"
	case *ast.SelectorExpr: // json.RawMessage
		return "Value"
	case *ast.Ident:
		if e.Name == "None" {
			return "Empty"
		}
		if e.IsExported() {
			return e.Name
		}
		if scalar, ok := scalars[e.Name]; ok {
			return scalar.rust
		}
	}
	panic(fmt.Sprintf("the type %s has no form in Rust", types.ExprString(e)))
}

func (r *reference) rustTypes(t *testing.T) string {
	var out strings.Builder
	out.WriteString(rustHeader + `//! The ABI's constants and types. Durations are milliseconds, and times are
//! milliseconds since the Unix epoch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::wire::{is_default, null_as_default};
pub use crate::wire::{Empty, Handle};
`)
	for _, spec := range r.constants {
		out.WriteString("\n")
		rustDoc(&out, "", r.valueDoc(spec))
		kind, value := "i64", literal(t, spec)
		if _, isText := value.(string); isText {
			kind = "&str"
		}
		fmt.Fprintf(&out, "pub const %s: %s = %#v;\n", strings.ToUpper(snakeCase(spec.Names[0].Name)), kind, value)
	}
	for _, spec := range r.types {
		name := spec.Name.Name
		out.WriteString("\n")
		rustDoc(&out, "", r.plain(spec.Doc, name, name))
		switch _, isStruct := spec.Type.(*ast.StructType); {
		case isStruct:
			r.rustStruct(&out, spec)
		case len(r.values[name]) > 0:
			r.rustEnum(t, &out, name)
		default:
			fmt.Fprintf(&out, "pub type %s = %s;\n", name, rustType(spec.Type))
		}
	}
	out.WriteString("\nimpl Code {\n    /// The status that tells a client of a failure with this code.\n    pub fn http_status(&self) -> i64 {\n        match self {\n")
	for i, variant := range r.variants("Code") {
		fmt.Fprintf(&out, "            Code::%s => %d,\n", variant, abi.Code(valueOf(r.values["Code"][i])).HTTPStatus())
	}
	fmt.Fprintf(&out, "            Code::Unknown(_) => %d,\n        }\n    }\n}\n", abi.CodeIO.HTTPStatus())
	return out.String()
}

func (r *reference) rustStruct(out *strings.Builder, spec *ast.TypeSpec) {
	name, bounds := spec.Name.Name, ""
	if parameters := typeParameters(spec); parameters != nil {
		name += "<" + strings.Join(parameters, ", ") + ">"
		const needs = ": Deserialize<'de> + Default"
		bounds = fmt.Sprintf(", bound(deserialize = %q)", strings.Join(parameters, needs+", ")+needs)
	}
	fmt.Fprintf(out, "#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]\n#[serde(default%s)]\npub struct %s {\n", bounds, name)
	for _, field := range fieldsOf(spec) {
		key, optional := jsonTag(field)
		kind := rustType(field.Type)
		var options []string
		switch {
		case strings.HasPrefix(kind, "Option<"):
			options = append(options, `skip_serializing_if = "Option::is_none"`)
		case optional:
			options = append(options, `skip_serializing_if = "is_default"`)
		}
		if strings.HasPrefix(kind, "Vec<") || strings.HasPrefix(kind, "BTreeMap<") {
			options = append(options, `deserialize_with = "null_as_default"`)
		}
		rustDoc(out, "    ", r.fieldDoc(field, spec))
		if options != nil {
			fmt.Fprintf(out, "    #[serde(%s)]\n", strings.Join(options, ", "))
		}
		fmt.Fprintf(out, "    pub %s: %s,\n", rustName(key), kind)
	}
	out.WriteString("}\n")
}

// variants names the constants of a type, without the first word of their Go names: WhenExit is Exit.
func (r *reference) variants(kind string) (names []string) {
	for _, value := range r.values[kind] {
		name := value.Names[0].Name
		if at := wordStart.FindStringIndex(name); at != nil {
			name = name[at[0]+1:]
		}
		if name == strings.ToUpper(name) { // as in CodeIO
			name = name[:1] + strings.ToLower(name[1:])
		}
		names = append(names, name)
	}
	return names
}

func (r *reference) rustEnum(t *testing.T, out *strings.Builder, name string) {
	hasZero := slices.ContainsFunc(r.values[name], func(value *ast.ValueSpec) bool { return literal(t, value) == "" })
	derived := "Clone, Debug, PartialEq, Eq, Serialize, Deserialize"
	if hasZero {
		derived += ", Default"
	}
	fmt.Fprintf(out, "#[derive(%s)]\npub enum %s {\n", derived, name)
	for i, variant := range r.variants(name) {
		value := r.values[name][i]
		rustDoc(out, "    ", r.valueDoc(value))
		if literal(t, value) == "" {
			out.WriteString("    #[default]\n")
		}
		fmt.Fprintf(out, "    #[serde(rename = %q)]\n    %s,\n", literal(t, value), variant)
	}
	out.WriteString("    /// A value that this kit does not know, or none.\n    #[serde(untagged)]\n    Unknown(String),\n}\n")
	if !hasZero {
		fmt.Fprintf(out, "\nimpl Default for %s {\n    fn default() -> Self {\n        Self::Unknown(String::new())\n    }\n}\n", name)
	}
}

func (r *reference) rustOperations() string {
	var constants, methods strings.Builder
	for _, op := range r.operations() {
		method, args, result := strings.ReplaceAll(op.name, ".", "_"), rustType(op.args), rustType(op.result)
		constants.WriteString("\n")
		rustDoc(&constants, "", op.doc)
		fmt.Fprintf(&constants, "pub const %s: Op<%s, %s> = Op::new(%q);\n", strings.ToUpper(method), args, result, op.name)

		parameter, argument := ", args: "+args, "&args"
		if args == "Empty" {
			parameter, argument = "", "&Empty {}"
		}
		methods.WriteString("\n")
		rustDoc(&methods, "    ", op.doc)
		fmt.Fprintf(&methods, "    pub fn %s(&self%s) -> Operation<%s> {\n        self.call(%s, %s)\n    }\n", rustName(method), parameter, result, strings.ToUpper(method), argument)
	}
	return rustHeader + "//! The ABI's operations. Each is a constant here, and a method of [`Task`].\n\n" +
		"use crate::abi::*;\nuse crate::{Op, Operation, Task};\n" + constants.String() + "\nimpl Task {" + methods.String() + "}\n"
}
