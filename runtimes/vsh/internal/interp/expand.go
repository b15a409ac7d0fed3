package interp

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
	"github.com/sandhost/sandhost/workspace"
)

// purpose is what a word is expanded into.
type purpose uint8

const (
	asFields purpose = iota
	asText
	asExpression
)

// span is a stretch of an expander's buffer.
type span struct{ start, end int }

// expander builds the result of one word.
type expander struct {
	sh      *Shell
	next    *expander
	purpose purpose
	fields  []string
	// buf is the field under way, and quoted says which of it was quoted.
	buf    []byte
	quoted []span
	// begun says that there is a field, even if it is empty.
	begun bool
	// afterBlank says that IFS white space ended the last field.
	afterBlank bool
	// vanished says that "$@" had nothing to give within the present quotes.
	vanished bool
	// brackets counts those that are open in an expression.
	brackets      int
	size, charged int64
}

func (sh *Shell) expander(p purpose) *expander {
	x := sh.spare
	if x == nil {
		return &expander{sh: sh, purpose: p}
	}
	sh.spare = x.next
	*x = expander{sh: sh, purpose: p, buf: x.buf[:0], quoted: x.quoted[:0]}
	return x
}

func (x *expander) release() {
	const worthKeeping = 4 << 10
	if x.charged > 0 {
		x.sh.charge(-x.charged)
	}
	if x.fields = nil; cap(x.buf) <= worthKeeping {
		x.next, x.sh.spare = x.sh.spare, x
	}
}

// grow counts n more bytes, and reports whether they may be added.
func (x *expander) grow(n int) bool {
	if x.size += int64(n); x.size-x.charged > chargeStep {
		x.sh.charge(x.size - x.charged)
		x.charged = x.size
		x.sh.halted()
	}
	return x.sh.flow != stopped
}

// text expands a word into one string, as the value of an assignment is.
func (sh *Shell) text(w *script.Word) string {
	if w.Plain {
		return w.Text
	}
	if text, ok := sh.lone(w.Parts); ok {
		return text
	}
	x := sh.expander(asText)
	defer x.release()
	x.parts(w.Parts, false)
	return x.take()
}

// take returns the buffer's text. A long buffer goes with it.
func (x *expander) take() string {
	text := ownText(x.buf)
	if len(text) > chargeStep {
		x.buf = nil
	}
	return text
}

// field adds a finished field, which has been counted.
func (x *expander) field(text string) {
	if fields, ok := grow(x.sh, x.fields, 1); ok {
		x.fields = append(fields, text) //nolint:gocritic // fields is x.fields with room for one more
	}
}

// lone is the fast path for a word that is just one variable, perhaps quoted.
func (sh *Shell) lone(parts []script.Part) (string, bool) {
	if len(parts) == 1 && parts[0].Kind == script.Double {
		parts = parts[0].Parts
	}
	if len(parts) != 1 || parts[0].Kind != script.Parameter {
		return "", false
	}
	if p := parts[0].Param; p.Op == "" && p.Index == nil && !p.Length && !p.Indirect {
		if v, _ := sh.locate(p.Name, anyScope); v != nil && !v.is(attrNameref|attrComputed) {
			return v.scalar()
		}
	}
	return "", false
}

// escaped is [Shell.text] with a backslash before each special byte that was quoted.
func (sh *Shell) escaped(w *script.Word, special string) string {
	if len(w.Parts) == 1 && w.Parts[0].Kind == script.Literal {
		return w.Text
	}
	x := sh.expander(asText)
	defer x.release()
	x.parts(w.Parts, false)
	return x.escaped(special)
}

func (x *expander) escaped(special string) string {
	var b []byte
	done := 0
	for _, q := range x.quoted {
		b = append(append(b, x.buf[done:q.start]...), quoting.Escape(string(x.buf[q.start:q.end]), special)...)
		done = q.end
	}
	return string(append(b, x.buf[done:]...))
}

// fields expands words as the arguments of a command are.
func (sh *Shell) fields(words []*script.Word) []string {
	x := sh.expander(asFields)
	defer x.release()
	x.fields = make([]string, 0, len(words))
	for _, w := range words {
		x.word(w)
	}
	return x.fields
}

func (sh *Shell) appendFields(fields []string, w *script.Word) []string {
	x := sh.expander(asFields)
	defer x.release()
	x.fields = fields
	x.word(w)
	return x.fields
}

func (x *expander) word(w *script.Word) {
	switch {
	case w.Plain:
		x.fields = append(x.fields, w.Text)
		return
	case w.Braces && x.sh.options.has(optBraceexpand):
		x.braces(w)
		return
	case w.Parts[0].Kind == script.Double:
		if text, ok := x.sh.lone(w.Parts); ok && x.grow(len(text)) {
			x.fields = append(x.fields, text)
			return
		}
	}
	x.parts(w.Parts, false)
	x.endField()
}

func (x *expander) braces(w *script.Word) {
	sh := x.sh
	braces, err := script.SplitBraces(host{sh}, w.Raw)
	if err != nil {
		sh.abortf("%v", err)
		return
	}
	if !sh.fits(int64(min(braces.Count()*stringCost, 1<<60))) {
		return
	}
	for raw := range braces.Each {
		if !strings.ContainsAny(raw, "$`\\'\"~*?[(") {
			if x.grow(len(raw)+stringCost) && raw != "" {
				x.field(raw)
			}
		} else if w, err := script.ParseText(host{sh}, raw); err != nil {
			sh.abortf("%v", err)
		} else {
			x.parts(w.Parts, false)
			x.endField()
		}
		if sh.halted() {
			return
		}
	}
}

