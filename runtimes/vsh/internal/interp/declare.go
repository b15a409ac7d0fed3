package interp

import (
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/arith"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// letters returns the attributes as "declare -p" spells them.
func (v *variable) letters() string {
	var b []byte
	switch {
	case v == nil:
	case v.array != nil:
		b = append(b, 'a')
	case v.table != nil:
		b = append(b, 'A')
	}
	for i := range len(attributeLetters) {
		if v.is(1 << i) {
			b = append(b, attributeLetters[i])
		}
	}
	return string(b)
}

func quoteKey(key string) string {
	if quoting.Special(key) || quoting.Unprintable(key) || key == "@" {
		return quoting.Double(key)
	}
	return key
}

// literal returns an array as it would be assigned.
func (v *variable) literal() string {
	items, values := v.keys(), v.values()
	for i, key := range items {
		items[i] = "[" + quoteKey(key) + "]=" + quoting.Double(values[i])
	}
	if v.table != nil && len(items) > 0 {
		items = append(items, "")
	}
	return "(" + strings.Join(items, " ") + ")"
}

func (v *variable) declaration(name string) string {
	letters := v.letters()
	if letters == "" {
		letters = "-"
	}
	switch text := "declare -" + letters + " " + name; {
	case !v.set:
		return text
	case v.isArray():
		return text + "=" + v.literal()
	default:
		return text + "=" + quoting.Double(v.text)
	}
}

func (sh *Shell) printDeclaration(name string, v *variable) {
	if sh.fitsQuoted(v.values()...) {
		sh.print(v.declaration(name) + "\n")
	}
}

// listPlainly is "set" with no arguments.
func (sh *Shell) listPlainly() {
	for _, name := range sh.variableNames() {
		switch v := sh.find(name); {
		case !v.set || !sh.fitsQuoted(v.values()...):
		case v.isArray():
			sh.print(name + "=" + v.literal() + "\n")
		case quoting.Unprintable(v.text) || quoting.Special(v.text):
			sh.print(name + "=" + quoting.Always(v.text) + "\n")
		default:
			sh.print(name + "=" + v.text + "\n")
		}
	}
	if !sh.options.has(optPosix) {
		sh.listFunctions(flags{})
	}
}

// declaration is what the options of declare and its like ask for.
type declaration struct {
	flags
	builtin string
	on, off attributes
	scope   int
}

func newDeclaration(builtin string, f flags) declaration {
	d := declaration{flags: f, builtin: builtin, scope: anyScope}
	for i := range len(attributeLetters) {
		if f.has(attributeLetters[i]) {
			d.on |= 1 << i
		}
		if f.plus&flagBit(attributeLetters[i]) != 0 {
			d.off |= 1 << i
		}
	}
	if cases := attrLower | attrUpper | attrCapital; d.on&cases != 0 {
		if d.off |= cases &^ d.on; d.has('l') && d.has('u') {
			d.off |= cases
		}
	}
	return d
}

func (sh *Shell) listVariables(d declaration) {
	for _, name := range sh.variableNames() {
		v := sh.find(name)
		if d.builtin == "local" {
			v, _ = sh.locate(name, sh.localScope())
		}
		if v != nil && (d.on == 0 || v.is(d.on)) && (!d.has('a') || v.array != nil) && (!d.has('A') || v.table != nil) {
			sh.printDeclaration(name, v)
		}
	}
}

func (sh *Shell) declare(args []string) (status int) {
	arrays := sh.arrays
	f, names, ok := sh.flags(args, "+aAfFgiIlnprtuxc")
	d := newDeclaration(args[0], f)
	switch local := sh.localScope(); {
	case !ok:
		return 2
	case local == 0 && args[0] == "local":
		return sh.failf(1, "local: can only be used in a function")
	case f.has('f') || f.has('F'):
		return sh.declareFunctions(d, names)
	case len(names) == 0 && f.minus == 0 && args[0] != "local":
		sh.listPlainly()
	case len(names) == 0:
		sh.listVariables(d)
	case f.has('g'):
		d.scope = 0
	case local > 0:
		d.scope = local
	}
	for i, arg := range names {
		switch v := sh.find(arg); {
		case arg == "-" && args[0] == "local":
			saved := sh.options
			sh.scopes[sh.localScope()].options = &saved
		case !f.has('p'):
			list, compound := arrays[len(args)-len(names)+i]
			status = max(status, statusOf(sh.declareOne(d, arg, list, compound)))
		case v == nil || args[0] == "local" && sh.scopes[sh.localScope()].vars.m[arg] == nil:
			status = sh.failf(1, "%s: %s: not found", args[0], arg)
		default:
			sh.printDeclaration(arg, v)
		}
	}
	return status
}

// mark is export and readonly.
func (sh *Shell) mark(args []string) (status int) {
	arrays := sh.arrays
	f, names, ok := sh.flags(args, "aAfnp")
	d := declaration{flags: f, builtin: args[0], scope: anyScope, on: attrReadonly}
	if args[0] == "export" {
		d.on = attrExport
	}
	if f.has('n') {
		d.on, d.off = 0, d.on&attrExport
	}
	switch {
	case !ok:
		return 2
	case f.has('f'):
		return sh.declareFunctions(d, names)
	case len(names) == 0:
		sh.listVariables(d)
	}
	for i, arg := range names {
		list, compound := arrays[len(args)-len(names)+i]
		one := d
		if !strings.Contains(arg, "=") {
			one.minus = 0
		}
		status = max(status, statusOf(sh.declareOne(one, arg, list, compound)))
	}
	if status != 0 && sh.special && !sh.interactive {
		sh.leave(exiting, 1)
	}
	return status
}

// splitDeclared cuts name[index]+=value.
func splitDeclared(arg string) (reference, value string, assigns, appends bool) {
	end := strings.IndexAny(arg, "[=")
	if end >= 0 && arg[end] == '[' {
		end += max(arith.IndexLength(arg[end:]), 0)
	}
	rest, value, assigns := strings.Cut(arg[max(end, 0):], "=")
	reference = arg[:max(end, 0)+len(rest)]
	if assigns {
		reference, appends = strings.CutSuffix(reference, "+")
	}
	return reference, value, assigns, appends
}

func (sh *Shell) declareOne(d declaration, arg string, list []element, compound bool) bool {
	reference, value, assigns, appends := splitDeclared(arg)
	name, index, ok := splitReference(reference)
	name = detach(name, arg)
	marking := d.builtin == "export" || d.builtin == "readonly"
	fail := func(format string, args ...any) bool {
		sh.errorf(d.builtin+": "+format, args...)
		return false
	}
	if !ok || marking && index != "" {
		return fail("`%s': not a valid identifier", arg)
	}
	v, _ := sh.locate(name, d.scope)
	if v.is(attrNameref) && (d.on|d.off)&attrNameref == 0 && v.text != "" {
		final, _ := sh.follow(name)
		if final == "" {
			return false
		}
		base, inner, _ := splitReference(final)
		if name, d.scope = base, anyScope; inner != "" {
			index = inner
		}
		v, _ = sh.locate(name, anyScope)
	}
	if d.on&attrNameref != 0 {
		if !assigns && v != nil {
			value = v.text
		}
		if _, _, ok := splitReference(value); !ok && (assigns || value != "") && !appends {
			return fail("`%s': invalid variable name for name reference", value)
		} else if index != "" || v.isArray() || compound {
			return fail("%s: reference variable cannot be an array", name)
		} else if value == name && d.scope <= 0 {
			return fail("%s: nameref variable self references not allowed", name)
		}
	}
	if v == nil && d.scope > 0 && !sh.makeLocal(d, name) {
		return fail("%s: readonly variable", name)
	}
	if v == nil && marking && d.on == 0 && !assigns {
		return true
	}
	if marking || d.scope == anyScope && d.on&(attrExport|attrReadonly) != 0 {
		sh.promote(name)
	}
	switch v, _ = sh.locate(name, d.scope); {
	case v.is(attrReadonly) && (assigns || d.off&attrReadonly != 0):
		if fail("%s: readonly variable", name); compound {
			sh.abort()
		}
		return false
	case d.has('A') && v != nil && v.array != nil:
		return fail("%s: cannot convert indexed to associative array", name)
	case d.has('a') && v != nil && v.table != nil:
		return fail("%s: cannot convert associative to indexed array", name)
	case d.plus&(flagBit('a')|flagBit('A')) != 0 && v.isArray():
		return fail("%s: cannot destroy array variables in this way", name)
	}
	v = sh.edit(name, d.scope)
	before := v.size()
	if d.has('A') && v.table == nil {
		v.makeTable()
	} else if (d.has('a') || index != "") && !v.isArray() {
		v.makeArray()
	}
	sh.charge(v.size() - before)
	if v.attrs = (v.attrs | d.on&^attrReadonly) &^ d.off; (d.on|d.off)&attrExport != 0 {
		sh.env = nil
	}
	if assigns {
		quotedList := !compound && v.isArray() && (index == "" || d.has('a') || d.has('A')) && (!marking || d.has('a') || d.has('A'))
		if quotedList && strings.HasPrefix(value, "(") && strings.HasSuffix(value, ")") {
			words, err := script.ParseElements(host{sh}, value)
			if err != nil {
				return fail("%v", err)
			}
			list, compound, index = sh.elements(words, v.table != nil), true, ""
		}
		ok = sh.assignDeclared(d, name, index, value, list, compound, appends)
	}
	if d.on&^d.off&attrReadonly != 0 {
		sh.edit(name, d.scope).attrs |= attrReadonly
	}
	return ok
}

func (sh *Shell) assignDeclared(d declaration, name, index, value string, list []element, compound, appends bool) bool {
	t, ok := plain(name), true
	if index != "" {
		t, ok = sh.resolve(name, sh.indexWord(index))
	}
	if t.scope = d.scope; !ok || sh.flow != running {
		return false
	} else if compound {
		return sh.storeElements(t, list, appends)
	}
	return sh.store(t, value, appends)
}

// makeLocal fails if the variable would hide a global that is readonly.
func (sh *Shell) makeLocal(d declaration, name string) bool {
	outer, in := sh.locate(name, anyScope)
	if outer.is(attrReadonly) && in == 0 {
		return false
	}
	if in >= d.scope-1 && sh.scopes[in].temporary {
		sh.remove(name, in) // the local takes its place
	}
	v := sh.edit(name, d.scope)
	switch {
	case outer == nil || outer.is(attrComputed):
	case sh.scopes[in].temporary && in >= d.scope-1, d.has('I'), sh.options.has(optLocalvarInherit):
		*v = *outer.clone(sh.owner)
		v.attrs &^= attrNameref
		sh.charge(v.size())
	default:
		v.attrs = outer.attrs & attrExport
	}
	sh.changed(name)
	return true
}
