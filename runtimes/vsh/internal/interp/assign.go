package interp

import (
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// assign sets a variable by its name, and reports whether it could.
func (sh *Shell) assign(name, value string) bool {
	t, ok := sh.resolve(name, nil)
	return ok && sh.store(t, value, false)
}

// assignText is [Shell.assign] for an argument of a builtin, which may have an index.
func (sh *Shell) assignText(builtin, reference, value string) bool {
	t, ok := sh.resolveText(builtin, reference)
	return ok && sh.store(t, value, false)
}

// store writes to a target, as its attributes ask.
func (sh *Shell) store(t target, value string, appending bool) bool {
	v, in := sh.locate(t.name, t.scope)
	switch {
	case v.is(attrReadonly):
		sh.errorf("%s: readonly variable", t.name)
		return false
	case t.outside || t.every != 0 && (v == nil || v.table == nil):
		sh.errorf("%s: bad array subscript", t.name)
		return false
	case v.is(attrComputed):
		sh.storeComputed(t.name, value)
		return true
	case v.is(attrNameref) && !t.indexed:
		if _, _, ok := splitReference(value); !ok && !appending {
			sh.errorf("`%s': not a valid identifier", value)
			return false
		}
	case v.is(attrInteger):
		n, ok := sh.evaluate(value)
		if old, _ := v.element(t); appending && ok {
			var before int64
			before, ok = sh.evaluate(old)
			n += before
		}
		if !ok {
			sh.leave(abandoning, 1)
			return false
		}
		value, appending, v = strconv.FormatInt(n, 10), false, nil
	case v.is(attrLower):
		value = sh.changeCase(value, ",,", nil)
	case v.is(attrUpper):
		value = sh.changeCase(value, "^^", nil)
	case v.is(attrCapital):
		value = sh.changeCase(sh.changeCase(value, ",,", nil), "^", nil)
	}
	if asksForMissing(t.name, value) {
		sh.abortf("%s is not supported", t.name)
		return false
	}
	if v == nil || v.owner != sh.owner || v.is(attrExport) {
		v = sh.edit(t.name, in)
	}
	before := v.size()
	if appending {
		// Half of the old text stands for the copy that growing it may take.
		if old, _ := v.element(t); !sh.fits(int64(len(value) + len(old)/2)) {
			return false
		}
	}
	if t.indexed && !v.isArray() {
		v.makeArray()
	}
	if v.array != nil && t.index >= v.array.end() {
		var ok bool
		if v.array.values, ok = grow(sh, v.array.values, 1); !ok {
			return false
		}
	}
	v.put(t, value, appending)
	if sh.options.has(optAllexport) && !v.isArray() {
		v.attrs, sh.env = v.attrs|attrExport, nil
	}
	sh.charge(v.size() - before)
	sh.changed(t.name)
	return true
}

func (v *variable) put(t target, value string, appending bool) {
	if appending && v.array != nil {
		old, _ := v.element(t)
		value = v.array.grown.extend(t.index, old, value)
	} else if appending && v.table != nil {
		old, _ := v.element(t)
		value = v.table.grown.extend(t.key, old, value)
	}
	switch v.set = true; {
	case v.array != nil:
		v.array.put(t.index, value)
	case v.table != nil:
		v.table.put(t.key, value)
	case appending:
		if v.grown == nil {
			v.grown = new(strings.Builder)
			v.grown.WriteString(v.text)
		}
		v.grown.WriteString(value)
		v.text = v.grown.String()
	default:
		v.setText(value)
	}
}

func (v *variable) setText(text string) { v.text, v.grown, v.ascii = text, nil, 0 }

func (v *variable) makeArray() {
	v.array = newArray(v.values()...)
	v.setText("")
	v.attrs &^= attrNameref
}

func (v *variable) makeTable() {
	if v.table = newTable(); v.set {
		v.table.put("0", v.text)
	}
	v.setText("")
}

// perform carries out an assignment that stands alone.
func (sh *Shell) perform(w *script.Word) bool {
	a := w.Assign
	if a.Value == nil {
		if sh.options.has(optXtrace) {
			sh.trace(w.Raw)
		}
		t, ok := sh.resolve(a.Name, a.Index)
		v, _ := sh.locate(t.name, anyScope)
		list := sh.elements(a.Elements, v != nil && v.table != nil)
		return ok && sh.flow == running && sh.storeElements(t, list, a.Append)
	}
	value, appending := sh.assigned(a)
	if sh.flow != running {
		return false
	}
	sh.traceAssignment(w, value)
	if a.Index != nil && a.Index.Raw == "" {
		sh.errorf("%s[]: bad array subscript", a.Name)
		return false
	}
	t, ok := sh.resolve(a.Name, a.Index)
	return ok && sh.store(t, value, appending)
}

// assigned expands the value of an assignment. It takes s="$s..." for s+="..."
// where the two are alike, which spares a loop a copy of s in each round.
func (sh *Shell) assigned(a *script.Assign) (value string, appending bool) {
	const long = 512
	head, tail, quoted := a.Value.Parts, []script.Part(nil), false
	if len(head) > 0 && head[0].Kind == script.Double {
		head, tail, quoted = head[0].Parts, head[1:], true
	}
	if a.Append || a.Index != nil || len(head) == 0 || head[0].Kind != script.Parameter || head[0].Param.Name != a.Name {
		return sh.text(a.Value), a.Append
	}
	old, ok := sh.lone(head[:1])
	if !ok || len(old) < long || sh.options.has(optXtrace) {
		return sh.text(a.Value), false
	}
	x := sh.expander(asText)
	defer x.release()
	x.parts(head[1:], quoted)
	x.parts(tail, false)
	// The rest of the word may have changed the variable.
	if v, _ := sh.locate(a.Name, anyScope); v != nil && v.attrs&^attrExport == 0 && v.text == old {
		return string(x.buf), true
	}
	return old + string(x.buf), false
}

// bind carries out an assignment that stands before a command, in the top scope.
func (sh *Shell) bind(w *script.Word) {
	a := w.Assign
	if a.Index != nil {
		sh.errorf("`%s[%s]': not a valid identifier", a.Name, a.Index.Raw)
		return
	}
	var value string
	if a.Value == nil {
		_, value, _ = strings.Cut(sh.text(w), "=")
	} else {
		value = sh.text(a.Value)
	}
	name, old := sh.follow(a.Name)
	switch {
	case sh.flow != running || !script.IsName(name):
		return
	case old.is(attrReadonly):
		if sh.errorf("%s: readonly variable", name); sh.options.has(optPosix) {
			sh.leave(aborting, 1)
		}
		return
	case a.Append:
		before, _ := old.scalar()
		value = before + value
	}
	sh.traceAssignment(w, value)
	t := plain(name)
	t.scope = len(sh.scopes) - 1
	sh.edit(name, t.scope).attrs |= attrExport
	sh.store(t, value, false)
}

// promote moves a variable out of the assignments before a command, so that it lasts.
func (sh *Shell) promote(name string) {
	v, in := sh.locate(name, anyScope)
	if v == nil || !sh.scopes[in].temporary {
		return
	}
	sh.remove(name, in)
	if text, ok := v.scalar(); ok && sh.assign(name, text) {
		sh.edit(name, anyScope).attrs |= v.attrs
	}
}
