package interp

import "github.com/sandhost/sandhost/runtimes/vsh/internal/script"

// element is one expanded item of name=(...).
type element struct {
	key, value       string
	keyed, appending bool
}

const elementCost = 40

// elements expands the items of name=(...). In an associative array none is split.
func (sh *Shell) elements(words []*script.Word, associative bool) []element {
	list := make([]element, 0, len(words))
	var fields []string
	var held int64
	for _, w := range words {
		switch a := w.Assign; {
		case a != nil && (associative || !w.Braces):
			value := a.Value
			if associative {
				value = a.Untilded
			}
			fields = append(fields[:0], sh.text(a.Index), sh.text(value))
			list = append(list, element{key: fields[0], value: fields[1], keyed: true, appending: a.Append})
		case associative:
			fields = append(fields[:0], sh.text(w))
			list = append(list, element{value: fields[0]})
		default:
			fields = sh.appendFields(fields[:0], w)
			if !sh.fits(sizeOf(fields) + int64(len(fields))*elementCost) {
				break
			}
			var ok bool
			if list, ok = grow(sh, list, len(fields)); !ok {
				break
			}
			for _, field := range fields {
				list = append(list, element{value: field})
			}
		}
		size := sizeOf(fields) + int64(len(fields))*elementCost
		if held += size; sh.flow != running {
			held -= size
			break
		}
		sh.charge(size)
	}
	sh.charge(-held)
	return list
}

// storeElements gives a whole array its items.
func (sh *Shell) storeElements(t target, list []element, appending bool) bool {
	switch v, _ := sh.locate(t.name, t.scope); {
	case v.is(attrReadonly):
		sh.errorf("%s: readonly variable", t.name)
		return false
	case t.indexed:
		sh.errorf("%s: cannot assign list to array member", t.name)
		return false
	case v.is(attrComputed):
		return true
	}
	v := sh.edit(t.name, t.scope)
	before, previous := v.size(), v.table
	switch {
	case v.table != nil && !appending:
		v.table = newTable()
	case v.table == nil && !appending:
		v.array, v.attrs = newArray(), v.attrs&^attrNameref
		v.setText("")
		v.array.values = make([]string, 0, len(list))
	case !v.isArray():
		v.makeArray()
	}
	v.set, t.indexed = true, true
	if sh.charge(v.size() - before); v.table != nil {
		return sh.storePairs(t, list, previous, appending)
	}
	next := v.array.end()
	for _, e := range list {
		if t.index, t.outside = next, next < 0; e.keyed {
			n, ok := sh.evaluate(e.key)
			if !ok {
				sh.leave(abandoning, 1)
				return false
			}
			t.place(sh.holder(t), n)
		}
		if sh.store(t, e.value, e.appending) {
			next = t.index + 1
		} else if sh.flow != running {
			return false
		}
	}
	return true
}

func (sh *Shell) storePairs(t target, list []element, previous *table, appending bool) bool {
	for i := 0; i < len(list) && sh.flow == running; i++ {
		e := list[i]
		switch {
		case !list[0].keyed:
			e = element{key: e.value}
			if i++; i < len(list) {
				e.value = list[i].value
			}
		case !e.keyed:
			sh.errorf("%s: %s: must use subscript when assigning associative array", t.name, e.value)
			continue
		case e.appending && !appending:
			e.value, e.appending = previous.entries[e.key].value+e.value, false
		}
		t.key, t.outside = e.key, e.key == ""
		sh.store(t, e.value, e.appending)
	}
	return sh.flow == running
}

// assignArray replaces an indexed array, for a builtin.
func (sh *Shell) assignArray(name string, values []string) bool {
	t, ok := sh.resolve(name, nil)
	if v := sh.holder(t); v != nil && v.table != nil {
		sh.errorf("%s: not an indexed array", name)
		return false
	}
	list := make([]element, len(values))
	for i, value := range values {
		list[i].value = value
	}
	return ok && sh.storeElements(t, list, false)
}
