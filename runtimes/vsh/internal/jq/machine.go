package jq

import (
	"fmt"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// These bound Go's stack, whatever the limits are.
const (
	maxValueDepth = 10_000
	maxTerms      = 100_000 // of a program
	maxActive     = 300_000 // terms of the calls under way
)

// machine is what all the filters of a program share.
type machine struct {
	guard.Guard
	memory
	call *command.Call

	inputs        *inputs
	depth, active int
	stackTerms    int // for which Go's stack is counted
	patterns      map[string]*regex.Regexp
}

// descend is for a step into a value.
func (m *machine) descend(depth int) {
	if m.Check(); depth > maxValueDepth {
		m.Must(fmt.Errorf("a value is nested more than %d deep", maxValueDepth))
	}
}

// emit takes one output of a filter. An error from it ends the filter, and is passed up.
type emit func(v any, p *trail) error

// filter is a compiled expression.
type filter struct {
	run func(e *env, in any, p *trail, out emit) error
	// one is a quicker way to a filter that always has one output, or nil.
	one func(e *env, in any) (any, error)
	// terms is the size of a function's body or argument.
	terms int
}

// env is the variables, labels and filter arguments in sight, innermost first.
type env struct {
	parent *env
	value  any
	// An argument that is a filter runs in the env of its caller.
	filter *filter
	caller *env
}

func (e *env) up(n int) *env {
	for range n {
		e = e.parent
	}
	return e
}

// computed makes a filter of a function with one output, which has no path.
func computed(one func(e *env, in any) (any, error)) *filter {
	return &filter{one: one, run: func(e *env, in any, _ *trail, out emit) error {
		v, err := one(e, in)
		if err != nil {
			return err
		}
		return out(v, nil)
	}}
}

func constant(v any) *filter { return computed(func(*env, any) (any, error) { return v, nil }) }

func identity() *filter {
	return &filter{
		run: func(_ *env, in any, p *trail, out emit) error { return out(in, p) },
		one: func(_ *env, in any) (any, error) { return in, nil },
	}
}

// values visits the outputs of a filter, without their paths.
func (f *filter) values(e *env, in any, visit func(any) error) error {
	if f.one == nil {
		return f.run(e, in, nil, func(v any, _ *trail) error { return visit(v) })
	}
	v, err := f.one(e, in)
	if err != nil {
		return err
	}
	return visit(v)
}

// run runs a filter on a value that nothing else may hold.
func (m *machine) run(f *filter, e *env, in any, p *trail, out emit) error {
	m.Check()
	mark := m.hold(in)
	err := f.run(e, in, p, out)
	m.release(mark)
	return err
}

// stop is the error that ends a generator early. Each use has its own.
type stop struct{ _ byte }

func (*stop) Error() string { return "break outside its label" }

// stoppable runs a generator that may return the error which it is given.
func stoppable(run func(enough error) error) error {
	enough := &stop{}
	if err := run(enough); err != enough { //nolint:errorlint // it is never wrapped, and this is hot
		return err
	}
	return nil
}

// invoke runs the body of a function, or an argument.
func (m *machine) invoke(f *filter, e *env, in any, p *trail, out emit) error {
	if m.active += f.terms + 1; m.active > m.stackTerms {
		m.reserveStack()
	}
	m.Check()
	err := f.run(e, in, p, out)
	m.active -= f.terms + 1
	return err
}

// reserveStack counts Go's stack at its deepest, a little ahead of the calls.
func (m *machine) reserveStack() {
	if m.active > maxActive {
		m.Must(fmt.Errorf("the calls under way hold more than %d terms", maxActive))
	}
	terms := min(m.active+m.active/8, maxActive)
	m.Must(m.call.Reserve(int64(termBytes * (terms - m.stackTerms))))
	m.stackTerms = terms
}

// product calls a function with each combination of the outputs of filters. The last varies slowest.
func (m *machine) product(args []*filter, f func(in any, args []any) (any, error)) *filter {
	single := true
	for _, arg := range args {
		single = single && arg.one != nil
	}
	if single {
		return computed(func(e *env, in any) (v any, err error) {
			mark := len(m.roots)
			for range args {
				m.hold(nil)
			}
			for i := len(args) - 1; i >= 0 && err == nil; i-- {
				v, err = args[i].one(e, in)
				m.roots[mark+i] = v
			}
			if m.settle(); err == nil {
				v, err = f(in, m.roots[mark:])
			}
			m.release(mark)
			return v, err
		})
	}
	return &filter{run: func(e *env, in any, _ *trail, out emit) error {
		values := make([]any, len(args))
		defer m.release(m.hold(&values))
		var choose func(i int) error
		choose = func(i int) error {
			if m.Check(); i >= 0 {
				return args[i].values(e, in, func(v any) error { values[i] = v; return choose(i - 1) })
			}
			m.settle()
			v, err := f(in, values)
			if err != nil {
				return err
			}
			return out(v, nil)
		}
		return choose(len(args) - 1)
	}}
}

// unwound holds back each output of a filter until the next or the end. What follows
// then runs on a shallow stack, without which f(n-1) + f(n-2) would nest all its calls.
func (m *machine) unwound(f *filter) *filter {
	if f.one != nil {
		return f
	}
	return &filter{run: func(e *env, in any, _ *trail, out emit) error {
		var held place
		holding := false
		defer m.release(m.hold(&held))
		err := f.run(e, in, nil, func(v any, _ *trail) error {
			if holding {
				mark := m.hold(v)
				err := out(held.value, nil)
				if m.release(mark); err != nil {
					holding = false
					return err
				}
			}
			held.value, holding = v, true
			return nil
		})
		if holding {
			if err := out(held.value, nil); err != nil {
				return err
			}
		}
		return err
	}}
}
