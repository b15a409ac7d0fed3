package interp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// value is what a parameter holds.
type value struct {
	text string
	// list holds the items where every is '@' or '*'. It must not be changed.
	list  []string
	every byte
	set   bool
	// from and at say where it came from, if from a variable.
	from *variable
	at   target
}

func isPositional(name string) bool { return name != "" && strings.Trim(name, "0123456789") == "" }

// fetch returns the value of a parameter, before any operator.
func (sh *Shell) fetch(name string, index *script.Word) value {
	number := func(n int) value { return value{text: strconv.Itoa(n), set: true} }
	switch c := name[0]; {
	case c == '@' || c == '*':
		return value{list: sh.params, every: c, set: len(sh.params) > 0}
	case c == '#':
		return number(len(sh.params))
	case c == '?':
		return number(sh.status)
	case c == '$':
		return number(sh.pid)
	case c == '!' && sh.lastJob == 0:
		return value{}
	case c == '!':
		return number(sh.lastJob)
	case c == '-':
		return value{text: sh.optionLetters(), set: true}
	case c <= '9':
		if n, err := strconv.Atoi(name); err != nil || n > len(sh.params) {
			return value{}
		} else if n > 0 {
			return value{text: sh.params[n-1], set: true}
		}
		return value{text: sh.name, set: true}
	}
	t, ok := sh.resolve(name, index)
	if !ok {
		return value{}
	}
	v := value{from: sh.holder(t), at: t, every: t.every}
	switch {
	case t.every != 0:
		if v.from != nil && v.from.array != nil && v.from.owner == sh.owner {
			v.from.array.merge() // once, and not at each reading
		}
		v.list = v.from.values()
		v.set = len(v.list) > 0
	case t.outside:
		sh.errorf("%s: bad array subscript", name)
	case !v.from.is(attrNameref):
		v.text, v.set = v.from.element(t)
	}
	return v
}

func (sh *Shell) unbound(name string) {
	sh.errorf("%s: unbound variable", name)
	sh.fatal()
}

func describeParam(p *script.Param) string {
	if p.Index != nil {
		return p.Name + "[" + p.Index.Raw + "]"
	} else if !script.IsName(p.Name) {
		return "$" + p.Name
	}
	return p.Name
}

func (x *expander) param(p *script.Param, quoted bool) {
	sh := x.sh
	if p.Indirect {
		if p = x.indirect(p, quoted); p == nil {
			return
		}
	}
	if p.Length {
		x.result(strconv.Itoa(sh.length(p)), quoted)
		return
	}
	v := sh.fetch(p.Name, p.Index)
	if sh.flow != running {
		return
	}
	switch p.Op {
	case "-", ":-", "=", ":=", "?", ":?", "+", ":+":
		x.alternative(p, v, quoted)
		return
	}
	if !v.set && v.every == 0 && sh.options.has(optNounset) {
		sh.unbound(describeParam(p))
		return
	}
	if p.Op != "" {
		sh.operate(p, &v)
	}
	x.emit(&v, quoted)
}

func (sh *Shell) length(p *script.Param) int {
	if p.Index != nil && (p.Index.Raw == "@" || p.Index.Raw == "*") {
		_, v := sh.follow(p.Name)
		if (v == nil || !v.set) && sh.options.has(optNounset) {
			sh.unbound(p.Name)
		}
		return v.count()
	}
	switch v := sh.fetch(p.Name, p.Index); {
	case v.every != 0:
		return len(v.list)
	case v.at.outside && v.from.isArray():
		sh.abort()
	case !v.set && sh.options.has(optNounset) && (p.Index == nil || v.from == nil):
		sh.unbound(describeParam(p))
	case isASCII(v.text[sh.knownASCII(&v, len(v.text)):]) || sh.byteLocale():
		return len(v.text)
	default:
		return utf8.RuneCountInString(v.text)
	}
	return 0
}

// knownASCII returns how much of a value's start is known to be ASCII. It has the
// variable remember that, looking at no more than the wanted bytes.
func (sh *Shell) knownASCII(v *value, wanted int) int {
	from := v.from
	if from == nil || from.isArray() || from.text != v.text {
		return 0
	}
	for from.owner == sh.owner && from.ascii < min(len(v.text), wanted) && v.text[from.ascii] < utf8.RuneSelf {
		from.ascii++
	}
	return from.ascii
}

