package script

import (
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
)

// context says where a run of parts stands, which decides what quotes and ends it.
type context uint8

const (
	inWord    context = iota
	inCommand         // where name[...] may hold blanks
	inElement         // where [...] may hold blanks
	inPattern         // in [[ ]], where extended patterns are always on
	inRegexp
	inText
	inOperand // ${x:-here}
	inIndex
	// From here on, the rules are those of double quotes.
	inDouble
	inDoubleArg   // "${x:-here}"
	inDoubleTwice // "${x:-"here"}"
	inDocument
	inArithmetic
)

func isMeta(c byte) bool {
	switch c {
	case ' ', '\t', '\n', ';', '&', '|', '(', ')', '<', '>':
		return true
	}
	return false
}

// run gathers parts, and joins neighbouring text.
type run struct {
	parts []Part
	text  []byte
}

func (b *run) add(p Part) { b.parts = append(b.finish(), p) }

func (b *run) finish() []Part {
	if len(b.text) > 0 {
		b.parts, b.text = append(b.parts, Part{Text: string(b.text)}), b.text[:0]
	}
	return b.parts
}

// parts reads up to the end of the context, or to one of the stops, which it
// does not take. The last of the stops must be found.
func (r *Reader) parts(in context, stops string) []Part {
	r.enter()
	b := run{text: make([]byte, 0, 32)}
	start := r.pos
	var parens, brackets, questions int
	var single bool
	nameEnd := -1
	if in == inCommand && nameLength(r.src[start:]) > 0 {
		nameEnd = start + nameLength(r.src[start:])
	}
scan:
	for {
		if r.atEnd() {
			switch {
			case stops != "":
				r.unmatched(stops[len(stops)-1])
			case parens > 0:
				r.unmatched(')')
			case brackets > 0:
				r.unmatched(']')
			}
			break
		}
		c := r.src[r.pos]
		switch {
		case c == ':' && questions > 0:
			questions--
		case stops != "" && brackets == 0 && !single && strings.IndexByte(stops, c) >= 0:
			break scan
		case c == '\\':
			r.backslash(&b, in)
			continue
		case c == '$':
			r.dollar(&b, in)
			continue
		case c == '`':
			b.add(r.backquote(in == inDouble))
			continue
		case c == '"' && in != inDocument && (!single || strings.Contains(r.src[r.pos+1:], `"`)):
			b.add(r.double(in == inDoubleArg))
			continue
		case c == '\'' && in < inDouble:
			b.add(Part{Kind: Quoted, Text: r.quotedText('\'', false)})
			continue
		case c == '\'' && in == inDoubleArg:
			single = !single
		case c == '?' && stops == ":}":
			questions++
		case c == '[' && (in == inIndex || brackets > 0 || in == inElement && r.pos == start || r.pos == nameEnd):
			brackets++
		case c == ']' && brackets > 0:
			brackets--
		case (c == '<' || c == '>') && r.peek(1) == '(' && parens+brackets == 0 && (in < inText || in == inOperand):
			r.pos += 2
			part := Part{Kind: ReadFrom, Body: r.commands(true)}
			if c == '>' {
				part.Kind = WriteTo
			}
			b.add(part)
			continue
		case in >= inText || brackets > 0:
		case c == '(' && (parens > 0 || in == inRegexp || r.opensGroup(b.text, in)):
			parens++
		case c == ')' && parens > 0:
			parens--
		case parens == 0 && isMeta(c) && (c != '|' || in != inRegexp):
			break scan
		}
		b.text = append(b.text, c)
		r.pos++
	}
	r.depth--
	return b.finish()
}

func (r *Reader) opensGroup(before []byte, in context) bool {
	return len(before) > 0 && strings.IndexByte("?*+@!", before[len(before)-1]) >= 0 && (in == inPattern || r.host.Extglob())
}

