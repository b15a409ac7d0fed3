package jq

import (
	"errors"

	"github.com/itchyny/gojq"
)

func (m *machine) pipe(left, right *filter) *filter {
	f := &filter{run: func(e *env, in any, p *trail, out emit) error {
		if left.one == nil || p != nil {
			return left.run(e, in, p, func(v any, p *trail) error { return m.run(right, e, v, p, out) })
		}
		v, err := left.one(e, in)
		if err != nil {
			return err
		}
		return m.run(right, e, v, nil, out)
	}}
	if left.one != nil && right.one != nil {
		f.one = func(e *env, in any) (any, error) {
			v, err := left.one(e, in)
			if err != nil {
				return nil, err
			}
			mark := m.hold(v)
			v, err = right.one(e, v)
			m.release(mark)
			return v, err
		}
	}
	return f
}

func choice(condition, then, otherwise *filter) *filter {
	pick := func(v any) *filter {
		if truthy(v) {
			return then
		}
		return otherwise
	}
	f := &filter{run: func(e *env, in any, p *trail, out emit) error {
		if condition.one == nil {
			return condition.run(e, in, nil, func(v any, _ *trail) error { return pick(v).run(e, in, p, out) })
		}
		v, err := condition.one(e, in)
		if err != nil {
			return err
		}
		return pick(v).run(e, in, p, out)
	}}
	if condition.one != nil && then.one != nil && otherwise.one != nil {
		f.one = func(e *env, in any) (any, error) {
			v, err := condition.one(e, in)
			if err != nil {
				return nil, err
			}
			return pick(v).one(e, in)
		}
	}
	return f
}

// try catches the errors of its body, and not those of what takes its outputs.
func (m *machine) try(body, handler *filter) *filter {
	return &filter{run: func(e *env, in any, p *trail, out emit) error {
		var later error
		err := body.run(e, in, p, func(v any, p *trail) error { later = out(v, p); return later })
		caught, ok := errors.AsType[thrown](err)
		switch {
		case !ok || later != nil:
			return err
		case handler == nil:
			return nil
		}
		return m.run(handler, e, caught.value, nil, out)
	}}
}

func alternative(left, right *filter) *filter {
	return &filter{run: func(e *env, in any, p *trail, out emit) error {
		found := false
		err := left.run(e, in, p, func(v any, p *trail) error {
			if !truthy(v) {
				return nil
			}
			found = true
			return out(v, p)
		})
		if err != nil || found {
			return err
		}
		return right.run(e, in, p, out)
	}}
}

func (m *machine) indexed(base, key *filter, optional bool) *filter {
	f := &filter{run: func(e *env, in any, p *trail, out emit) error {
		return key.values(e, in, func(k any) error {
			defer m.release(m.hold(k))
			return base.run(e, in, p, func(v any, p *trail) error {
				m.Check()
				if part, err := m.index(v, k); err == nil {
					return out(part, p.to(k))
				} else if !optional {
					return err
				}
				return nil
			})
		})
	}}
	if base.one != nil && key.one != nil && !optional {
		f.one = func(e *env, in any) (any, error) {
			k, err := key.one(e, in)
			if err == nil {
				mark := m.hold(k)
				in, err = base.one(e, in)
				m.release(mark)
			}
			if err != nil {
				return nil, err
			}
			return m.index(in, k)
		}
	}
	return f
}

func (m *machine) children(in any, p *trail, out emit) (err error) {
	switch in := in.(type) {
	case []any:
		for i := 0; i < len(in) && err == nil; i++ {
			if m.Check(); p == nil {
				err = out(in[i], nil)
			} else {
				err = out(in[i], p.to(float64(i)))
			}
		}
	case *object:
		for key, v := range in.all() {
			if err = out(v, p.to(key)); err != nil {
				break
			}
		}
	}
	return err
}

func (m *machine) iterate(optional bool) *filter {
	return &filter{run: func(_ *env, in any, p *trail, out emit) error {
		if !isContainer(in) && !optional {
			return throw("Cannot iterate over %s", m.describe(in))
		}
		return m.children(in, p, out)
	}}
}

func (m *machine) everything(in any, p *trail, out emit, depth int) error {
	m.descend(depth)
	if err := out(in, p); err != nil {
		return err
	}
	return m.children(in, p, func(v any, p *trail) error { return m.everything(v, p, out, depth+1) })
}

func (m *machine) collect(f *filter) *filter {
	return computed(func(e *env, in any) (any, error) {
		list := []any{}
		mark := m.hold(&list)
		err := f.run(e, in, nil, func(v any, _ *trail) error { m.push(&list, v); return nil })
		m.release(mark)
		return list, err
	})
}

// modify is |=, which deletes a place for which the update has no output.
func (m *machine) modify(places, update *filter) *filter {
	return computed(func(e *env, in any) (any, error) {
		edit := editor{machine: m, root: in}
		var dropped []any
		defer m.release(m.hold(&edit))
		m.hold(&dropped)
		err := m.eachPath(places, e, in, func(keys []any) error {
			old, err := m.getPath(edit.root, keys)
			if err != nil {
				return err
			}
			defer m.release(m.hold(keys))
			m.hold(old)
			var first any
			found := false
			err = stoppable(func(enough error) error {
				return update.values(e, old, func(v any) error { first, found = v, true; return enough })
			})
			if err != nil || !found {
				m.push(&dropped, keys)
				return err
			}
			return edit.set(keys, first)
		})
		if err != nil {
			return nil, err
		}
		return m.deletePaths(edit.root, each(dropped, asList), 0)
	})
}

// assign is = and the arithmetic updates, whose right side sees the whole input.
func (m *machine) assign(op gojq.Operator, places, operand *filter) *filter {
	op, updates := map[gojq.Operator]gojq.Operator{
		gojq.OpUpdateAdd: gojq.OpAdd, gojq.OpUpdateSub: gojq.OpSub, gojq.OpUpdateMul: gojq.OpMul,
		gojq.OpUpdateDiv: gojq.OpDiv, gojq.OpUpdateMod: gojq.OpMod, gojq.OpUpdateAlt: gojq.OpAlt,
	}[op]
	return &filter{run: func(e *env, in any, _ *trail, out emit) error {
		return operand.values(e, in, func(v any) error {
			// All the places are found first, as reading the input after a change would copy it.
			var found []any
			edit := editor{machine: m, root: in}
			mark := m.hold(v)
			defer m.release(mark)
			m.hold(&found)
			m.hold(&edit)
			if err := m.eachPath(places, e, in, func(keys []any) error { m.push(&found, keys); return nil }); err != nil {
				return err
			}
			for _, path := range found {
				m.settle()
				keys := asList(path)
				result, err := v, error(nil)
				if updates {
					if result, err = m.getPath(edit.root, keys); err == nil {
						result, err = m.operate(op, result, v)
					}
				}
				if err == nil {
					err = edit.set(keys, result)
				}
				if err != nil {
					return err
				}
			}
			m.release(mark)
			return out(edit.root, nil)
		})
	}}
}