// indirect expands the forms of ${!name} that list names, and returns nil. For
// the rest it returns the expansion that is meant.
func (x *expander) indirect(p *script.Param, quoted bool) *script.Param {
	sh := x.sh
	switch {
	case p.Op == "*" || p.Op == "@":
		names := slices.DeleteFunc(sh.variableNames(), func(name string) bool { return !strings.HasPrefix(name, p.Name) || !sh.find(name).set })
		if p.Op == "*" {
			x.result(strings.Join(names, sh.joiner()), quoted)
		} else {
			x.emit(&value{list: names, every: '@'}, quoted)
		}
		return nil
	case p.Op == "" && p.Index != nil && (p.Index.Raw == "@" || p.Index.Raw == "*"):
		_, v := sh.follow(p.Name)
		x.emitKeys(v.keys(), p.Index.Raw[0], quoted)
		return nil
	case p.Index == nil && sh.find(p.Name).is(attrNameref):
		name, _ := sh.follow(p.Name)
		v := value{text: name, set: true}
		if p.Arg == nil || !strings.ContainsAny(p.Op, "-=?+") {
			sh.operate(p, &v)
			x.emit(&v, quoted)
		} else {
			x.alternative(p, v, quoted)
		}
		return nil
	}
	v := sh.fetch(p.Name, p.Index)
	if v.every != 0 {
		v.text = strings.Join(v.list, " ")
	}
	meant := *p
	name, index, ok := splitReference(v.text)
	switch {
	case !v.set && v.from == nil && script.IsName(p.Name):
		sh.abortf("%s: invalid indirect expansion", describeParam(p))
		return nil
	case !v.set:
		// No script has this many arguments, so it stands for whatever is unset.
		meant.Name, meant.Index = "9999999999", nil
	case ok || isPositional(v.text) || len(v.text) == 1 && strings.ContainsAny(v.text, "@*#?-$!"):
		meant.Name, meant.Index = name, sh.indexWord(index)
	default:
		sh.abortf("%s: invalid variable name", v.text)
		return nil
	}
	return &meant
}

func (x *expander) emitKeys(names []string, every byte, quoted bool) {
	if every == '*' && !quoted && x.sh.ifs() == "" {
		x.result(strings.Join(names, " "), false)
	} else {
		x.emit(&value{list: names, every: every}, quoted)
	}
}

// joiner is what stands between the items of "$*".
func (sh *Shell) joiner() string {
	ifs := sh.ifs()
	if _, size := utf8.DecodeRuneInString(ifs); size < 2 || !sh.byteLocale() {
		return ifs[:size]
	}
	return ifs[:1]
}

func (x *expander) emit(v *value, quoted bool) {
	if v.every == 0 {
		x.result(v.text, quoted)
		return
	}
	joiner, apart := x.sh.joiner(), false
	switch {
	case x.purpose != asFields && v.every == '@':
		joiner = " "
	case x.purpose == asFields && quoted && v.every == '@':
		x.vanished, apart = x.vanished || len(v.list) == 0, true
	case x.purpose == asFields && !quoted:
		apart = joiner == ""
	}
	for i, item := range v.list {
		if i > 0 && apart {
			x.endField()
		} else if i > 0 {
			x.result(joiner, quoted)
		}
		if x.result(item, quoted); x.sh.flow != running {
			return
		}
		x.begun = x.begun || apart && quoted
	}
}

// alternative handles the operators that ask whether a parameter is set.
func (x *expander) alternative(p *script.Param, v value, quoted bool) {
	sh := x.sh
	present := v.set
	if present && p.Op[0] == ':' {
		present = v.text != "" || slices.ContainsFunc(v.list, func(s string) bool { return s != "" }) ||
			len(v.list) > 1 && (v.every == '@' || !quoted && x.purpose == asFields || sh.joiner() != "")
	}
	switch op := p.Op[len(p.Op)-1]; {
	case op == '+' && !present:
		x.vanished = x.vanished || v.every == '@' && len(v.list) == 0
	case op != '+' && present:
		x.emit(&v, quoted)
	case op == '+' || op == '-':
		for i := range p.Arg.Parts {
			if part := &p.Arg.Parts[i]; part.Kind == script.Literal {
				x.result(part.Text, quoted)
			} else {
				outer := x.vanished
				x.parts(p.Arg.Parts[i:i+1], quoted)
				x.vanished = outer
			}
		}
	case op == '?':
		reason := "parameter not set"
		if p.Op[0] == ':' {
			reason = "parameter null or not set"
		}
		sh.errorf("%s: %s", strings.TrimPrefix(describeParam(p), "$"), cmp.Or(sh.text(p.Arg), reason))
		sh.fatal()
	case v.at.name == "":
		sh.abortf("$%s: cannot assign in this way", p.Name)
	default:
		if text := sh.text(p.Arg); sh.flow == running && sh.store(v.at, text, false) {
			text, _ = sh.holder(v.at).element(v.at)
			x.result(text, quoted)
		} else {
			sh.abort()
		}
	}
}
