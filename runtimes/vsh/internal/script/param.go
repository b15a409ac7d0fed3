package script

import "strings"

// braced reads ${...} from its brace. What is malformed is an error only when it is expanded.
func (r *Reader) braced(quoted bool) Part {
	start := r.pos - 1
	r.pos++
	p := new(Param)
	ok := r.paramName(p) && r.paramOp(p, quoted) && r.peek(0) == '}'
	if !ok {
		r.parts(inText, "}")
	}
	if r.pos++; !ok || p.Length && p.Op != "" {
		return Part{Kind: Bad, Text: r.src[start:r.pos] + ": bad substitution"}
	}
	return Part{Kind: Parameter, Param: p}
}

func (r *Reader) paramName(p *Param) bool {
	// Both # and ! are parameters too, as in ${#} and ${!:-none}.
	if c, next := r.peek(0), r.peek(1); c == '#' || c == '!' {
		named := nameLength(r.src[r.pos+1:]) > 0 || isDigit(next)
		if named || isSpecial(next) && (r.peek(2) == '}' || c == '!' && next != '-') {
			p.Length, p.Indirect = c == '#', c == '!'
			r.pos++
		}
	}
	n := nameLength(r.src[r.pos:])
	named := n > 0
	for !named && isDigit(r.peek(n)) {
		n++
	}
	if c := r.peek(0); n == 0 && isSpecial(c) && (c != '$' || r.peek(1) != '{' && r.peek(1) != '(') {
		n = 1
	}
	p.Name = r.src[r.pos : r.pos+n]
	if r.pos += n; named && r.take("[") {
		if p.Index = r.argument(inIndex, "]}"); !r.take("]") || p.Index.Raw == "" {
			return false
		}
	}
	return n > 0
}

func (r *Reader) argument(in context, stops string) *Word {
	start := r.pos
	parts := r.parts(in, stops)
	if in == inText || in == inOperand {
		parts = tildes(parts, false)
	}
	return newWord(r.src[start:r.pos], parts)
}

func (r *Reader) paramOp(p *Param, quoted bool) bool {
	if c := r.peek(0); p.Indirect && p.Index == nil && (c == '*' || c == '@') && r.peek(1) == '}' {
		p.Op = r.takeAny("*", "@")
		return IsName(p.Name)
	}
	if p.Op = r.takeAny(":-", ":=", ":?", ":+", "-", "=", "?", "+"); p.Op != "" {
		if quoted {
			p.Arg = r.argument(inDoubleArg, "}")
		} else {
			p.Arg, p.bareDefault = r.argument(inOperand, "}"), true
		}
		return true
	}
	switch p.Op = r.takeAny("##", "#", "%%", "%", "^^", "^", ",,", ",", "~~", "~", "//", "/", ":", "@"); p.Op {
	case "":
	case "@":
		if strings.IndexByte("QEPAKaUuLk", r.peek(0)) < 0 {
			return false
		}
		p.Op = r.src[r.pos-1 : r.pos+1]
		r.pos++
	case ":":
		if p.Arg = r.argument(inArithmetic, ":}"); r.take(":") {
			p.Arg2 = r.argument(inArithmetic, "}")
		}
		return p.Arg.Raw != "" || p.Arg2 != nil
	case "/", "//":
		if p.Op == "/" {
			p.Op += r.takeAny("#", "%")
		}
		slash := p.Op == "//" && r.take("/")
		if p.Arg = r.argument(inText, "/}"); slash {
			p.Arg = newWord("/"+p.Arg.Raw, append([]Part{{Text: "/"}}, p.Arg.Parts...))
		}
		if r.take("/") {
			p.Arg2 = r.argument(inText, "}")
		}
	default:
		p.Arg = r.argument(inText, "}")
	}
	return true
}
