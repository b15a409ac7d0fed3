package interp

func (sh *Shell) unset(args []string) (status int) {
	f, names, ok := sh.flags(args, "fvn")
	if !ok {
		return 2
	} else if f.has('f') && f.has('v') {
		return sh.failf(1, "unset: cannot simultaneously unset a function and a variable")
	}
	for _, arg := range names {
		name, index, valid := splitReference(arg)
		switch v, _ := sh.locate(name, anyScope); {
		case !valid && f.has('v'):
			status = sh.failf(1, "unset: `%s': not a valid identifier", arg)
		case f.has('f') || (!valid || v == nil) && !f.has('v') && !f.has('n'):
			status = max(status, sh.unsetFunction(arg))
		case f.has('n') && !v.is(attrNameref):
		case f.has('n') || v.is(attrNameref) && v.text == "":
			status = max(status, sh.unsetVariable(plain(name)))
		case v != nil:
			t, ok := sh.resolve(name, sh.indexWord(index))
			if !ok {
				t = plain(name)
			}
			if sh.flow != running {
				return 1
			}
			status = max(status, sh.unsetVariable(t))
		}
	}
	if status != 0 && sh.special && !sh.interactive {
		sh.leave(exiting, status)
	}
	return status
}

func (sh *Shell) unsetVariable(t target) int {
	v, in := sh.locate(t.name, anyScope)
	switch {
	case v == nil:
	case v.is(attrReadonly):
		return sh.failf(1, "unset: %s: cannot unset: readonly variable", t.name)
	case t.indexed && !v.isArray() && (t.index != 0 || t.every != 0):
		return sh.failf(1, "unset: %s: not an array variable", t.name)
	case t.outside:
		return sh.failf(1, "unset: %s: bad array subscript", t.name)
	case t.indexed && v.isArray():
		v = sh.edit(t.name, in)
		before := v.size()
		switch {
		case v.table != nil:
			v.table.remove(t.key)
		case t.every != 0:
			v.array = newArray()
		default:
			v.array.remove(t.index)
		}
		sh.charge(v.size() - before)
	default:
		// A function's own local stays local, though unset.
		if sh.remove(t.name, in); in > 0 && in == sh.localScope() {
			sh.edit(t.name, in)
		}
	}
	return 0
}
