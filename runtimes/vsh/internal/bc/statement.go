package bc

import (
	"cmp"
	"slices"
	"strings"
)

// flow is how a statement ends.
type flow int

const (
	onward flow = iota
	breaking
	continuing
	returning
)

type statement func() flow

// parser compiles a program to closures over its machine.
type parser struct {
	*machine
	*lexer
	depth int
	// assigned says that the last expression was an assignment, whose value a statement does not print.
	assigned bool
}

// nested bounds the parser's recursion. The caller defers what it returns.
func (p *parser) nested() func() {
	const deepest = 200
	if p.depth++; p.depth > deepest {
		panic(syntaxError("the program is nested too deeply"))
	}
	return func() { p.depth-- }
}

// sequence parses statements up to and including one of ends.
func (p *parser) sequence(ends ...string) statement {
	var steps []statement
	for p.accept(ends...) == "" {
		if p.accept(";", "\n") != "" {
			continue
		}
		defined := p.peek() == "define"
		steps = append(steps, p.statement())
		if !defined && !slices.Contains([]string{";", "\n", "}", endOfInput}, p.peek()) {
			p.unexpected()
		}
	}
	return func() flow {
		for _, step := range steps {
			if ended := step(); ended != onward {
				return ended
			}
		}
		return onward
	}
}

func does(action func()) statement { return func() flow { action(); return onward } }

func (p *parser) statement() statement {
	defer p.nested()()
	switch keyword := p.accept("{", "if", "while", "for", "print", "define", "return", "break", "continue", "halt", "quit"); keyword {
	case "{":
		return p.sequence("}")
	case "if":
		return p.conditional()
	case "while", "for":
		return p.loop(keyword)
	case "print":
		return p.printList()
	case "define":
		p.define()
		return does(func() {})
	case "return":
		result := constant(integer(0))
		if !slices.Contains([]string{";", "\n", "}", "else"}, p.peek()) {
			result = p.expression()
		}
		return func() flow { p.result = result(); return returning }
	case "break", "continue":
		return func() flow { return map[string]flow{"break": breaking, "continue": continuing}[keyword] }
	case "halt":
		return does(func() { panic(stop{}) })
	case "quit": // unlike halt, it acts when it is read
		panic(stop{})
	}
	if p.peek()[0] == '"' {
		text := p.next()[1:]
		return does(func() { p.write(text) })
	}
	value := p.expression()
	if p.assigned {
		return does(func() { value() })
	}
	return does(func() { p.show(value()); p.write("\n") })
}

func (p *parser) body() statement {
	p.skipNewlines()
	if p.peek() == ";" {
		return does(func() {})
	}
	return p.statement()
}

func (p *parser) conditional() statement {
	p.expect("(")
	condition := p.expression()
	p.expect(")")
	then, otherwise := p.body(), does(func() {})
	if p.accept("else") != "" {
		otherwise = p.body()
	}
	return func() flow {
		if isTrue(condition()) {
			return then()
		}
		return otherwise()
	}
}

// optional parses an expression that may be left out, and the token after it.
func (p *parser) optional(end string) expression {
	value := constant(integer(1))
	if p.peek() != end {
		value = p.expression()
	}
	p.expect(end)
	return value
}

func (p *parser) loop(keyword string) statement {
	p.expect("(")
	start, step := constant(nil), constant(nil)
	var condition expression
	if keyword == "for" {
		start, condition, step = p.optional(";"), p.optional(";"), p.optional(")")
	} else {
		condition = p.optional(")")
	}
	body := p.body()
	return func() flow {
		rounds := int64(0)
		for start(); isTrue(condition()); step() {
			rounds++
			must(cmp.Or(p.machine.call.Budget.Loop(rounds), p.machine.call.Err()))
			switch body() {
			case breaking:
				return onward
			case returning:
				return returning
			}
		}
		return onward
	}
}

func (p *parser) printList() statement {
	escapes := strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\r`, "\r", `\a`, "\a", `\b`, "\b", `\f`, "\f", `\q`, `"`, `\\`, `\`)
	var items []func()
	for more := true; more; more = p.accept(",") != "" {
		if p.peek()[0] == '"' {
			text := escapes.Replace(p.next()[1:])
			items = append(items, func() { p.write(text) })
		} else {
			value := p.expression()
			items = append(items, func() { p.show(value()) })
		}
	}
	return does(func() {
		for _, item := range items {
			item()
		}
	})
}

func (p *parser) define() {
	name, f := p.name(), &function{}
	p.expect("(")
	if p.accept(")") == "" {
		f.locals = p.names()
		p.expect(")")
	}
	f.parameters = len(f.locals)
	p.skipNewlines()
	p.expect("{")
	p.skipNewlines()
	if p.accept("auto") != "" {
		f.locals = append(f.locals, p.names()...)
	}
	f.body = p.sequence("}")
	p.functions[name] = f
	p.held = 0 // a function's memory is not given back
}

func (p *parser) name() string {
	if token := p.peek(); token[0] < 'a' || token[0] > 'z' || token == endOfInput {
		p.unexpected()
	}
	return p.next()
}

func (p *parser) names() (names []string) {
	for more := true; more; more = p.accept(",") != "" {
		if names = append(names, p.name()); p.peek() == "[" {
			panic(syntaxError("an array as a parameter or a local variable is not supported"))
		}
	}
	return names
}
