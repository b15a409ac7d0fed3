package interp

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/pattern"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// operate applies an operator of ${name...} that changes the value.
func (sh *Shell) operate(p *script.Param, v *value) {
	if p.Op == "" {
		return
	}
	switch p.Op[0] {
	case ':':
		sh.slice(p, v)
	case '@':
		sh.transform(p.Op[1], v)
	case '#', '%':
		pat, longest := sh.pattern(p.Arg, 0), len(p.Op) == 2
		sh.each(v, func(s string) string {
			if p.Op[0] == '#' {
				return s[max(pat.Prefix(s, longest, sh.halted), 0):]
			} else if at := pat.Suffix(s, longest, sh.halted); at >= 0 {
				return s[:at]
			}
			return s
		})
	case '/':
		sh.replace(p, v)
	default:
		var only *pattern.Pattern
		if p.Arg.Raw != "" {
			only = sh.pattern(p.Arg, 0)
		}
		sh.each(v, func(s string) string { return sh.changeCase(s, p.Op, only) })
	}
}

// each changes a value, or each item of a list.
func (sh *Shell) each(v *value, change func(string) string) {
	if v.every == 0 {
		if v.set && sh.flow == running {
			v.text = change(v.text)
		}
		return
	}
	changed, size := make([]string, len(v.list)), 0
	for i := 0; i < len(changed) && sh.fits(int64(size)) && sh.flow == running; i++ {
		changed[i] = change(v.list[i])
		size += len(changed[i])
	}
	v.list = changed
}

func (sh *Shell) slice(p *script.Param, v *value) {
	if !v.set && v.every == 0 || v.from == nil && v.at.name != "" {
		return
	}
	offset, ok := sh.arithmetic(p.Arg)
	length := int64(1) << 62
	if p.Arg2 != nil && ok {
		length, ok = sh.arithmetic(p.Arg2)
	}
	switch {
	case !ok:
		sh.abort()
	case v.every == 0:
		v.text = sh.substring(v, offset, length)
	case v.from != nil && !v.from.isArray() && v.set:
		v.text, v.every = sh.substring(&value{text: v.list[0]}, offset, length), 0
	default:
		items := &array{values: v.list}
		switch {
		case v.from == nil && (offset == 0 || offset == -int64(len(v.list))-1):
			items.values, offset = append([]string{sh.name}, v.list...), 0
		case v.from != nil && v.from.array != nil:
			items = v.from.array.merged()
		case offset > 0:
			offset--
		}
		if offset < 0 {
			offset += items.end()
		}
		start, _ := items.search(offset)
		if v.list = nil; offset >= 0 && length < 0 && start < len(items.values) {
			sh.abortf("%d: substring expression < 0", length)
		} else if offset >= 0 && length > 0 {
			v.list = items.values[start:][:min(length, int64(len(items.values)-start))]
		}
	}
}

func (sh *Shell) substring(v *value, offset, length int64) string {
	s, count := v.text, int64(len(v.text))
	// Only as much as is asked for need be looked at, which keeps a loop over a string cheap.
	examined := s
	if offset >= 0 && length >= 0 && offset < count && length < count-offset {
		examined = s[:offset+length]
	}
	wide := !isASCII(examined[min(sh.knownASCII(v, len(examined)), len(examined)):]) && !sh.byteLocale()
	if wide {
		count = int64(utf8.RuneCountInString(s))
	}
	if offset < 0 {
		offset += count
	}
	if offset < 0 || offset > count {
		return ""
	}
	end := offset + min(length, count)
	if length < 0 {
		if end = count + length; end < offset {
			sh.abortf("%d: substring expression < 0", length)
			return ""
		}
	}
	if end = min(end, count); !wide {
		return s[offset:end]
	}
	s = s[runeOffset(s, offset):]
	return s[:runeOffset(s, end-offset)]
}

func runeOffset(s string, n int64) int {
	for at := range s {
		if n--; n < 0 {
			return at
		}
	}
	return len(s)
}

