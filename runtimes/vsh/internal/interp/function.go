package interp

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// frame is a function or a sourced file that is running.
type frame struct {
	name, source string
	callLine     int
	sourced      bool
}

type function struct {
	*script.Function
	source                     string
	line                       int
	exported, readonly, traced bool
}

func (sh *Shell) define(c *script.Function) int {
	old := sh.functions.m[c.Name]
	switch {
	case strings.ContainsAny(c.Name, "$`'\"\\"):
		return sh.failf(1, "`%s': not a valid identifier", c.Name)
	case sh.options.has(optPosix) && isSpecialBuiltin(c.Name):
		sh.leave(exiting, sh.failf(2, "`%s': is a special builtin", c.Name))
		return 2
	case old != nil && old.readonly:
		return sh.failf(1, "%s: readonly function", c.Name)
	}
	f := &function{Function: c, source: "main", line: sh.line, exported: sh.options.has(optAllexport)}
	if n := len(sh.frames); n > 0 {
		f.source = sh.frames[n-1].source
	} else if sh.mode == 'c' {
		f.source = "environment"
	}
	if old != nil {
		f.exported = f.exported || old.exported
		sh.charge(-int64(old.Size))
	}
	sh.charge(int64(c.Size))
	sh.functions.edit(sh)[c.Name], sh.env = f, nil
	return 0
}

// invoke calls a function.
func (sh *Shell) invoke(f *function, args []string) int {
	if limit, _ := sh.find("FUNCNEST").scalar(); limit != "" {
		if n, _ := parseInt(limit); n > 0 && int64(len(sh.frames)) >= n {
			sh.abortf("%s: maximum function nesting level exceeded (%d)", args[0], n)
			return 1
		}
	}
	params, loops, line, shift := sh.params, sh.loops, sh.line, sh.lineShift
	sh.params, sh.loops, sh.arrays, sh.lineShift = args[1:], 0, nil, 0
	sh.frames = append(sh.frames, frame{name: f.Name, source: f.source, callLine: line})
	sh.pushScope(false)
	hidden := sh.hideTraps(f.traced)
	sh.call(func() {
		if sh.line = f.line; len(sh.traps.m) > 0 {
			sh.trap(trapDebug)
		}
		sh.stmt(f.Body)
	})
	sh.returned()
	sh.restoreTraps(hidden)
	sh.popScope()
	sh.frames = sh.frames[:len(sh.frames)-1]
	if len(sh.params) != len(args)-1 || len(args) > 1 && &sh.params[0] != &args[1] {
		sh.setParams(args[1:]) // gives back what "set" or "shift" has charged
	}
	sh.params, sh.loops, sh.line, sh.lineShift = params, loops, line, shift
	sh.paramsSet = false
	return sh.status
}

// returned ends a function or a sourced file.
func (sh *Shell) returned() {
	if sh.flow == returning {
		sh.flow = running
	}
	if len(sh.traps.m) > 0 && sh.flow == running {
		if sh.trap(trapReturn); sh.flow == returning {
			sh.flow = running
		}
	}
}

const functionPrefix, functionSuffix = "BASH_FUNC_", "%%"

// importFunction takes nothing but one definition, so that a variable cannot run a command.
func (sh *Shell) importFunction(name, text string) {
	options := sh.options
	sh.options.set(optExtglob, true)
	r := script.NewReader(host{sh}, name+" "+text, 0)
	list, err := r.Next()
	if sh.options = options; err != nil || len(list) != 1 || !r.Exhausted() {
		return
	}
	if f, ok := list[0].Cmd.(*script.Function); ok && f.Name == name {
		sh.charge(int64(f.Size))
		sh.functions.edit(sh)[name] = &function{Function: f, source: "environment", exported: true}
	}
}

func (f *function) hasAttributes() bool { return f.exported || f.readonly || f.traced }

func (f *function) declaration() string {
	letters := "f"
	for i, on := range [...]bool{f.readonly, f.traced, f.exported} {
		if on {
			letters += "rtx"[i : i+1]
		}
	}
	return "declare -" + letters + " " + f.Name + "\n"
}

func (sh *Shell) listFunctions(only flags) {
	for _, name := range slices.Sorted(maps.Keys(sh.functions.m)) {
		f := sh.functions.m[name]
		if only.has('x') && !f.exported || only.has('r') && !f.readonly || only.has('t') && !f.traced {
			continue
		}
		if !only.has('F') {
			sh.print(f.String() + "\n")
		}
		if only.has('F') || f.hasAttributes() {
			sh.print(f.declaration())
		}
	}
}

func (sh *Shell) declareFunctions(d declaration, names []string) (status int) {
	if len(names) == 0 {
		switch d.builtin {
		case "export":
			d.minus |= flagBit('x')
		case "readonly":
			d.minus |= flagBit('r')
		}
		sh.listFunctions(d.flags)
	}
	for _, name := range names {
		switch f := sh.functions.m[name]; {
		case f == nil && (d.builtin == "export" || d.builtin == "readonly" || d.has('p')):
			status = sh.failf(1, "%s: %s: not a function", d.builtin, name)
		case f == nil:
			status = 1
		case d.on|d.off != 0:
			changed := *f
			changed.exported = (f.exported || d.on&attrExport != 0) && d.off&attrExport == 0
			changed.traced = (f.traced || d.on&attrTrace != 0) && d.off&attrTrace == 0
			changed.readonly = f.readonly || d.on&attrReadonly != 0
			sh.functions.edit(sh)[name], sh.env = &changed, nil
		case !d.has('F'):
			if sh.print(f.String() + "\n"); d.has('p') && f.hasAttributes() {
				sh.print(f.declaration())
			}
		case d.has('p'):
			sh.print(f.declaration())
		case sh.options.has(optExtdebug):
			sh.print(name + " " + strconv.Itoa(f.line) + " " + f.source + "\n")
		default:
			sh.print(name + "\n")
		}
	}
	return status
}

func (sh *Shell) unsetFunction(name string) int {
	if f := sh.functions.m[name]; f != nil && f.readonly {
		return sh.failf(1, "unset: %s: cannot unset: readonly function", name)
	} else if f != nil {
		sh.charge(-int64(f.Size))
		delete(sh.functions.edit(sh), name)
		sh.env = nil
	}
	return 0
}

func (sh *Shell) caller(args []string) int {
	lines, names, sources := sh.callStack("BASH_LINENO"), sh.callStack("FUNCNAME"), sh.callStack("BASH_SOURCE")
	n, ok := sh.number(args, -1)
	switch {
	case !ok:
		return 2
	case len(args) == 1 && len(lines) > 0:
		sh.print(lines[0] + " " + append(sources, "NULL")[1] + "\n")
	case n >= 0 && n < int64(len(names)-1):
		sh.print(lines[n] + " " + names[n+1] + " " + sources[n+1] + "\n")
	default:
		return 1
	}
	return 0
}
