package script

import (
	"strconv"
	"strings"
)

// token is what a numbered name in an outline stands for.
type token struct {
	word     *Word
	redirect *Redirect
	cmd      Command
	line     int
	cost     int64
	assigns  bool
}

// place is where in a command the next word stands, which decides whether it
// may be a reserved word, an alias or an assignment.
type place uint8

const (
	atCommand   place = iota
	atPrefix          // after an assignment or a redirection
	atArgument        // after a command's name
	atDeclared        // after declare and its like
	atClosed          // after a compound command
	atLoopName        // after "for"
	atLoopIn          // after its variable
	atSubject         // after "case"
	atCaseIn          // after its word
	atArm             // where a pattern or "esac" may come
	atPattern         // after "(" or "|" there
	atFunction        // after "function"
	atCoprocess       // after "coproc"
)

// outline is one complete command, as the grammar's parser will see it.
type outline struct {
	*Reader
	text   []byte
	tokens []token
	// open holds the word that closes each construct that is under way.
	open []string
	at   place
	// last is the latest operator or reserved word, or "" after any other word.
	last string
	// prefixes counts what nests with no closing word, such as "time time".
	prefixes int
}

// commands reads to the end of a line that leaves nothing open, or else to the
// parenthesis that ends a substitution.
func (r *Reader) commands(substitution bool) List {
	o := outline{Reader: r, last: "\n"}
	if substitution {
		r.enter()
		outer := r.docs
		r.docs = nil
		r.substitutions++
		defer func() { r.docs, r.depth, r.substitutions = append(outer, r.docs...), r.depth-1, r.substitutions-1 }()
	}
	for {
		if r.blanks(); r.atEnd() {
			if substitution {
				r.unmatched(')')
			}
			if r.readDocs(); !o.complete() {
				r.failf("syntax error: unexpected end of file")
			}
			return o.parse()
		}
		switch c := r.src[r.pos]; {
		case c == '\n':
			if o.at == atLoopName || o.at == atSubject || o.at == atPattern || o.at == atFunction {
				r.unexpected("\n")
			}
			r.pos++
			r.readDocs()
			if !substitution && o.complete() {
				return o.parse()
			}
			o.newline()
		case c == ')' && substitution && len(o.open) == 0:
			r.pos++
			return o.parse()
		case o.redirection():
		case isMeta(c) && c != '<' && c != '>':
			o.operator()
		default:
			o.nextWord()
		}
	}
}

func (o *outline) complete() bool {
	switch o.last {
	case "&&", "||", "|", "|&", "()":
		return false
	}
	return len(o.open) == 0
}

// negateNothing gives a "!" that ends its statement a command to negate.
func (o *outline) negateNothing() {
	if o.last == "!" {
		o.emit(token{word: newWord(":", []Part{{Text: ":"}})}, "", "")
		o.at = atArgument
	}
}

func (o *outline) newline() {
	o.negateNothing()
	o.text = append(o.text, '\n')
	if o.at != atLoopIn && o.at != atCaseIn && o.at != atArm {
		o.at = atCommand
	}
	if o.last == "" {
		o.last = "\n"
	}
}

func (o *outline) put(text string, next place) {
	o.spend(tokenCost)
	o.text = append(append(o.text, text...), ' ')
	o.last, o.at = text, next
}

func (o *outline) emit(t token, before, after string) {
	if t.cost = *o.cost; t.line == 0 {
		t.line = o.lineAt(o.pos)
	}
	o.text = strconv.AppendInt(append(append(o.text, before...), 'w'), int64(len(o.tokens)), 10)
	o.text = append(append(o.text, after...), ' ')
	o.tokens, o.last = append(o.tokens, t), ""
}

func (o *outline) begin(text, closer string, next place) {
	o.enter()
	o.open, o.prefixes = append(o.open, closer), 0
	o.put(text, next)
}

func (o *outline) inside(closer string) bool {
	return len(o.open) > 0 && o.open[len(o.open)-1] == closer
}

// within puts a word that belongs in the construct that closer closes.
func (o *outline) within(closer, text string, next place) {
	if !o.inside(closer) {
		o.unexpected(text)
	}
	if o.at == atClosed && text[0] != ';' {
		o.text = append(o.text, ';')
	}
	o.put(text, next)
}

