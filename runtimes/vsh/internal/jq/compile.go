package jq

import (
	"fmt"
	"slices"

	"github.com/itchyny/gojq"
)

// scope is the names in sight. All but functions have a place in the env.
type scope struct {
	parent *scope
	name   string // "$x", "*label", or "f/2"
	body   *filter
	params []string
	counts bool // whether a call counts against the limit on depth
}

func (s *scope) with(name string) *scope { return &scope{parent: s, name: name} }

// find returns an entry, and how far up the env it is.
func (s *scope) find(name string) (entry *scope, up int) {
	for ; s != nil && s.name != name; s = s.parent {
		if s.body == nil {
			up++
		}
	}
	return s, up
}

// compiler turns gojq's syntax trees into closures.
type compiler struct {
	*machine
	globals map[string]any
	library map[string]*scope // the functions of the prelude that are in use
	natives map[string]native
	terms   int
}

// compileError is a fault in the program.
type compileError struct{ error }

func (c *compiler) fail(format string, args ...any) {
	c.Must(compileError{fmt.Errorf(format, args...)})
}

func (c *compiler) count() {
	if c.terms++; c.terms > maxTerms {
		c.fail("the program has more than %d terms", maxTerms)
	}
}

func (c *compiler) program(source string) *filter {
	const parsedPerByte = 200
	c.Must(c.call.Reserve(parsedPerByte * int64(len(source))))
	q, err := gojq.Parse(source)
	if err != nil {
		c.fail("syntax error: %w", err)
	} else if len(q.Imports) > 0 {
		c.fail("import and include are not supported")
	}
	return c.query(q, nil)
}

func (c *compiler) query(q *gojq.Query, s *scope) *filter {
	if q == nil {
		return identity()
	}
	c.count()
	for _, def := range q.FuncDefs {
		s = c.define(def, s, true)
	}
	switch {
	case q.Term != nil:
		return c.term(q.Term, s)
	case q.Left == nil:
		return identity()
	case len(q.Patterns) > 0:
		source, b := c.query(q.Left, s), c.binder(q.Patterns, s)
		body := c.query(q.Right, b.scope)
		return &filter{run: func(e *env, in any, p *trail, out emit) error {
			return source.values(e, in, func(v any) error {
				return b.bind(e, v, func(inner *env) error { return body.run(inner, in, p, out) })
			})
		}}
	case q.Op == gojq.OpPipe:
		return c.pipeline(q, s)
	}
	return c.binary(q.Op, c.query(q.Left, s), c.query(q.Right, s))
}

// pipeline joins stages with one output from the left, so that each lets go of what came before it.
func (c *compiler) pipeline(q *gojq.Query, s *scope) *filter {
	left := c.query(q.Left, s)
	for q = q.Right; q.Op == gojq.OpPipe && len(q.FuncDefs)+len(q.Patterns) == 0 && left.one != nil; q = q.Right {
		c.count()
		left = c.pipe(left, c.query(q.Left, s))
	}
	return c.pipe(left, c.query(q, s))
}

func (c *compiler) binary(op gojq.Operator, left, right *filter) *filter {
	m := c.machine
	switch op {
	case gojq.OpComma:
		return &filter{run: func(e *env, in any, p *trail, out emit) error {
			if err := left.run(e, in, p, out); err != nil {
				return err
			}
			return right.run(e, in, p, out)
		}}
	case gojq.OpAnd:
		return choice(left, choice(right, constant(true), constant(false)), constant(false))
	case gojq.OpOr:
		return choice(left, constant(true), choice(right, constant(true), constant(false)))
	case gojq.OpAlt:
		return alternative(left, right)
	case gojq.OpModify:
		return m.modify(left, right)
	case gojq.OpAssign, gojq.OpUpdateAdd, gojq.OpUpdateSub, gojq.OpUpdateMul, gojq.OpUpdateDiv, gojq.OpUpdateMod, gojq.OpUpdateAlt:
		return m.assign(op, left, right)
	}
	if left.one != nil && right.one != nil {
		return m.operation(op, left, right)
	}
	return m.product([]*filter{left, m.unwound(right)}, func(_ any, args []any) (any, error) { return m.operate(op, args[0], args[1]) })
}

func (c *compiler) term(t *gojq.Term, s *scope) *filter {
	f, suffixes := identity(), t.SuffixList
	if t.Type == gojq.TermTypeIndex {
		suffixes = append([]*gojq.Suffix{{Index: t.Index}}, suffixes...)
	} else {
		f = c.primary(t, s)
	}
	for i, suffix := range suffixes {
		c.count()
		optional := i+1 < len(suffixes) && suffixes[i+1].Optional
		switch {
		case suffix.Index != nil:
			f = c.indexed(f, c.key(suffix.Index, s), optional)
		case suffix.Iter:
			f = c.pipe(f, c.iterate(optional))
		case i == 0:
			f = c.try(f, nil)
		}
	}
	return f
}

func (c *compiler) key(index *gojq.Index, s *scope) *filter {
	switch {
	case index.Str != nil:
		return c.text(index.Str, "@text", s)
	case index.IsSlice:
		limits := []*filter{constant(nil), constant(nil)}
		for i, q := range []*gojq.Query{index.End, index.Start} {
			if q != nil {
				limits[i] = c.query(q, s)
			}
		}
		return c.product(limits, func(_ any, args []any) (any, error) { return objectOf("start", args[1], "end", args[0]), nil })
	case index.Start != nil:
		return c.query(index.Start, s)
	}
	return constant(index.Name)
}