func (sh *Shell) replace(p *script.Param, v *value) {
	op, src := p.Op, sh.escaped(p.Arg, patternSpecial)
	if op == "/" && src != "" && (src[0] == '#' || src[0] == '%') {
		op, src = op+src[:1], src[1:]
	}
	pat := sh.compile(src, sh.caseMode())
	// The match goes between these pieces.
	pieces := []string{""}
	if p.Arg2 != nil && sh.options.has(optPatsubReplacement) {
		pieces = splitReplacement(sh.escaped(p.Arg2, `\&`))
	} else if p.Arg2 != nil {
		pieces[0] = sh.text(p.Arg2)
	}
	sh.each(v, func(s string) string {
		var b []byte
		for rest := s; ; {
			start, end := -1, len(rest)
			switch {
			case op == "/#":
				end = pat.Prefix(rest, true, sh.halted)
				start = min(end, 0)
			case op == "/%":
				start = pat.Suffix(rest, true, sh.halted)
			case src != "":
				start, end = pat.Find(rest, sh.halted)
			}
			if start < 0 {
				return string(b) + rest
			}
			if !sh.fits(int64(len(b)) + int64(len(pieces)-1)*int64(end-start)) {
				return ""
			}
			b = append(append(b, rest[:start]...), pieces[0]...)
			for _, piece := range pieces[1:] {
				b = append(append(b, rest[start:end]...), piece...)
			}
			if rest = rest[end:]; op == "//" && start == end {
				_, size := utf8.DecodeRuneInString(rest)
				b, rest = append(b, rest[:size]...), rest[size:]
			}
			if op != "//" || rest == "" {
				return string(append(b, rest...))
			}
		}
	})
}

func splitReplacement(s string) (pieces []string) {
	var piece []byte
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '&':
			pieces, piece = append(pieces, string(piece)), piece[:0]
			continue
		case s[i] == '\\' && i+1 < len(s) && (s[i+1] == '&' || s[i+1] == '\\'):
			i++
		}
		piece = append(piece, s[i])
	}
	return append(pieces, string(piece))
}

// changeCase applies ^, ^^, "," and so on, to the characters that match only if it is set.
func (sh *Shell) changeCase(s, op string, only *pattern.Pattern) string {
	narrow := !isASCII(s) && sh.byteLocale()
	b := make([]byte, 0, len(s))
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r >= utf8.RuneSelf && (narrow || size == 1), only != nil && !only.Match(s[:size], sh.halted):
			b = append(b, s[:size]...)
		case op[0] == ',' || op[0] == '~' && unicode.IsUpper(r):
			b = utf8.AppendRune(b, unicode.ToLower(r))
		default:
			b = utf8.AppendRune(b, unicode.ToUpper(r))
		}
		if s = s[size:]; len(op) == 1 {
			break
		}
	}
	return string(append(b, s...))
}

func (sh *Shell) transform(op byte, v *value) {
	if strings.IndexByte("AQKk", op) >= 0 && (!sh.fitsQuoted(v.text) || !sh.fitsQuoted(v.list...)) {
		return
	}
	switch op {
	case 'U':
		sh.each(v, func(s string) string { return sh.changeCase(s, "^^", nil) })
	case 'u':
		sh.each(v, func(s string) string { return sh.changeCase(s, "^", nil) })
	case 'L':
		sh.each(v, func(s string) string { return sh.changeCase(s, ",,", nil) })
	case 'E':
		sh.each(v, quoting.DecodeC)
	case 'P':
		sh.each(v, sh.prompt)
	case 'a':
		if v.set = true; v.every != 0 && len(v.list) == 0 && v.from != nil && !v.from.set {
			v.list = []string{""}
		}
		sh.each(v, func(string) string { return v.from.letters() })
	case 'A':
		sh.asAssignment(v)
	default:
		if op == 'Q' || v.every == 0 || !v.from.isArray() {
			sh.each(v, quoting.Always)
			return
		}
		var pairs []string
		for i, key := range v.from.keys() {
			if op == 'K' {
				pairs = append(pairs, quoteKey(key), quoting.Double(v.list[i]))
			} else {
				pairs = append(pairs, key, v.list[i])
			}
		}
		if v.list = pairs; op == 'K' && len(pairs) > 0 {
			if v.from.table != nil {
				pairs = append(pairs, "")
			}
			v.list = []string{strings.Join(pairs, " ")}
		}
	}
}

// asAssignment is ${name@A}.
func (sh *Shell) asAssignment(v *value) {
	switch letters := v.from.letters(); {
	case v.from == nil && v.set && v.every != 0:
		sh.each(v, quoting.Always)
		v.list = append([]string{"set", "--"}, v.list...)
	case v.from == nil:
		v.text = ""
	case v.every != 0 && v.from.isArray():
		v.list = strings.SplitN(v.from.declaration(v.at.name), " ", 3)
	case !v.set && letters != "":
		v.text = "declare -" + letters + " " + v.at.name
	default:
		if letters != "" {
			letters = "declare -" + letters + " "
		}
		sh.each(v, func(s string) string { return letters + v.at.name + "=" + quoting.Always(s) })
	}
}
