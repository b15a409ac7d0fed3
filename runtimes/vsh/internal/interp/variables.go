package interp

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

type attributes uint16

// The first eight are in the order of attributeLetters.
const (
	attrInteger attributes = 1 << iota
	attrNameref
	attrReadonly
	attrTrace
	attrExport
	attrCapital
	attrLower
	attrUpper
	// attrComputed marks a variable such as RANDOM, whose value is made when it is read.
	attrComputed

	attributeLetters = "inrtxclu"
)

// variable is a string, or else has one of the two kinds of array.
type variable struct {
	text  string
	array *array
	table *table
	attrs attributes
	// set is false for one that is only declared.
	set   bool
	owner owner
	// grown holds text with room to spare, so that += in a loop is linear.
	grown *strings.Builder
	// ascii is how much of text is known to be ASCII, so that a loop over its characters is linear too.
	ascii int
}

func (v *variable) is(a attributes) bool { return v != nil && v.attrs&a != 0 }

func (v *variable) isArray() bool { return v != nil && (v.array != nil || v.table != nil) }

func (v *variable) size() int64 {
	switch {
	case v.array != nil:
		return v.array.bytes
	case v.table != nil:
		return v.table.bytes
	}
	return int64(len(v.text))
}

// scalar is the value of $name.
func (v *variable) scalar() (string, bool) { return v.element(target{key: "0"}) }

func (v *variable) element(t target) (string, bool) {
	switch {
	case v == nil:
		return "", false
	case v.array != nil:
		return v.array.get(t.index)
	case v.table != nil:
		e, ok := v.table.entries[t.key]
		return e.value, ok
	case t.index != 0:
		return "", false
	}
	return v.text, v.set
}

// values must be neither changed nor kept.
func (v *variable) values() []string {
	switch {
	case v == nil || !v.set:
		return nil
	case v.array != nil:
		return v.array.merged().values
	case v.table != nil:
		values := v.table.keys()
		for i, key := range values {
			values[i] = v.table.entries[key].value
		}
		return values
	}
	return []string{v.text}
}

func (v *variable) keys() []string {
	if v != nil && v.table != nil {
		return v.table.keys()
	}
	keys, indexed := make([]string, v.count()), &array{}
	if len(keys) > 0 && v.array != nil {
		indexed = v.array.merged()
	}
	for i := range keys {
		keys[i] = strconv.FormatInt(indexed.index(i), 10)
	}
	return keys
}

func (v *variable) count() int {
	if v != nil && v.table != nil {
		return len(v.table.entries)
	} else if v != nil && v.array != nil && v.set {
		return v.array.count()
	}
	return len(v.values())
}

// scope is the globals, a function's locals, or the assignments before one command.
type scope struct {
	vars      shared[string, *variable]
	temporary bool
	// options is what "local -" has saved.
	options *optionSet
}

// anyScope asks for the innermost variable of a name.
const anyScope = -1

// locate returns a variable as it is stored, and its scope.
func (sh *Shell) locate(name string, in int) (*variable, int) {
	if in != anyScope {
		return sh.scopes[in].vars.m[name], in
	}
	for i := len(sh.scopes) - 1; i >= 0; i-- {
		if vars := sh.scopes[i].vars.m; len(vars) > 0 {
			if v := vars[name]; v != nil {
				return v, i
			}
		}
	}
	return nil, 0
}

// find returns a variable for reading, or nil. It follows no nameref.
func (sh *Shell) find(name string) *variable {
	v, _ := sh.locate(name, anyScope)
	if v.is(attrComputed) {
		return sh.compute(name, v)
	}
	return v
}

// follow returns the variable that name stands for. The name that comes back
// may have an index, and is empty if namerefs go round in a circle.
func (sh *Shell) follow(name string) (string, *variable) {
	const maxNamerefs = 8
	final := name
	for range maxNamerefs + 1 {
		v := sh.find(final)
		if !v.is(attrNameref) || v.text == "" {
			return final, v
		}
		if _, in := sh.locate(final, anyScope); v.text == final && in > 0 {
			// "local -n a=a" reaches the global.
			if v, _ = sh.locate(final, 0); !v.is(attrNameref) {
				return final, v
			}
		}
		final = v.text
	}
	sh.errorf("warning: %s: circular name reference", name)
	return "", nil
}

