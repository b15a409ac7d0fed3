package awk

import "strings"

func assignable(n *node) bool {
	return n.op == tokenName || n.op == opElement || n.op == "$"
}

func ungroup(n *node) *node {
	for n.op == opGroup && len(n.args) == 1 {
		n = n.args[0]
	}
	return n
}

func (p *parser) list() []*node {
	list := []*node{p.expression()}
	for p.take(",") {
		p.skip("\n")
		list = append(list, p.expression())
	}
	return list
}

// enclosed reads a list up to a closing bracket.
func (p *parser) enclosed(closing string) []*node {
	printing, list := p.printing, []*node{}
	p.printing = false
	if p.skip("\n"); closing == "]" || !p.at(closing) {
		list = p.list()
	}
	p.skip("\n")
	p.expect(closing)
	p.printing = printing
	return list
}

func (p *parser) expression() *node {
	defer p.descend()()
	n := p.chain(func() *node { return p.chain(p.membership, "&&") }, "||")
	if !p.take("?") {
		return n
	}
	p.skip("\n")
	then := p.expression()
	p.skip("\n")
	p.expect(":")
	p.skip("\n")
	return p.node("?", "", n, then, p.expression())
}

// chain reads operators that bind to the left.
func (p *parser) chain(operand func() *node, ops ...string) *node {
	n := operand()
	for op := p.kind; p.take(ops...); op = p.kind {
		if op == "&&" || op == "||" {
			p.skip("\n")
		}
		n = p.node(op, "", n, operand())
	}
	return n
}

func (p *parser) membership() *node {
	n := p.chain(p.comparison, "~", "!~")
	for p.take("in") {
		keys := []*node{n}
		if n.op == opGroup {
			keys = n.args
		}
		n = p.node("in", "", append([]*node{p.primary()}, keys...)...)
		if op := p.kind; p.take("==", "!=") {
			n = p.node(op, "", n, p.concatenation())
		}
	}
	return n
}

func (p *parser) comparison() *node {
	if p.printing {
		return p.chain(p.concatenation, "<", "<=", "==", "!=", ">=")
	}
	return p.chain(p.piped, "<", "<=", "==", "!=", ">=", ">")
}

func (p *parser) piped() *node {
	n := p.concatenation()
	for p.take("|") {
		p.expect("getline")
		n = p.node("getline", "|", p.getlineTarget(), n)
	}
	return n
}

func (p *parser) getlineTarget() *node {
	if p.at(tokenName, "$") {
		return p.primary()
	}
	return nil
}

func (p *parser) concatenation() *node {
	parts := []*node{p.sum()}
	for p.at(tokenNumber, tokenString, tokenName, tokenCall, tokenBuiltin, "$", "(", "!", "++", "--") {
		parts = append(parts, p.sum())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return p.node(opConcat, "", parts...)
}

func (p *parser) sum() *node {
	return p.chain(func() *node { return p.chain(p.unary, "*", "/", "%") }, "+", "-")
}

func (p *parser) unary() *node {
	defer p.descend()()
	switch {
	case p.take("!"):
		return p.node("!", "", p.unary())
	case p.take("-"):
		return p.node(opNegate, "", p.unary())
	case p.take("+"):
		return p.node(opPlus, "", p.unary())
	}
	n := p.primary()
	switch op := p.kind; {
	case !assignable(n):
	case p.take("=", "+=", "-=", "*=", "/=", "%=", "^="):
		p.skip("\n")
		return p.node("=", strings.TrimSuffix(op, "="), n, p.expression())
	case p.take("++", "--"):
		n = p.node(opPostfix, op, n)
	}
	if p.take("^") {
		return p.node("^", "", n, p.unary())
	}
	return n
}

func (p *parser) primary() *node {
	defer p.descend()()
	kind, text := p.kind, p.text
	switch {
	case p.take(tokenNumber, tokenString):
		return p.node(kind, text)
	case p.at("/", "/="):
		pattern := p.quoted()
		p.advance()
		return p.node(opRegex, pattern)
	case p.take("$"):
		if p.at("-", "+", "!") {
			return p.node("$", "", p.unary())
		}
		return p.node("$", "", p.primary())
	case p.take("++", "--"):
		return p.node("=", kind[:1], p.primary(), p.node(tokenNumber, "1"))
	case p.take("("):
		if p.at(")") {
			p.unexpected()
		}
		return p.node(opGroup, "", p.enclosed(")")...)
	case p.take("getline"):
		target := p.getlineTarget()
		if p.take("<") {
			return p.node(kind, "<", target, p.sum())
		}
		return p.node(kind, "", target, nil)
	}
	if p.expect(tokenName, tokenCall, tokenBuiltin); kind != tokenName && p.take("(") {
		return p.node(kind, text, p.enclosed(")")...)
	} else if text == "length" {
		return p.node(kind, text)
	}
	if p.at("(") && strings.Contains(missingFunctions, " "+text+" ") {
		p.fail("the function %s is not supported", text)
	}
	// The names of gawk's functions stay free for variables, as they are in other awks.
	n := p.node(tokenName, text)
	for p.take("[") {
		n = p.node(opElement, "", append([]*node{n}, p.enclosed("]")...)...)
	}
	return n
}
