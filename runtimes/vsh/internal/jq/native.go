package jq

import (
	_ "embed" // for the prelude
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

//go:embed prelude.jq
var prelude string

// fromPrelude returns a function that is written in jq, or nil.
func (c *compiler) fromPrelude(name, signature string) *scope {
	source := prelude
	for c.library[signature] == nil {
		at := strings.Index(source, "\ndef "+name)
		if at < 0 {
			break
		}
		line, _, _ := strings.Cut(source[at+1:], "\n")
		source = source[at+1:]
		q, err := gojq.Parse(line + " .")
		c.Must(err)
		if def := q.FuncDefs[0]; signatureOf(def) == signature {
			c.library[signature] = c.define(def, nil, false)
		}
	}
	return c.library[signature]
}

// native is a built-in function of the input and the values of its arguments, which it must not keep as a slice.
type native func(in any, args []any) (any, error)

// on makes a native for one type of input.
func on[T any](m *machine, complaint string, f func(in T, args []any) (any, error)) native {
	return func(in any, args []any) (any, error) {
		if typed, ok := in.(T); ok {
			return f(typed, args)
		}
		return nil, throw("%s %s", m.describe(in), complaint)
	}
}

func (c *compiler) allNatives() map[string]native {
	m := c.machine
	natives := map[string]native{
		"not/0":    func(in any, _ []any) (any, error) { return !truthy(in), nil },
		"type/0":   func(in any, _ []any) (any, error) { return typeOf(in), nil },
		"error/0":  func(in any, _ []any) (any, error) { return nil, thrown{in} },
		"length/0": m.length, "has/1": m.has, "add/0": m.add, "indices/1": m.indices, "reverse/0": m.reverse,
		"keys/0":          func(in any, _ []any) (any, error) { return m.keys(in, true) },
		"keys_unsorted/0": func(in any, _ []any) (any, error) { return m.keys(in, false) },
		"to_entries/0":    m.toEntries, "from_entries/0": m.fromEntries,
		"contains/1": func(in any, args []any) (any, error) {
			if typeOf(in) != typeOf(args[0]) {
				return nil, throw("%s and %s cannot have their containment checked", m.describe(in), m.describe(args[0]))
			}
			return m.contains(in, args[0], 0), nil
		},
		"flatten/1": func(in any, args []any) (any, error) {
			list, err := m.elements(in)
			if levels, ok := toNumber(args[0]); ok && levels >= 0 {
				return m.flatten([]any{}, list, integer(levels), 0), err
			}
			return nil, throw("flatten depth must not be negative")
		},
		"setpath/2": func(in any, args []any) (any, error) {
			keys, ok := args[0].([]any)
			if !ok {
				return nil, throw("Path must be specified as an array")
			}
			edit := editor{machine: m, root: in}
			err := edit.set(keys, args[1])
			return edit.root, err
		},
		"delpaths/1": func(in any, args []any) (any, error) {
			paths, ok := args[0].([]any)
			if !ok || slices.ContainsFunc(paths, func(v any) bool { return typeOf(v) != "array" }) {
				return nil, throw("Paths must be specified as an array of arrays")
			}
			return m.deletePaths(in, each(paths, asList), 0)
		},
		"debug/0":  func(in any, _ []any) (any, error) { return in, m.complain(m.toJSON([]any{"DEBUG:", in}) + "\n") },
		"stderr/0": func(in any, _ []any) (any, error) { return in, m.complain(m.toText(in)) },
		"halt_error/1": func(in any, args []any) (any, error) {
			code, _ := toNumber(args[0])
			if text, ok := in.(string); ok {
				m.Must(m.complain(text))
			} else {
				m.Must(m.complain(m.toJSON(in) + "\n"))
			}
			return nil, command.Exit(integer(code))
		},
		"input_filename/0":    func(any, []any) (any, error) { return m.inputs.fileName(), nil },
		"input_line_number/0": func(any, []any) (any, error) { return float64(m.inputs.line()), nil },
	}
	for _, name := range []string{"_sort/1", "_group/1", "_least/1", "_greatest/1"} {
		natives[name] = on(m, "cannot be sorted, as it is not an array", func(in, args []any) (any, error) { return m.arrange(name, in, args[0]) })
	}
	listed := sync.OnceValues(func() (any, error) { return builtins(natives) }) // shared, since it is not counted as it is made
	natives["builtins/0"] = func(any, []any) (any, error) { return listed() }
	m.addTextNatives(natives)
	m.addNumberNatives(natives)
	m.addTimeNatives(natives)
	return natives
}

func builtins(natives map[string]native) (any, error) {
	q, err := gojq.Parse(prelude + ".")
	if err != nil {
		return nil, err
	}
	names := slices.Concat(slices.Collect(maps.Keys(natives)), strings.Fields(generatorNames), each(q.FuncDefs, signatureOf))
	slices.Sort(names)
	return each(slices.DeleteFunc(names, func(name string) bool { return name[0] == '_' }), anyOf), nil
}

func signatureOf(def *gojq.FuncDef) string { return fmt.Sprintf("%s/%d", def.Name, len(def.Args)) }

func (m *machine) complain(text string) error {
	_, err := io.WriteString(m.call.Stderr, text)
	return err
}

func (m *machine) length(in any, _ []any) (any, error) {
	switch in := in.(type) {
	case bool:
		return nil, throw("%s has no length", m.describe(in))
	case string:
		return float64(utf8.RuneCountInString(in)), nil
	case []any:
		return float64(len(in)), nil
	case *object:
		return float64(in.size), nil
	}
	n, _ := toNumber(in)
	return math.Abs(n), nil
}

func (m *machine) has(in any, args []any) (any, error) {
	name, isName := args[0].(string)
	n, isNumber := toNumber(args[0])
	if o, ok := in.(*object); ok && isName {
		return o.find(name) >= 0, nil
	} else if list, ok := in.([]any); ok && isNumber || in == nil {
		return n >= 0 && n < float64(len(list)), nil
	}
	return nil, throw("Cannot check whether %s has a %s key", typeOf(in), typeOf(args[0]))
}

func (m *machine) keys(in any, sorted bool) ([]any, error) {
	switch in := in.(type) {
	case []any:
		return m.occurrences(len(in), func(int) bool { return true }), nil
	case *object:
		if m.allocate(memberBytes * in.size); sorted {
			return each(in.sortedKeys(), anyOf), nil
		}
		in.own()
		return each(in.members, func(m member) any { return m.key }), nil
	}
	return nil, throw("%s has no keys", m.describe(in))
}

func (m *machine) toEntries(in any, _ []any) (any, error) {
	keys, err := m.keys(in, false)
	values, _ := m.elements(in)
	m.allocate((objectBytes + memberBytes) * len(keys))
	for i, key := range keys {
		keys[i] = &object{members: []member{{"key", key}, {"value", values[i]}}, size: 2}
	}
	return keys, err
}

func (m *machine) fromEntries(in any, _ []any) (any, error) {
	entries, err := m.elements(in)
	m.allocate(objectBytes + memberBytes*len(entries))
	built := &object{}
	for _, entry := range entries {
		o, ok := entry.(*object)
		if !ok {
			return nil, cannotIndex(entry, "key")
		}
		pick := func(names ...string) (v any) {
			for i := 0; i < len(names) && v == nil; i++ {
				v = o.get(names[i])
			}
			return v
		}
		built.put(m.toText(pick("key", "k", "name", "Name", "K", "Key")), pick("value", "v", "Value"))
	}
	return built, err
}

func (m *machine) add(in any, _ []any) (sum any, err error) {
	list, err := m.elements(in)
	if len(list) > 0 && !slices.ContainsFunc(list, func(v any) bool { return typeOf(v) != "string" }) {
		return m.join(list, "")
	}
	for i := 0; i < len(list) && err == nil; i++ {
		mark := m.hold(sum)
		sum, err = m.operate(gojq.OpAdd, sum, list[i])
		m.release(mark)
	}
	return sum, err
}

func (m *machine) indices(in any, args []any) (any, error) {
	s, isText := in.(string)
	if part, ok := args[0].(string); ok && isText {
		rest := s
		return m.occurrences(utf8.RuneCountInString(s), func(int) bool {
			found := part != "" && strings.HasPrefix(rest, part)
			rest = rest[skipCharacters(rest, 1):]
			return found
		}), nil
	} else if in == nil {
		return nil, nil
	} else if typeOf(args[0]) == "array" {
		return m.index(in, args[0])
	}
	return m.index(in, []any{args[0]})
}

func (m *machine) reverse(in any, _ []any) (any, error) {
	if s, ok := in.(string); ok {
		m.allocate(5 * len(s))
		characters := []rune(s)
		slices.Reverse(characters)
		return string(characters), nil
	}
	list, ok := in.([]any)
	if !ok && in != nil {
		return nil, cannotIndex(in, 0.0)
	}
	m.allocate(elementBytes * len(list))
	list = slices.Clone(list)
	slices.Reverse(list)
	return list, nil
}

func (m *machine) flatten(out, list []any, levels, depth int) []any {
	m.descend(depth)
	for _, v := range list {
		if inner, ok := v.([]any); ok && depth < levels {
			out = m.flatten(out, inner, levels, depth+1)
		} else {
			m.allocate(elementBytes)
			out = append(out, v)
		}
	}
	return out
}

// arrange sorts, groups or picks from a list, by a list of keys.
func (m *machine) arrange(how string, list []any, by any) (any, error) {
	keys, _ := by.([]any)
	if len(keys) != len(list) {
		return nil, throw("%s cannot be sorted by %s", m.describe(list), m.describe(by))
	}
	m.allocate(2 * elementBytes * len(list))
	order := make([]int, len(list))
	for i := range order {
		order[i] = i
	}
	compare := func(i, j int) int {
		if c := m.compare(keys[i], keys[j], 0); c != 0 {
			m.Check()
			return c
		}
		return i - j
	}
	switch {
	case how == "_sort/1" || how == "_group/1":
		slices.SortFunc(order, compare)
	case len(list) == 0:
		return nil, nil
	case how == "_least/1":
		return list[slices.MinFunc(order, compare)], nil
	default:
		return list[slices.MaxFunc(order, compare)], nil
	}
	sorted, groups, start := each(order, func(i int) any { return list[i] }), []any{}, 0
	if how == "_sort/1" {
		return sorted, nil
	}
	for end := 1; end <= len(order); end++ {
		if end == len(order) || m.compare(keys[order[start]], keys[order[end]], 0) != 0 {
			groups, start = append(groups, slices.Clone(sorted[start:end])), end
		}
	}
	return groups, nil
}