func (o *outline) end(closer string) {
	o.within(closer, closer, atClosed)
	o.open, o.prefixes = o.open[:len(o.open)-1], 0
	o.depth--
}

func (o *outline) prefix() {
	if o.prefixes++; o.prefixes > 16 {
		o.failf("syntax error: too many words such as `time' before one command")
	}
}

func (o *outline) operator() {
	if (o.at == atCommand || o.at == atLoopName) && o.arithmetic() {
		return
	}
	if o.joinOperator(); o.peek(0) == ';' {
		o.negateNothing()
	}
	inArm := o.at == atArm || o.at == atPattern
	switch op := o.takeAny("&&", "||", ";;&", ";;", ";&", "|&", "&", "|", ";", "(", ")"); {
	case inArm && (op == "(" || op == "|"):
		o.put(op, atPattern)
	case inArm && op == ")":
		o.put(op, atCommand)
	case op == "(":
		after := o.pos
		if o.blanks(); len(o.tokens) > 0 && (o.last == "" || o.last == "()") && o.take(")") {
			o.prefix()
			o.put("()", atCommand)
		} else if o.pos = after; o.at == atCommand || o.at == atCoprocess {
			o.begin(op, ")", atCommand)
		} else {
			o.unexpected(op)
		}
	case op == ")":
		o.end(op)
	case len(op) > 1 && op[0] == ';':
		o.within("esac", op, atArm)
	case inArm || o.at == atCommand && o.last != "time" && o.last != "-p":
		o.unexpected(op)
	default:
		o.prefixes = 0
		o.put(op, atCommand)
	}
}

func (o *outline) arithmetic() bool {
	line := o.lineAt(o.pos)
	text, ok := o.doubleParens()
	if !ok {
		return false
	}
	inner := o.inner(text)
	if o.at == atCommand {
		o.emit(token{cmd: &Arith{Expr: inner.argument(inArithmetic, "")}, line: line}, "((", "))")
		o.at = atClosed
		return true
	}
	inner.src += ";"
	var clauses []*Word
	for ; !inner.atEnd(); inner.pos++ {
		inner.blanks()
		clauses = append(clauses, inner.argument(inArithmetic, ";"))
	}
	if len(clauses) != 3 {
		o.failf("syntax error: a for loop takes three arithmetic expressions")
	}
	o.emit(token{cmd: &ArithFor{Init: clauses[0], Cond: clauses[1], Step: clauses[2]}, line: line}, "((", ";;))")
	o.at = atLoopIn
	return true
}

func (o *outline) redirection() bool {
	start, n := o.pos, 0
	for isDigit(o.peek(n)) {
		n++
	}
	if o.peek(0) == '{' {
		if size := nameLength(o.src[start+1:]); size > 0 && o.peek(size+1) == '}' {
			n = size + 2
		} else if size > 0 && o.peek(size+1) == '[' && isDigit(o.peek(size+2)) && o.peek(size+3) == ']' && o.peek(size+4) == '}' {
			n = size + 5
		}
	}
	if c := o.peek(n); (c != '<' && c != '>' || o.peek(n+1) == '(') && (n > 0 || c != '&' || o.peek(1) != '>') {
		return false
	}
	redirect := &Redirect{FD: -1}
	if o.peek(0) == '{' {
		redirect.Var = o.src[start+1 : start+n-1]
	} else if n > 0 {
		fd, err := strconv.ParseInt(o.src[start:start+n], 10, 32)
		if err != nil {
			return false
		}
		redirect.FD = int(fd)
	}
	o.pos += n
	redirect.Op = o.takeAny("<<<", "<<-", "<<", "<>", "<&", "<", ">>", ">|", ">&", ">", "&>>", "&>")
	o.blanks()
	if redirect.Target = o.word(inWord); redirect.Target.Raw == "" {
		o.unexpected(o.src[o.pos:min(o.pos+1, len(o.src))])
	}
	if redirect.Op == "<<" || redirect.Op == "<<-" {
		redirect.Doc = &Word{Plain: true}
		o.docs = append(o.docs, redirect)
	}
	if o.emit(token{redirect: redirect}, ">", ""); o.at == atCommand {
		o.at = atPrefix
	}
	return true
}

