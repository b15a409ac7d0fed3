package jq

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

func (c *compiler) variable(name string, s *scope) *filter {
	if entry, up := s.find(name); entry != nil {
		return computed(func(e *env, _ any) (any, error) { return e.up(up).value, nil })
	}
	v, defined := c.globals[name]
	if !defined {
		c.fail("%s is not defined", name)
	}
	return constant(v)
}

// define compiles a function, and returns the scope that has it. A parameter $x is a filter x too.
func (c *compiler) define(def *gojq.FuncDef, s *scope, counts bool) *scope {
	s = &scope{parent: s, name: signatureOf(def), body: &filter{}, params: def.Args, counts: counts}
	inner, before := s, c.terms
	for _, param := range def.Args {
		c.count()
		inner = inner.with(strings.TrimPrefix(param, "$") + "/0")
	}
	for _, param := range def.Args {
		if param[0] == '$' {
			inner = inner.with(param)
		}
	}
	s.body.run, s.body.terms = c.query(def.Body, inner).run, c.terms-before
	return s
}

func (c *compiler) function(f *gojq.Func, s *scope) *filter {
	if f.Name[0] == '$' {
		return c.variable(f.Name, s)
	}
	name := fmt.Sprintf("%s/%d", f.Name, len(f.Args))
	entry, up := s.find(name)
	if entry != nil && entry.body == nil {
		return &filter{run: func(e *env, in any, p *trail, out emit) error {
			argument := e.up(up)
			return c.invoke(argument.filter, argument.caller, in, p, out)
		}}
	}
	args := each(f.Args, func(q *gojq.Query) *filter {
		before := c.terms
		compiled := *c.query(q, s)
		compiled.terms = c.terms - before
		return &compiled
	})
	if entry != nil {
		return c.apply(entry, up, args)
	}
	if entry = c.fromPrelude(f.Name, name); entry != nil {
		return c.apply(entry, 0, args)
	} else if generator := c.generator(name, args); generator != nil {
		return generator
	} else if c.natives[name] == nil {
		c.fail("%s is not defined", name)
	}
	return c.product(args, c.natives[name])
}

func (m *machine) apply(f *scope, up int, args []*filter) *filter {
	var enter func(i int, inner, caller *env, in any, p *trail, out emit) error
	enter = func(i int, inner, caller *env, in any, p *trail, out emit) error {
		for ; i < len(args); i++ {
			if next := i + 1; f.params[i][0] == '$' {
				return args[i].values(caller, in, func(v any) error {
					defer m.release(m.hold(v))
					return enter(next, &env{parent: inner, value: v}, caller, in, p, out)
				})
			}
		}
		if !f.counts {
			return m.invoke(f.body, inner, in, p, out)
		}
		m.depth++
		m.Must(m.call.Budget.Depth(int64(m.depth)))
		depth := m.depth
		err := m.invoke(f.body, inner, in, p, func(v any, p *trail) error {
			within := m.depth
			m.depth = depth - 1 // what follows a call is not within it
			err := out(v, p)
			m.depth = within
			return err
		})
		m.depth--
		return err
	}
	return &filter{run: func(e *env, in any, p *trail, out emit) error {
		inner := e.up(up)
		for _, arg := range args {
			inner = &env{parent: inner, filter: arg, caller: e}
		}
		return enter(0, inner, e, in, p, out)
	}}
}

// binder takes values apart into variables.
type binder struct {
	*machine
	scope    *scope
	names    []string
	patterns []*pattern // the alternatives of ?//
}

// pattern sets a variable, if slot is not negative, and passes parts of the value on.
type pattern struct {
	slot  int
	keys  []*filter
	parts []*pattern
}

func (c *compiler) binder(patterns []*gojq.Pattern, s *scope) *binder {
	b := &binder{machine: c.machine, scope: s}
	slot := func(name string) int {
		if !strings.HasPrefix(name, "$") {
			return -1
		} else if !slices.Contains(b.names, name) {
			b.names, b.scope = append(b.names, name), b.scope.with(name)
		}
		return slices.Index(b.names, name)
	}
	var compile func(*gojq.Pattern) *pattern
	compile = func(from *gojq.Pattern) *pattern {
		c.count()
		p := &pattern{slot: slot(from.Name)}
		for i, element := range from.Array {
			p.keys, p.parts = append(p.keys, constant(float64(i))), append(p.parts, compile(element))
		}
		for _, m := range from.Object {
			key := c.memberKey(m.Key, m.KeyString, m.KeyQuery, s)
			if p.keys, p.parts = append(p.keys, key), append(p.parts, &pattern{slot: slot(m.Key)}); m.Val != nil {
				p.keys, p.parts = append(p.keys, key), append(p.parts, compile(m.Val))
			}
		}
		return p
	}
	b.patterns = each(patterns, compile)
	return b
}

func (b *binder) bind(e *env, v any, body func(*env) error) (err error) {
	defer b.release(b.hold(v))
	if b.Check(); len(b.patterns) == 1 && b.patterns[0].parts == nil {
		return body(&env{parent: e, value: v})
	}
	for _, p := range b.patterns {
		values := make([]any, len(b.names))
		err = b.match(p, 0, e, v, values, func() error {
			inner := e
			for _, value := range values {
				inner = &env{parent: inner, value: value}
			}
			return body(inner)
		})
		if _, failed := errors.AsType[thrown](err); !failed {
			break
		}
	}
	return err
}

func (b *binder) match(p *pattern, i int, e *env, v any, values []any, then func() error) error {
	if b.Check(); p.slot >= 0 {
		values[p.slot] = v
	}
	if i == len(p.parts) {
		return then()
	}
	return p.keys[i].values(e, v, func(key any) error {
		part, err := b.index(v, key)
		if err != nil {
			return err
		}
		defer b.release(b.hold(part))
		return b.match(p.parts[i], 0, e, part, values, func() error { return b.match(p, i+1, e, v, values, then) })
	})
}

// fold is foreach or, without extract, reduce.
func (m *machine) fold(source *filter, b *binder, start, update, extract *filter) *filter {
	return &filter{run: func(e *env, in any, p *trail, out emit) error {
		return start.run(e, in, p, func(first any, at *trail) error {
			state := place{first, at}
			defer m.release(m.hold(&state))
			step := func(inner *env) error {
				before := state
				if update.one != nil && extract == nil && before.path == nil {
					var err error
					state.value, err = update.one(inner, before.value)
					return err
				}
				state = place{}
				return m.run(update, inner, before.value, before.path, func(v any, p *trail) error {
					if state = (place{v, p}); extract == nil {
						return nil
					}
					return extract.run(inner, v, p, out)
				})
			}
			if err := source.values(e, in, func(v any) error { return b.bind(e, v, step) }); err != nil || extract != nil {
				return err
			}
			return out(state.value, state.path)
		})
	}}
}