func (x *expander) endField() {
	if x.begun && x.grow(stringCost) && !x.glob() {
		x.field(x.take())
	}
	x.buf, x.quoted, x.begun, x.afterBlank = x.buf[:0], x.quoted[:0], false, false
}

// add appends text that is not split.
func (x *expander) add(s string, quoted bool) {
	if s == "" || !x.grow(len(s)) {
		return
	}
	var ok bool
	if x.buf, ok = grow(x.sh, x.buf, len(s)); !ok {
		return
	}
	if n := len(x.quoted); quoted && n > 0 && x.quoted[n-1].end == len(x.buf) {
		x.quoted[n-1].end += len(s)
	} else if quoted {
		x.quoted = append(x.quoted, span{len(x.buf), len(x.buf) + len(s)})
	}
	x.buf, x.begun = append(x.buf, s...), true
}

// result appends what an expansion gave, which is split unless it is quoted.
func (x *expander) result(s string, quoted bool) {
	switch {
	case x.brackets > 0:
		// The index will be expanded again, which must not reach into this.
		x.add(quoting.Escape(s, "[]$`\\'\"~"), quoted)
	case quoted || x.purpose != asFields:
		x.add(s, quoted)
	case s != "":
		x.split(s, x.sh.ifs())
	}
}

// separator returns the offset and length of the first IFS character in s, or len(s) and 0.
func separator(s, ifs string) (at, size int) {
	if isASCII(ifs) {
		if at = strings.IndexAny(s, ifs); at < 0 {
			return len(s), 0
		}
		return at, 1
	}
	for ; at < len(s); at += size {
		if _, size = utf8.DecodeRuneInString(s[at:]); strings.Contains(ifs, s[at:at+size]) {
			return at, size
		}
	}
	return at, 0
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

func (x *expander) split(s, ifs string) {
	for s != "" && !x.sh.halted() {
		at, size := separator(s, ifs)
		if x.add(s[:at], false); size == 0 {
			return
		}
		if !isSpace(s[at]) {
			x.begun = x.begun || !x.afterBlank
			x.endField()
		} else if x.begun {
			x.endField()
			x.afterBlank = true
		}
		s = s[at+size:]
	}
}

func (x *expander) parts(parts []script.Part, quoted bool) {
	for i := 0; i < len(parts) && x.sh.flow == running; i++ {
		x.part(&parts[i], quoted)
	}
}

func (x *expander) part(p *script.Part, quoted bool) {
	sh := x.sh
	switch p.Kind {
	case script.Literal:
		if x.add(p.Text, quoted); x.purpose == asExpression {
			x.brackets = max(x.brackets+strings.Count(p.Text, "[")-strings.Count(p.Text, "]"), 0)
		}
		return
	case script.Quoted:
		x.result(p.Text, true)
		x.begun = true
		return
	case script.Tilde:
		dir, ok := sh.tilde(p.Text)
		x.add(dir, ok)
		x.begun = true
		return
	}
	if !sh.descend() {
		sh.ascend()
		return
	}
	switch p.Kind {
	case script.Double:
		outer := x.vanished
		x.vanished = false
		x.parts(p.Parts, true)
		x.begun, x.vanished = x.begun || !x.vanished, outer
	case script.Parameter:
		if name := p.Param.Name; strings.HasPrefix(name, "BASH_") && hasWord(missingVariables, name) && sh.find(name) == nil {
			sh.abortf("%s is not supported", name)
		} else {
			x.param(p.Param, quoted)
		}
	case script.Substitute, script.Backquote:
		x.result(sh.substitute(p), quoted)
	case script.Arithmetic:
		if text := sh.expressionOf(p.Parts); sh.flow == running {
			if n, ok := sh.evaluate(text); ok {
				x.result(strconv.FormatInt(n, 10), quoted)
			} else {
				sh.abort()
			}
		}
	case script.ReadFrom, script.WriteTo:
		x.add(sh.substituteProcess(p), true)
	default:
		sh.abortf("%s", p.Text)
	}
	sh.ascend()
}

// tilde returns what ~name stands for, or else just that.
func (sh *Shell) tilde(name string) (dir string, ok bool) {
	switch name {
	case "":
		if dir, ok = sh.lookup("HOME"); !ok {
			return workspace.Home, true
		}
	case "+":
		dir, ok = sh.lookup("PWD")
	case "-":
		dir, ok = sh.lookup("OLDPWD")
	case "user":
		return workspace.Home, true
	default:
		if dirs := sh.directories(); stackIndex(name, len(dirs)) >= 0 {
			return dirs[stackIndex(name, len(dirs))], true
		}
	}
	if !ok {
		return "~" + name, false
	}
	return dir, true
}

// glob adds the files that the field matches, and reports whether they replace it.
func (x *expander) glob() bool {
	sh := x.sh
	if sh.options.has(optNoglob) || !x.wild() {
		return false
	}
	matches, wild := sh.glob(x.escaped(patternSpecial))
	switch {
	case len(matches) > 0:
		x.grow(int(sizeOf(matches)))
		x.fields = append(x.fields, matches...)
		return true
	case wild && sh.options.has(optFailglob):
		sh.abortf("no match: %s", x.buf)
	}
	return wild && sh.options.has(optNullglob)
}

func (x *expander) wild() bool {
	const wildcards = "*?[("
	done := 0
	for _, q := range x.quoted {
		if bytes.ContainsAny(x.buf[done:q.start], wildcards) {
			return true
		}
		done = q.end
	}
	return bytes.ContainsAny(x.buf[done:], wildcards)
}