func (r *Reader) backslash(b *run, in context) {
	r.spend(tokenCost)
	switch c := r.peek(1); {
	case r.pos+1 == len(r.src):
		b.add(Part{Kind: Quoted, Text: `\`})
		r.pos--
	case c == '\n':
	case in < inDouble, in == inDoubleTwice, c == '$', c == '`', c == '\\', c == '"' && in != inDocument, c == '}' && in == inDoubleArg:
		b.add(Part{Kind: Quoted, Text: r.src[r.pos+1 : r.pos+2]})
	default:
		b.text = append(b.text, '\\', c)
	}
	r.pos += 2
}

func (r *Reader) double(twice bool) Part {
	r.spend(tokenCost)
	r.pos++
	in := inDouble
	if twice {
		in = inDoubleTwice
	}
	parts := r.parts(in, `"`)
	r.pos++
	if text, ok := constant(parts); ok {
		return Part{Kind: Quoted, Text: text}
	}
	return Part{Kind: Double, Parts: parts}
}

// quotedText returns what stands between the quote at hand and the next one.
func (r *Reader) quotedText(quote byte, escapes bool) string {
	r.spend(tokenCost)
	start := r.pos + 1
	for r.pos = start; ; r.pos++ {
		if r.atEnd() {
			r.unmatched(quote)
		}
		if c := r.src[r.pos]; c == quote {
			r.pos++
			return strings.Clone(r.src[start : r.pos-1]) // a variable may come to hold it
		} else if c == '\\' && escapes && r.pos+1 < len(r.src) {
			r.pos++
		}
	}
}

func (r *Reader) backquote(inDoubleQuotes bool) Part {
	text := r.quotedText('`', true)
	body := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) {
			if c := text[i+1]; c == '$' || c == '`' || c == '\\' || c == '"' && inDoubleQuotes {
				i++
			}
		}
		body = append(body, text[i])
	}
	return Part{Kind: Backquote, Text: string(body)}
}

func (r *Reader) dollar(b *run, in context) {
	r.spend(tokenCost)
	for r.pos++; r.take("\\\n") && !r.atEnd(); {
		r.spend(1)
	}
	switch c := r.peek(0); {
	case c == '\'' && (in < inDouble || in == inDoubleArg):
		b.add(Part{Kind: Quoted, Text: quoting.DecodeC(r.quotedText('\'', true))})
	case c == '"' && (in < inDouble || in == inDoubleArg || in == inArithmetic):
	case c == '{':
		b.add(r.braced(in >= inDouble))
	case c == '[':
		r.pos++
		b.add(Part{Kind: Arithmetic, Parts: r.parts(inIndex, "]")})
		r.pos++
	case c == '(':
		if text, ok := r.doubleParens(); ok {
			b.add(Part{Kind: Arithmetic, Parts: r.inner(text).parts(inArithmetic, "")})
		} else {
			r.pos++
			b.add(Part{Kind: Substitute, Body: r.commands(true)})
		}
	default:
		n := nameLength(r.src[r.pos:])
		if n == 0 && (isDigit(c) || isSpecial(c)) {
			n = 1
		}
		if n == 0 {
			b.text = append(b.text, '$')
			return
		}
		b.add(Part{Kind: Parameter, Param: &Param{Name: r.src[r.pos : r.pos+n]}})
		r.pos += n
	}
}

func isSpecial(c byte) bool { return strings.IndexByte("@*#?-$!", c) >= 0 }

// doubleParens takes ((text)), unless it turns out to be a subshell in parentheses.
func (r *Reader) doubleParens() (text string, ok bool) {
	start := r.pos
	if !r.take("((") {
		return "", false
	}
	for depth := 0; !r.atEnd(); {
		switch c := r.src[r.pos]; {
		case c == '\'' || c == '"' || c == '`':
			r.quotedText(c, c != '\'')
			continue
		case c == '\\' && r.pos+1 < len(r.src):
			r.pos++
		case c == '(':
			depth++
		case c == ')' && depth > 0:
			depth--
		case c == ')' && r.take("))"):
			return r.src[start+2 : r.pos-2], true
		case c == ')':
			r.spend(r.pos - start)
			r.pos = start
			return "", false
		}
		r.pos++
	}
	r.unmatched(')')
	return "", false
}

// constant returns the text of parts that hold no expansion.
func constant(parts []Part) (string, bool) {
	if slices.ContainsFunc(parts, func(p Part) bool { return p.Kind > Quoted }) {
		return "", false
	}
	if len(parts) == 1 {
		return parts[0].Text, true
	}
	var b strings.Builder
	for _, p := range parts {
		b.WriteString(p.Text)
	}
	return b.String(), true
}

func newWord(raw string, parts []Part) *Word {
	w := &Word{Raw: raw, Parts: parts}
	w.Text, w.Plain = constant(parts)
	for _, p := range parts {
		if (p.Kind == Literal || p.Kind == Tilde) && strings.ContainsAny(p.Text, "*?[({") && raw != "[" {
			w.Plain = false
			w.Braces = w.Braces || strings.Contains(p.Text, "{") && (strings.Contains(raw, ",") || strings.Contains(raw, ".."))
		}
	}
	return w
}

// word reads a word, which may be empty.
func (r *Reader) word(in context) *Word {
	r.spend(tokenCost)
	start := r.pos
	parts := r.parts(in, "")
	assign := splitAssign(r.src[start:r.pos], parts, in == inElement)
	w := newWord(r.src[start:r.pos], tildes(parts, assign != nil && in != inElement))
	w.Assign = assign
	return w
}