// lookup returns the value of $name.
func (sh *Shell) lookup(name string) (string, bool) {
	v := sh.find(name)
	if !v.is(attrNameref) {
		return v.scalar()
	}
	t, ok := sh.resolve(name, nil)
	if !ok {
		return "", false
	}
	return sh.holder(t).element(t)
}

func (sh *Shell) get(name string) string {
	text, _ := sh.lookup(name)
	return text
}

// edit returns a variable that may be changed, and makes it if need be. The
// caller charges any change in its size.
func (sh *Shell) edit(name string, in int) *variable {
	v, in := sh.locate(name, in)
	switch {
	case v == nil:
		v = &variable{owner: sh.owner}
		sh.charge(int64(len(name)) + entryCost)
	case v.owner == sh.owner:
		if v.is(attrExport) {
			sh.env = nil
		}
		return v
	default:
		if v.owner.shell != sh.owner.shell {
			sh.charge(v.size() + int64(len(name)) + entryCost)
		}
		v = v.clone(sh.owner)
	}
	if v.is(attrExport) || in > 0 {
		sh.env = nil
	}
	sh.scopes[in].vars.edit(sh)[name] = v
	return v
}

func (v *variable) clone(by owner) *variable {
	c := &variable{text: v.text, attrs: v.attrs, set: v.set, owner: by}
	if v.array != nil {
		c.array = v.array.clone()
	} else if v.table != nil {
		c.table = v.table.clone()
	}
	return c
}

func (sh *Shell) forget(name string, v *variable) {
	if v.owner.shell == sh.owner.shell {
		sh.charge(-v.size() - int64(len(name)) - entryCost)
	}
	if v.is(attrExport) {
		sh.env = nil
	}
}

func (sh *Shell) remove(name string, in int) {
	if v, in := sh.locate(name, in); v != nil {
		sh.forget(name, v)
		delete(sh.scopes[in].vars.edit(sh), name)
		sh.env = nil
		sh.changed(name)
	}
}

func (sh *Shell) pushScope(temporary bool) {
	sh.scopes = append(sh.scopes, scope{temporary: temporary})
}

func (sh *Shell) popScope() {
	last := len(sh.scopes) - 1
	top := sh.scopes[last]
	sh.scopes[last] = scope{}
	sh.scopes = sh.scopes[:last]
	for name, v := range top.vars.m {
		if sh.forget(name, v); name == "PATH" {
			sh.hashed.m = nil
		}
	}
	if top.options != nil {
		for _, o := range sortedOptions(true) {
			sh.options.set(o.option, top.options.has(o.option))
		}
	}
}

// localScope returns the scope of the running function, or 0.
func (sh *Shell) localScope() int {
	i := len(sh.scopes) - 1
	for sh.scopes[i].temporary {
		i--
	}
	return i
}

func (sh *Shell) variableNames() []string {
	var names []string
	for _, s := range sh.scopes {
		names = slices.AppendSeq(names, maps.Keys(s.vars.m))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// environ returns the exported variables and functions. It must not be changed.
func (sh *Shell) environ() []string {
	if sh.env != nil {
		return sh.env
	}
	env := make([]string, 0, 16)
	for i, s := range sh.scopes {
		for name, v := range s.vars.m {
			hides := func(inner scope) bool { return inner.vars.m[name].is(attrExport) && inner.vars.m[name].set }
			if !v.is(attrExport) || slices.ContainsFunc(sh.scopes[i+1:], hides) {
				continue
			}
			if v.is(attrComputed) {
				v = sh.compute(name, v)
			}
			if v.set && !v.isArray() && sh.fits(int64(len(v.text))) {
				env = append(env, name+"="+v.text)
			}
		}
	}
	for name, f := range sh.functions.m {
		if f.exported {
			env = append(env, functionPrefix+name+functionSuffix+"=() "+strings.TrimPrefix(f.String(), name+" () \n"))
		}
	}
	slices.Sort(env)
	sh.env = env
	return env
}
