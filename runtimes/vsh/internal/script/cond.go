package script

import "strings"

// IsUnaryTest reports whether op tests one operand, in test and [[ ]].
func IsUnaryTest(op string) bool {
	return len(op) == 2 && op[0] == '-' && strings.IndexByte("abcdefghknoprstuvwxzGLNORS", op[1]) >= 0
}

// IsBinaryTest reports whether op compares two operands, in test and [[ ]].
func IsBinaryTest(op string) bool {
	switch op {
	case "=", "==", "!=", "<", ">", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef":
		return true
	}
	return false
}

// conditional reads what follows "[[".
func (r *Reader) conditional() *Cond {
	c := r.condList("||")
	if end := r.word(inWord); end.Raw != "]]" {
		r.failCond("syntax error in conditional expression")
	}
	return c
}

func (r *Reader) condList(op string) *Cond {
	list := &Cond{Op: op}
	for more := true; more; more = r.take(op) {
		if op == "||" {
			list.Terms = append(list.Terms, r.condList("&&"))
		} else {
			list.Terms = append(list.Terms, r.condTerm())
		}
		r.blankLines()
	}
	if len(list.Terms) == 1 {
		return list.Terms[0]
	}
	return list
}

func (r *Reader) condTerm() *Cond {
	r.enter()
	defer func() { r.depth-- }()
	if r.blankLines(); r.take("(") {
		inside := r.condList("||")
		if !r.take(")") {
			r.failCond("syntax error in conditional expression: expected `)'")
		}
		return &Cond{Op: "(", Terms: []*Cond{inside}}
	}
	x := r.operand(inWord)
	switch {
	case x.Raw == "!":
		return &Cond{Op: "!", Terms: []*Cond{r.condTerm()}}
	case IsUnaryTest(x.Raw):
		return &Cond{Op: x.Raw, X: r.operand(inWord)}
	}
	r.blanks()
	if rest := r.src[r.pos:]; strings.HasPrefix(rest, "]]") || strings.HasPrefix(rest, "&&") || strings.HasPrefix(rest, "||") || r.peek(0) == ')' {
		return &Cond{Op: "-n", X: x}
	}
	op := r.takeAny("<", ">")
	if op == "" {
		op = r.word(inWord).Raw
	}
	if op == "=~" {
		return &Cond{Op: op, X: x, Y: r.operand(inRegexp)}
	}
	if !IsBinaryTest(op) {
		r.failCond("syntax error: conditional binary operator expected")
	}
	return &Cond{Op: op, X: x, Y: r.operand(inPattern)}
}

func (r *Reader) operand(in context) *Word {
	r.blanks()
	w := r.word(in)
	if w.Raw == "" || w.Raw == "]]" {
		r.failCond("syntax error in conditional expression: an operand is missing")
	}
	return w
}

func (r *Reader) failCond(text string) {
	if r.pos == len(r.src) {
		r.failf("%s", text)
	}
	panic(&Error{Line: r.lineAt(r.pos), Text: text, In: InConditional})
}