// elements reads the parenthesised value of an array.
func (r *Reader) elements() (words []*Word) {
	r.pos++
	for r.blankLines(); !r.take(")"); r.blankLines() {
		if r.atEnd() {
			r.unmatched(')')
		}
		w := r.word(inElement)
		if w.Raw == "" || r.peek(0) == '(' {
			panic(&Error{Line: r.lineAt(r.pos), Text: "syntax error near unexpected token `" + r.src[r.pos:r.pos+1] + "'", In: InArray})
		}
		words = append(words, w)
	}
	return words
}

// compound extends the word "name=" by the elements that follow it.
func (r *Reader) compound(w *Word) {
	w.Assign.Value, w.Assign.Elements = nil, r.elements()
	// To eval and let, it is one word like any other.
	w.Parts = append(w.Parts, Part{Kind: Quoted, Text: "("})
	raws := make([]string, len(w.Assign.Elements))
	for i, element := range w.Assign.Elements {
		raws[i] = element.Raw
		if i > 0 {
			w.Parts = append(w.Parts, Part{Kind: Quoted, Text: " "})
		}
		w.Parts = append(w.Parts, element.Parts...)
	}
	w.Parts = append(w.Parts, Part{Kind: Quoted, Text: ")"})
	w.Raw, w.Plain = w.Raw+"("+strings.Join(raws, " ")+")", false
	if rest := r.argument(inWord, ""); rest.Raw != "" {
		w.Raw, w.Parts = w.Raw+rest.Raw, append(w.Parts, rest.Parts...)
		w.Assign = splitAssign(w.Raw, w.Parts, false)
	}
}

// splitAssign returns the assignment that parts spell, or nil.
func splitAssign(raw string, parts []Part, element bool) *Assign {
	if len(parts) == 0 || parts[0].Kind != Literal || !strings.Contains(raw, "=") {
		return nil
	}
	n := nameLength(parts[0].Text)
	a, text, rest := &Assign{Name: parts[0].Text[:n]}, parts[0].Text[n:], parts[1:]
	if element != (n == 0) || element && text[0] != '[' {
		return nil
	}
	if strings.HasPrefix(text, "[") {
		var index []Part
		if index, text, rest = splitIndex(append([]Part{{Text: text[1:]}}, rest...)); index == nil {
			return nil
		}
		end := max(strings.Index(raw, "]"+text[:min(len(text), 1)]), n+1)
		a.Index = newWord(raw[min(n+1, end):end], index)
	}
	text, a.Append = strings.CutPrefix(text, "+")
	text, ok := strings.CutPrefix(text, "=")
	if !ok {
		return nil
	}
	if text != "" {
		rest = append([]Part{{Text: text}}, rest...)
	}
	a.Value = newWord("", tildes(rest, true))
	if element {
		a.Untilded = newWord("", rest)
	}
	return a
}

// splitIndex cuts parts at the bracket that closes an index.
func splitIndex(parts []Part) (index []Part, after string, rest []Part) {
	depth := 0
	for i, p := range parts {
		for j := 0; p.Kind == Literal && j < len(p.Text); j++ {
			switch c := p.Text[j]; {
			case c == '[':
				depth++
			case c == ']' && depth > 0:
				depth--
			case c == ']':
				return append(parts[:i:i], Part{Text: p.Text[:j]}), p.Text[j+1:], parts[i+1:]
			}
		}
	}
	return nil, "", nil
}

// tildes marks the tilde prefixes: at the start, and in an assignment also
// after a colon or the first equals sign.
func tildes(parts []Part, assignment bool) []Part {
	for _, p := range parts {
		if assignment && p.Kind == Parameter && p.Param.bareDefault && p.Param.Arg != nil {
			p.Param.Arg, p.Param.bareDefault = newWord(p.Param.Arg.Raw, tildes(p.Param.Arg.Parts, true)), false
		}
	}
	if !slices.ContainsFunc(parts, func(p Part) bool { return p.Kind == Literal && strings.Contains(p.Text, "~") }) {
		return parts
	}
	var marked []Part
	for i, p := range parts {
		text, done := p.Text, 0
		equals := strings.IndexByte(text, '=')
		for j := 0; p.Kind == Literal && j < len(text); j++ {
			if text[j] != '~' || i+j > 0 && (!assignment || j == 0 || text[j-1] != ':' && (i > 0 || j-1 != equals)) {
				continue
			}
			n := strings.IndexAny(text[j:], "/:")
			if n < 0 && i < len(parts)-1 {
				break
			} else if n < 0 {
				n = len(text) - j
			}
			if j > done {
				marked = append(marked, Part{Text: text[done:j]})
			}
			marked = append(marked, Part{Kind: Tilde, Text: text[j+1 : j+n]})
			done, j = j+n, j+n-1
		}
		if p.Text = text[done:]; done == 0 || p.Text != "" {
			marked = append(marked, p)
		}
	}
	return marked
}
