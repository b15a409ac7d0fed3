package jq

import "slices"

const generatorNames = "empty/0 select/1 map/1 path/1 getpath/1 limit/2 skip/2 inputs/0"

// generator returns a built-in function that takes filters, or has any number of outputs.
func (m *machine) generator(name string, args []*filter) *filter {
	var run func(e *env, in any, p *trail, out emit) error
	switch name {
	case "empty/0":
		run = func(*env, any, *trail, emit) error { return nil }
	case "select/1":
		return choice(args[0], identity(), m.generator("empty/0", nil))
	case "map/1":
		return m.collect(m.pipe(m.iterate(false), args[0]))
	case "path/1":
		run = func(e *env, in any, _ *trail, out emit) error {
			return m.eachPath(args[0], e, in, func(keys []any) error { return out(keys, nil) })
		}
	case "getpath/1":
		run = func(e *env, in any, p *trail, out emit) error {
			return args[0].values(e, in, func(v any) error { return m.follow(in, p, v, out) })
		}
	case "limit/2", "skip/2":
		run = func(e *env, in any, p *trail, out emit) error {
			return args[0].values(e, in, func(n any) error { return m.portion(name == "skip/2", n, args[1], e, in, p, out) })
		}
	case "_range/0":
		run = func(_ *env, in any, _ *trail, out emit) error { return m.count(in, out) }
	case "_unfold/1":
		run = func(e *env, in any, p *trail, out emit) error { return m.unfold(args[0], e, in, p, out) }
	case "inputs/0":
		run = func(_ *env, _ any, _ *trail, out emit) error {
			for {
				v, found, err := m.inputs.next()
				if err == nil && found {
					err = out(v, nil)
				}
				if err != nil || !found {
					return err
				}
			}
		}
	default:
		return nil
	}
	return &filter{run: run}
}

func (m *machine) follow(in any, p *trail, route any, out emit) error {
	keys, ok := route.([]any)
	if !ok {
		return throw("Path must be specified as an array")
	}
	v, err := m.getPath(in, keys)
	if err != nil {
		return err
	}
	defer m.release(m.hold(route))
	m.allocate(elementBytes * len(keys))
	for _, key := range keys {
		p = p.to(key)
	}
	return out(v, p)
}

// portion passes on the first n outputs of a filter or, with skip, the others.
func (m *machine) portion(skip bool, n any, f *filter, e *env, in any, p *trail, out emit) error {
	left, ok := toNumber(n)
	if !ok {
		return throw("%s is not a count", m.describe(n))
	} else if left == 0 && !skip {
		return nil
	}
	return stoppable(func(enough error) error {
		return f.run(e, in, p, func(v any, p *trail) error {
			if left--; skip && left >= 0 {
				return nil
			} else if err := out(v, p); err != nil || skip || left > 0 || left <= -1 {
				return err
			}
			return enough
		})
	})
}

func (m *machine) count(limits any, out emit) (err error) {
	list, _ := limits.([]any)
	if len(list) != 3 || slices.ContainsFunc(list, func(v any) bool { return typeOf(v) != "number" }) {
		return throw("Range bounds must be numeric")
	}
	n := each(list, func(v any) float64 { n, _ := toNumber(v); return n })
	for at, round := n[0], int64(1); err == nil && (n[2] > 0 && at < n[1] || n[2] < 0 && at > n[1]); at, round = at+n[2], round+1 {
		m.Round(round)
		err = out(at, nil)
	}
	return err
}

// unfold is recurse(f) as a loop, so that while and until need no stack.
// An error of f comes after the outputs that f had before it.
func (m *machine) unfold(f *filter, e *env, in any, p *trail, out emit) error {
	todo := []place{{in, p}}
	defer m.release(m.hold(&todo))
	for round := int64(1); len(todo) > 0; round++ {
		m.Round(round)
		last := len(todo) - 1
		next := todo[last]
		if err, failed := next.value.(error); failed {
			return err
		} else if err := out(next.value, next.path); err != nil {
			return err
		}
		todo[last], todo = place{}, todo[:last]
		err := m.run(f, e, next.value, next.path, func(v any, p *trail) error {
			m.allocate(3 * elementBytes)
			todo = append(todo, place{v, p})
			m.settle()
			return nil
		})
		if err != nil {
			todo = append(todo, place{value: err})
		}
		slices.Reverse(todo[last:])
	}
	return nil
}