func (c *compiler) primary(t *gojq.Term, s *scope) *filter {
	switch t.Type {
	case gojq.TermTypeRecurse:
		return &filter{run: func(_ *env, in any, p *trail, out emit) error { return c.everything(in, p, out, 0) }}
	case gojq.TermTypeNull:
		return constant(nil)
	case gojq.TermTypeTrue, gojq.TermTypeFalse:
		return constant(t.Type == gojq.TermTypeTrue)
	case gojq.TermTypeNumber:
		n, _ := parseNumber(t.Number)
		return constant(n)
	case gojq.TermTypeString:
		return c.text(t.Str, "@text", s)
	case gojq.TermTypeFormat:
		if t.Str != nil {
			return c.text(t.Str, t.Format, s)
		}
		return c.formatter(t.Format)
	case gojq.TermTypeFunc:
		return c.function(t.Func, s)
	case gojq.TermTypeObject:
		return c.object(t.Object, s)
	case gojq.TermTypeArray:
		if t.Array.Query == nil {
			return constant([]any{})
		}
		return c.collect(c.query(t.Array.Query, s))
	case gojq.TermTypeUnary:
		c.count()
		return c.product([]*filter{c.term(t.Unary.Term, s)}, func(_ any, args []any) (any, error) {
			if n, ok := toNumber(args[0]); !ok {
				return nil, throw("%s cannot be negated", c.describe(args[0]))
			} else if t.Unary.Op == gojq.OpSub {
				return -n, nil
			}
			return args[0], nil
		})
	case gojq.TermTypeIf:
		f := c.query(t.If.Else, s)
		for _, branch := range slices.Backward(t.If.Elif) {
			f = choice(c.query(branch.Cond, s), c.query(branch.Then, s), f)
		}
		return choice(c.query(t.If.Cond, s), c.query(t.If.Then, s), f)
	case gojq.TermTypeTry:
		if t.Try.Catch == nil {
			return c.try(c.query(t.Try.Body, s), nil)
		}
		return c.try(c.query(t.Try.Body, s), c.query(t.Try.Catch, s))
	case gojq.TermTypeReduce:
		b := c.binder(t.Reduce.Patterns, s)
		return c.fold(c.query(t.Reduce.Query, s), b, c.query(t.Reduce.Start, s), c.query(t.Reduce.Update, b.scope), nil)
	case gojq.TermTypeForeach:
		b := c.binder(t.Foreach.Patterns, s)
		return c.fold(c.query(t.Foreach.Query, s), b, c.query(t.Foreach.Start, s), c.query(t.Foreach.Update, b.scope), c.query(t.Foreach.Extract, b.scope))
	case gojq.TermTypeLabel:
		body := c.query(t.Label.Body, s.with("*"+t.Label.Ident))
		return &filter{run: func(e *env, in any, p *trail, out emit) error {
			return stoppable(func(enough error) error { return body.run(&env{parent: e, value: enough}, in, p, out) })
		}}
	case gojq.TermTypeBreak:
		label, up := s.find("*" + t.Break)
		if label == nil {
			c.fail("the label %s is not defined", t.Break)
		}
		return &filter{run: func(e *env, _ any, _ *trail, _ emit) error { return e.up(up).value.(error) }}
	}
	return c.query(t.Query, s)
}

func (c *compiler) formatter(name string) *filter {
	return computed(func(_ *env, in any) (any, error) { return c.format(name, in) })
}

// text compiles a string, whose interpolations go through a format.
func (c *compiler) text(str *gojq.String, format string, s *scope) *filter {
	if str.Queries == nil {
		return constant(str.Str)
	}
	parts := each(str.Queries, func(q *gojq.Query) *filter {
		if q.Term != nil && q.Term.Type == gojq.TermTypeString {
			return c.query(q, s)
		}
		return c.pipe(c.query(q, s), c.formatter(format))
	})
	return c.product(parts, func(_ any, args []any) (any, error) { return c.join(args, "") })
}

func (c *compiler) object(o *gojq.Object, s *scope) *filter {
	var parts []*filter
	for _, pair := range o.KeyVals {
		c.count()
		key, value := c.memberKey(pair.Key, pair.KeyString, pair.KeyQuery, s), (*filter)(nil)
		switch isVariable := pair.Key != "" && pair.Key[0] == '$'; {
		case pair.Val != nil && isVariable:
			key, value = c.variable(pair.Key, s), c.query(pair.Val, s)
		case pair.Val != nil:
			value = c.query(pair.Val, s)
		case isVariable:
			value = c.variable(pair.Key, s)
		default:
			value = constant(vacant{}) // taken from the input, once the key is known
		}
		parts = append(parts, key, value)
	}
	slices.Reverse(parts)
	return c.product(parts, func(in any, args []any) (_ any, err error) {
		c.allocate(objectBytes + memberBytes*len(o.KeyVals))
		built := &object{members: make([]member, 0, len(o.KeyVals))}
		for i := len(args) - 1; i > 0; i -= 2 {
			key, ok := args[i].(string)
			if !ok {
				return nil, throw("Cannot use %s as object key", c.describe(args[i]))
			}
			value := args[i-1]
			if _, implied := value.(vacant); implied {
				if value, err = c.index(in, args[i]); err != nil {
					return nil, err
				}
			}
			built.put(key, value)
		}
		return built, nil
	})
}

func (c *compiler) memberKey(name string, str *gojq.String, q *gojq.Query, s *scope) *filter {
	switch {
	case str != nil:
		return c.text(str, "@text", s)
	case q != nil:
		return c.query(q, s)
	case name[0] == '$':
		return constant(name[1:])
	}
	return constant(name)
}
