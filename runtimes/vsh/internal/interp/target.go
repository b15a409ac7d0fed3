package interp

import (
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/arith"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// target is a variable or one element of it, with namerefs followed and the index evaluated.
type target struct {
	name string
	// key is for an associative array, and index for any other.
	key     string
	index   int64
	indexed bool
	// every is '@' or '*' for name[@] or name[*].
	every byte
	// outside marks a negative index that lies before the array's start.
	outside bool
	scope   int
}

func plain(name string) target { return target{name: name, key: "0", scope: anyScope} }

// splitReference cuts name[index], and reports whether text is that or a name.
func splitReference(text string) (name, index string, ok bool) {
	i := strings.IndexByte(text, '[')
	if i < 0 {
		return text, "", script.IsName(text)
	}
	ok = script.IsName(text[:i]) && len(text) > i+2 && arith.IndexLength(text[i:]) == len(text)-i
	return text[:i], strings.TrimSuffix(text[i+1:], "]"), ok
}

// indexWord parses an index that was text until now. It is nil for none.
func (sh *Shell) indexWord(index string) *script.Word {
	if index == "" {
		return nil
	}
	if strings.ContainsAny(index, "$`\\'\"") {
		if w, err := script.ParseText(host{sh}, index); err == nil {
			return w
		}
	}
	return &script.Word{Raw: index, Plain: true, Text: index}
}

// resolve finds what name[index] stands for. The index may be nil.
func (sh *Shell) resolve(name string, index *script.Word) (target, bool) {
	v, _ := sh.locate(name, anyScope)
	named := v.is(attrNameref)
	if named {
		if name, v = sh.follow(name); name == "" {
			return target{}, false
		}
		if base, inner, _ := splitReference(name); inner != "" {
			defer sh.ascend()
			if !sh.descend() || index != nil || sh.find(base).is(attrNameref) {
				return target{}, false
			}
			return sh.resolve(base, sh.indexWord(inner))
		}
	}
	t := plain(name)
	if named && v == sh.scopes[0].vars.m[name] {
		t.scope = 0
	}
	if index == nil {
		return t, true
	}
	switch t.indexed = true; {
	case index.Raw == "@" || index.Raw == "*":
		t.every, t.key = index.Raw[0], index.Raw
	case v != nil && v.table != nil:
		t.key = sh.text(index)
		t.outside = t.key == ""
	default:
		n, ok := sh.arithmetic(index)
		if !ok {
			sh.leave(abandoning, 1)
		}
		t.place(sh.holder(t), n)
	}
	return t, sh.flow < aborting
}

// holder returns the variable of a target, for reading.
func (sh *Shell) holder(t target) *variable {
	v, _ := sh.locate(t.name, t.scope)
	if v.is(attrComputed) {
		return sh.compute(t.name, v)
	}
	return v
}

// place sets an index, which counts from the end if it is negative.
func (t *target) place(v *variable, n int64) {
	if n < 0 && v != nil && v.array != nil {
		n += v.array.end()
	}
	t.index, t.outside = n, n < 0
}

// resolveText is [Shell.resolve] for an argument of a builtin.
func (sh *Shell) resolveText(builtin, text string) (target, bool) {
	name, index, ok := splitReference(text)
	if !ok {
		sh.errorf("%s: `%s': not a valid identifier", builtin, text)
		return target{}, false
	}
	return sh.resolve(name, sh.indexWord(index))
}
