package awk

import "slices"

// maxNesting bounds the height of the syntax tree, which is walked recursively.
const maxNesting = 2000

// node is a statement or an expression. Its op is a keyword, an operator, a kind
// of token, or one of the names below. A part that is left out is nil.
type node struct {
	op, text string
	args     []*node
	height   int
}

const (
	opRegex   = "regex"
	opConcat  = "concatenation"
	opElement = "element" // of the array args[0]
	opGroup   = "group"   // in parentheses
	opNegate  = "negation"
	opPlus    = "unary plus"
	opPostfix = "postfix" // text is ++ or --
	opBlock   = "block"
	opForIn   = "for in"
)

type rule struct{ from, to, action *node }

type function struct {
	params []string
	body   *node
	run    statement
	spare  [][]cell // frames that calls have finished with
}

type program struct {
	begin, end, beginFile, endFile []*node
	rules                          []rule
	functions                      map[string]*function
}

type parser struct {
	lexer
	depth, loops         int
	inFunction, printing bool // while printing, ">" redirects
}

func (p *parser) node(op, text string, args ...*node) *node {
	n := &node{op: op, text: text, args: args}
	for _, arg := range args {
		if arg != nil {
			n.height = max(n.height, arg.height+1)
		}
	}
	if n.height > maxNesting {
		p.fail("the program is nested more than %d deep", maxNesting)
	}
	return n
}

func (p *parser) descend() func() {
	if p.depth++; p.depth > maxNesting {
		p.fail("the program is nested more than %d deep", maxNesting)
	}
	return func() { p.depth-- }
}

func (p *parser) at(kinds ...string) bool { return slices.Contains(kinds, p.kind) }

func (p *parser) take(kinds ...string) bool {
	found := p.at(kinds...)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) skip(kinds ...string) {
	for p.at(kinds...) {
		p.advance()
	}
}

func (p *parser) expect(kinds ...string) string {
	text := p.text
	if !p.take(kinds...) {
		p.unexpected()
	}
	return text
}

func (p *parser) unexpected() {
	if p.at(tokenEnd, "\n") {
		p.fail("syntax error at the end of the line")
	}
	p.fail("syntax error at or near %s", p.source[p.start:p.end])
}

func parse(source string, d dialect) program {
	p := &parser{lexer: lexer{source: source, line: 1, dialect: d}}
	prog := program{functions: map[string]*function{}}
	p.advance()
	for p.skip("\n", ";"); !p.at(tokenEnd); p.skip("\n", ";") {
		switch {
		case p.take("BEGIN"):
			prog.begin = append(prog.begin, p.block())
		case p.take("END"):
			prog.end = append(prog.end, p.block())
		case p.take("BEGINFILE"):
			prog.beginFile = append(prog.beginFile, p.block())
		case p.take("ENDFILE"):
			prog.endFile = append(prog.endFile, p.block())
		case p.take("function", "func"):
			name := p.expect(tokenName, tokenCall, tokenBuiltin)
			if prog.functions[name] != nil {
				p.fail("redefinition of %s", name)
			}
			prog.functions[name] = p.function()
		default:
			prog.rules = append(prog.rules, p.rule())
		}
	}
	return prog
}

func (p *parser) function() *function {
	f := &function{}
	for p.expect("("); !p.take(")"); p.skip("\n") {
		if len(f.params) > 0 {
			p.expect(",")
			p.skip("\n")
		}
		f.params = append(f.params, p.expect(tokenName, tokenBuiltin))
	}
	p.skip("\n")
	p.inFunction = true
	f.body, p.inFunction = p.block(), false
	return f
}

func (p *parser) rule() (r rule) {
	if !p.at("{") {
		if r.from = p.expression(); p.take(",") {
			p.skip("\n")
			r.to = p.expression()
		}
	}
	if p.at("{") {
		r.action = p.block()
	} else if r.action = p.node("print", "", nil); !p.at(tokenEnd) {
		p.expect("\n", ";")
	}
	return r
}

func (p *parser) block() *node {
	var list []*node
	p.expect("{")
	for p.skip("\n", ";"); !p.take("}"); p.skip("\n", ";") {
		list = append(list, p.statement())
	}
	return p.node(opBlock, "", list...)
}

func (p *parser) condition() *node {
	p.expect("(")
	defer p.skip("\n")
	n := p.expression()
	p.expect(")")
	return n
}

func (p *parser) loopBody() *node {
	p.loops++
	defer func() { p.loops-- }()
	return p.statement()
}

func (p *parser) statement() *node {
	defer p.descend()()
	switch p.skip("\n"); {
	case p.take(";"):
		return p.node(opBlock, "")
	case p.at("{"):
		return p.block()
	case p.take("if"):
		condition, then := p.condition(), p.statement()
		if p.skip("\n", ";"); p.take("else") {
			return p.node("if", "", condition, then, p.statement())
		}
		return p.node("if", "", condition, then, nil)
	case p.take("while"):
		return p.node("for", "", nil, p.condition(), nil, p.loopBody())
	case p.take("do"):
		body := p.loopBody()
		p.skip("\n", ";")
		p.expect("while")
		return p.node("do", "", nil, p.condition(), nil, body)
	case p.take("for"):
		return p.forLoop()
	case p.text == "switch" && p.at(tokenName, tokenCall) && p.dialect == gawk:
		p.fail("switch is not supported; use if and else")
	}
	n := p.simple()
	if !p.at("}") {
		p.expect("\n", ";")
	}
	return n
}

func (p *parser) forLoop() *node {
	p.expect("(")
	var parts [3]*node
	for i, after := range []string{";", ";", ")"} {
		if p.skip("\n"); !p.at(after) {
			parts[i] = p.expression()
		}
		if first := parts[0]; i == 0 && first != nil && first.op == "in" && len(first.args) == 2 && assignable(first.args[1]) && p.take(")") {
			return p.node(opForIn, "", first.args[1], first.args[0], p.loopBody())
		}
		p.expect(after)
	}
	return p.node("for", "", parts[0], parts[1], parts[2], p.loopBody())
}

func (p *parser) simple() *node {
	switch op := p.kind; {
	case p.at("break", "continue") && p.loops == 0, p.at("return") && !p.inFunction:
		p.fail("%s is out of place", op)
	case p.take("break", "continue", "next", "nextfile"):
		return p.node(op, "")
	case p.take("exit", "return"):
		if p.at("\n", ";", "}") {
			return p.node(op, "", nil)
		}
		return p.node(op, "", p.expression())
	case p.take("delete"):
		return p.node(op, "", ungroup(p.primary()))
	case p.take("print", "printf"):
		return p.print(op)
	}
	return p.expression()
}

// print gives a node whose text is the redirection, and whose first argument is its target.
func (p *parser) print(op string) *node {
	var args []*node
	if p.printing = true; !p.at("\n", ";", "}", ">", ">>", "|") {
		args = p.list()
	}
	if len(args) == 1 && args[0].op == opGroup {
		args = args[0].args
	} else if len(args) == 0 && op == "printf" {
		p.fail("printf needs a format")
	}
	var target *node
	mode := p.kind
	if p.take(">", ">>", "|") {
		target = p.concatenation()
	}
	p.printing = false
	return p.node(op, mode, append([]*node{target}, args...)...)
}
