package bc

import (
	"errors"
	"strconv"
	"strings"
)

type expression func() *number

func constant(n *number) expression { return func() *number { return n } }

func isTrue(n *number) bool { return n.digits.Sign() != 0 }

func truth(holds bool) *number {
	if holds {
		return integer(1)
	}
	return integer(0)
}

// chain parses operands that operators of one precedence join from the left.
func (p *parser) chain(operand func() expression, combine func(operator string, left *number, right expression) *number, operators ...string) expression {
	first := operand()
	var joins []string
	var rest []expression
	for operator := p.accept(operators...); operator != ""; operator = p.accept(operators...) {
		joins, rest = append(joins, operator), append(rest, operand())
		p.assigned = false
	}
	if joins == nil {
		return first
	}
	return func() *number {
		value := first()
		for i, operator := range joins {
			value = combine(operator, value, rest[i])
		}
		return value
	}
}

func (p *parser) expression() expression {
	return p.chain(p.conjunction, func(_ string, left *number, right expression) *number { return truth(isTrue(right()) || isTrue(left)) }, "||")
}

func (p *parser) conjunction() expression {
	return p.chain(p.comparison, func(_ string, left *number, right expression) *number { return truth(isTrue(left) && isTrue(right())) }, "&&")
}

func (p *parser) comparison() expression {
	return p.chain(p.sum, func(operator string, left *number, right expression) *number {
		order := add(left, negate(right())).digits.Sign()
		return truth(map[string]bool{"<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0, "==": order == 0, "!=": order != 0}[operator])
	}, "<", "<=", ">", ">=", "==", "!=")
}

func (p *parser) sum() expression { return p.chain(p.term, p.apply, "+", "-") }

func (p *parser) term() expression { return p.chain(p.raised, p.apply, "*", "/", "%") }

func (p *parser) raised() expression {
	defer p.nested()()
	base := p.unary()
	if p.accept("^") == "" {
		return base
	}
	exponent := p.raised()
	p.assigned = false
	return func() *number { return p.apply("^", base(), exponent) }
}

func (p *parser) unary() (value expression) {
	defer p.nested()()
	switch operator := p.accept("-", "!", "++", "--", "("); operator {
	case "-":
		operand := p.unary()
		value = func() *number { return negate(operand()) }
	case "!":
		operand := p.comparison()
		value = func() *number { return truth(!isTrue(operand())) }
	case "++", "--":
		value = p.update(p.place(p.name()), operator[:1], constant(integer(1)))
	case "(":
		value = p.expression()
		p.expect(")")
	default:
		if token := p.peek(); token == "." || token[0] >= 'a' {
			return p.named()
		}
		value = p.literal()
	}
	p.assigned = false
	return value
}

func (p *parser) literal() expression {
	if first := p.peek()[0]; first != '.' && (first < '0' || first > '9') && (first < 'A' || first > 'Z') {
		p.unexpected()
	}
	text := p.next()
	return func() *number {
		if len(text) > maxDigits {
			must(errTooLong)
		}
		return parseNumber(text, p.inputBase)
	}
}

// place parses the index after an array's name. It returns the key of the variable or element.
func (p *parser) place(name string) func() string {
	if p.accept("[") == "" {
		return func() string { return name }
	}
	index := p.expression()
	p.expect("]")
	return func() string {
		i := index().int()
		if i < 0 {
			must(errors.New("the index of " + name + " is negative"))
		}
		return name + "[" + strconv.Itoa(i)
	}
}

// update assigns to a place, after applying an operator unless that is "".
func (p *parser) update(place func() string, operator string, operand expression) expression {
	return func() *number {
		key := place()
		if operator == "" {
			return p.set(key, operand())
		}
		return p.set(key, p.apply(operator, p.get(key), operand))
	}
}

// named parses what begins with a name: a call, a variable, or an assignment.
func (p *parser) named() expression {
	name := "last"
	if p.accept(".") == "" {
		name = p.name()
	}
	if p.accept("(") != "" {
		var args []expression
		for p.accept(")") == "" {
			if args != nil {
				p.expect(",")
			}
			args = append(args, p.expression())
		}
		p.assigned = false
		return func() *number { return p.callFunction(name, args) }
	}
	place := p.place(name)
	operator := p.accept("=", "+=", "-=", "*=", "/=", "%=", "^=", "++", "--")
	switch p.assigned = false; operator {
	case "":
		return func() *number { return p.get(place()) }
	case "++", "--":
		return func() *number {
			key := place()
			before := p.get(key)
			p.set(key, p.apply(operator[:1], before, constant(integer(1))))
			return before
		}
	}
	value := p.update(place, strings.TrimSuffix(operator, "="), p.sum())
	p.assigned = true
	return value
}
