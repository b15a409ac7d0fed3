package abi_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// definitions is what the source of package abi declares.
type definitions struct {
	// ops holds the types of each operation's arguments and result.
	ops map[string][]ast.Expr
	// fields holds the fields of each struct, by their JSON names.
	fields map[string]map[string]ast.Expr
	// unused holds each operation, "Type.field" and "Type=value" that no script has used yet.
	unused map[string]bool
}

func readDefinitions(t *testing.T) definitions {
	t.Helper()
	d := definitions{ops: map[string][]ast.Expr{}, fields: map[string]map[string]ast.Expr{}, unused: map[string]bool{}}
	files, _ := filepath.Glob(filepath.Join(harness.Root(), "abi", "*.go"))
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.TypeSpec:
				d.addStruct(node)
			case *ast.ValueSpec:
				d.addConstant(node)
			}
			return true
		})
	}
	return d
}

func literal(e ast.Expr) string {
	if lit, ok := e.(*ast.BasicLit); ok {
		text, _ := strconv.Unquote(lit.Value)
		return text
	}
	return ""
}

func (d definitions) addStruct(spec *ast.TypeSpec) {
	// The generic ones are the heads of frames, and what plugins send to clients.
	if s, ok := spec.Type.(*ast.StructType); ok && spec.TypeParams == nil {
		d.fields[spec.Name.Name] = map[string]ast.Expr{}
		for _, field := range s.Fields.List {
			name, _, _ := strings.Cut(reflect.StructTag(literal(field.Tag)).Get("json"), ",")
			d.fields[spec.Name.Name][name], d.unused[spec.Name.Name+"."+name] = field.Type, true
		}
	}
}

func (d definitions) addConstant(spec *ast.ValueSpec) {
	if len(spec.Values) == 0 || literal(spec.Values[0]) == "" {
		return
	}
	switch value := literal(spec.Values[0]); kind := spec.Type.(type) {
	case *ast.IndexListExpr:
		d.ops[value], d.unused[value] = kind.Indices, true
	case *ast.Ident:
		d.unused[kind.Name+"="+value] = true
	}
}

// use notes the fields and constants in a value of a type, and returns the
// members that the type does not have.
func (d definitions) use(kind ast.Expr, value any) (unknown []string) {
	switch kind := kind.(type) {
	case *ast.StarExpr:
		return d.use(kind.X, value)
	case *ast.ArrayType:
		list, _ := value.([]any)
		for _, element := range list {
			unknown = append(unknown, d.use(kind.Elt, element)...)
		}
	case *ast.Ident:
		if text, ok := value.(string); ok {
			delete(d.unused, kind.Name+"="+text)
		}
		object, _ := value.(map[string]any)
		for name, member := range object {
			if field := d.fields[kind.Name][name]; field == nil && name != "added_later" {
				unknown = append(unknown, kind.Name+"."+name)
			} else if member != nil {
				delete(d.unused, kind.Name+"."+name)
				unknown = append(unknown, d.use(field, member)...)
			}
		}
	}
	return unknown
}

func TestScriptsCoverTheWholeABI(t *testing.T) {
	d := readDefinitions(t)
	// No task would end, nor any wait complete, if the relay's own code did not use these.
	for _, name := range []string{"task.done", "Event.pending", "EventType=init", "EventType=result", "Error.code", "Error.message"} {
		delete(d.unused, name)
	}
	// Only a machine that enforces limits gives this one, so test/sandboxes has it reach two plugins.
	delete(d.unused, "Proc.limit")
	// The scripts' server has no image, so test/vercel reads this one.
	delete(d.unused, "NamedSandbox.image")
	// /v1/code never sends these, so test/e2b has them reach each executor.
	for _, name := range []string{"CodeRequest.cell", "CellOptions.user", "CellOptions.env", "CellOptions.setup"} {
		delete(d.unused, name)
	}
	// No script can bring about a crash or a long freeze, or read its process after a stop. See test/sandboxes and abi/pdk.
	for _, name := range []string{"Cause=crashed", "Event.frozen", "Proc.stop_cause"} {
		delete(d.unused, name)
	}
	// The scripts' server has no credentials, so test/filters has each kind of caller reach a plugin.
	for _, name := range []string{"Principal.subject", "Principal.team", "Principal.sandbox", "Role=team", "Role=sandbox"} {
		delete(d.unused, name)
	}
	// Only a filter gets or gives these, and the frozen plugin is none. See test/filters, with its probe and the bundled policy.
	for _, name := range strings.Fields(`
		FilterSetup.hear FilterSetup.mask FilterSetup.match Hear=none Hear=text
		FilterRequest.handler FilterRequest.input FilterRequest.name FilterRequest.plugin FilterRequest.sandbox
		FilterRequest.seen FilterRequest.texts FilterRequest.via RunText.field RunText.text
		Via=call Via=message Via=route Via=stdin Via=tool
		FilterResult.body FilterResult.request FilterResult.status FilterResult.took
		Verdict.action Verdict.input Verdict.mask Verdict.note Verdict.reason Verdict.rewrite Verdict.timeout
		Action=hold Action=pass Action=refuse Request.notes`) {
		delete(d.unused, name)
	}
	// These need a client that answers as a terminal's page does, or a filter. See test/shell and test/web.
	for _, name := range strings.Fields(`
		PipeArgs.screen Repaints.proc Repaints.prefix Repaints.suffix Repaint.cols Repaint.rows Repaint.text PipeArgs.pace Pace.ask Pace.answer
		WebSocketArgs.holds HoldNotices.prefix HoldNotices.suffix HoldNotices.withdraw`) {
		delete(d.unused, name)
	}
	for _, s := range loadScripts(t) {
		for _, step := range slices.Concat(s.first, s.later) {
			var unknown []string
			delete(d.unused, "Code="+step.code)
			switch types := d.ops[step.Op]; {
			case step.Op == "event":
				unknown = d.use(ast.NewIdent("Event"), decode(step.want))
			case step.Op == "input" && s.name == "language":
				unknown = d.use(ast.NewIdent("CodeRequest"), decode(step.want))
			case types != nil:
				if step.code == "" {
					delete(d.unused, step.Op)
				} else {
					types = []ast.Expr{types[0], ast.NewIdent("Error")}
				}
				unknown = append(d.use(types[0], decode(step.Args)), d.use(types[1], decode(step.want))...)
			case step.isCall() && step.code != "unsupported":
				unknown = []string{step.Op}
			}
			if len(unknown) > 0 {
				t.Errorf("%s: package abi has lost %q, which plugins of ABI 1 use", step.place, unknown)
			}
		}
	}
	if len(d.ops) == 0 || len(d.unused) > 0 {
		t.Errorf("of %d operations and their types, no script in testdata/scripts uses %q; add a line that fails if the host ignores it", len(d.ops), slices.Sorted(maps.Keys(d.unused)))
	}
}