func (o *outline) nextWord() {
	start, in := o.pos, inWord
	first := o.at == atCommand || o.at == atPrefix
	if first {
		in = inCommand
	}
	w := o.word(in)
	name := strings.ReplaceAll(w.Raw, "\\\n", "")
	chained := o.aliasNext > 0 && start >= o.aliasNext
	if chained {
		o.aliasNext = 0
	}
	if (first || chained || start == o.aliasStart-1) && o.expandAlias(name, start) {
		o.aliasStart = start + 1
		return
	}
	if o.reserved(name) {
		return
	}
	if w.Assign != nil && len(w.Assign.Value.Parts) == 0 && o.peek(0) == '(' && (first || o.at == atDeclared) {
		o.compound(w)
	}
	o.emit(token{word: w, assigns: first && w.Assign != nil}, "", "")
	switch o.at {
	case atCommand, atPrefix:
		o.at = atArgument
		if w.Assign != nil {
			o.at = atPrefix
		} else if IsDeclaration(name) || name == "eval" || name == "let" {
			o.at = atDeclared
		}
	case atLoopName:
		o.at = atLoopIn
	case atSubject:
		o.at = atCaseIn
	case atArm:
		o.at = atPattern
	case atFunction:
		o.at, o.last = atCommand, "()"
	case atCoprocess:
		if o.blanks(); o.peek(0) == '{' || o.peek(0) == '(' {
			o.at = atCommand
		} else {
			o.at = atArgument
		}
	case atClosed, atLoopIn, atCaseIn:
		o.unexpected(name)
	}
}

// IsDeclaration reports whether a command takes assignments as its arguments.
func IsDeclaration(name string) bool {
	return name == "local" || name == "declare" || name == "export" || name == "readonly" || name == "typeset" || name == "alias"
}

// Keywords lists the reserved words.
func Keywords() []string {
	return strings.Fields("if then else elif fi case esac for select while until do done in function time { } ! [[ ]] coproc")
}

// reserved handles a word that is reserved where it stands.
func (o *outline) reserved(name string) bool {
	switch {
	case name == "in" && o.at == atLoopIn:
		o.put(name, atArgument)
	case name == "in" && o.at == atCaseIn:
		o.put(name, atArm)
	case name == "esac" && o.at == atArm:
		o.end(name)
	case o.at == atCommand, o.at == atClosed, o.at == atCoprocess, o.at == atLoopIn && (name == "do" || name == "{"):
		return o.keyword(name)
	default:
		return false
	}
	return true
}

func (o *outline) keyword(name string) bool {
	switch name {
	case "if":
		o.begin(name, "fi", atCommand)
	case "then", "elif", "else":
		o.within("fi", name, atCommand)
	case "while", "until":
		o.begin(name, "do", atCommand)
	case "for", "select":
		o.begin(name, "for", atLoopName)
	case "do", "{":
		closer := "done"
		if name == "{" {
			closer = "}"
		}
		if !o.inside("for") && name == "{" {
			o.begin(name, closer, atCommand)
			break
		}
		if o.at == atLoopIn && o.text[len(o.text)-1] != '\n' {
			o.text = append(o.text, ';')
		}
		if o.inside("for") {
			o.open[len(o.open)-1] = "do"
		}
		o.within("do", name, atCommand)
		o.open[len(o.open)-1] = closer
	case "case":
		o.begin(name, "esac", atSubject)
	case "fi", "done", "esac", "}":
		o.end(name)
	case "function":
		o.prefix()
		o.put(name, atFunction)
	case "coproc":
		o.prefix()
		o.put(name, atCoprocess)
	case "time":
		if o.last == "|" || o.last == "|&" {
			return false
		}
		o.prefix()
		o.put(name, atCommand)
	case "-p":
		if o.last != "time" {
			return false
		}
		o.put(name, atCommand)
	case "!":
		if o.last == "!" {
			o.text, o.last = o.text[:len(o.text)-2], ";"
		} else {
			o.put(name, atCommand)
		}
	case "[[":
		o.emit(token{line: o.lineAt(o.pos), cmd: o.conditional()}, "((", "))")
		o.at = atClosed
	case "in", "]]":
		o.unexpected(name)
	default:
		return false
	}
	return true
}
