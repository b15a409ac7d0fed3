package jq

import (
	"encoding/csv"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"
)

// A filter of yq is parsed as jq's. This file has the operators and functions
// that mean something else in mikefarah's yq. They hold for the user's filter
// only: the prelude keeps jq's meanings.

// yqPrefix starts the name of a function that takes the place of jq's.
const yqPrefix = "_yq_"

func (c *compiler) inYQ() bool { return c.yq && !c.inPrelude }

// comparesJQType tells a comparison such as type == "object", in which type can only be meant as in jq.
func comparesJQType(q *gojq.Query) bool {
	return (q.Op == gojq.OpEq || q.Op == gojq.OpNe) && q.Left.Term != nil && q.Left.Term.Func != nil && q.Right.Term != nil && q.Right.Term.Str != nil &&
		q.Left.String() == "type" && slices.Contains(typeNames[:], q.Right.Term.Str.Str)
}

// yqBinary returns nil for an operator that is as in jq.
func (c *compiler) yqBinary(op gojq.Operator, left, right *filter) *filter {
	var operate func(a, b any) (any, error)
	switch op {
	case gojq.OpEq, gojq.OpNe:
		operate = func(a, b any) (any, error) {
			if isContainer(a) && isContainer(b) {
				return nil, throw("only scalars can be compared; compare the length, or what @json makes of each side")
			}
			equal := a == nil && b == nil || a != nil && !isContainer(a) && !isContainer(b) && c.wildcardMatch(c.toText(b), c.toText(a))
			return equal == (op == gojq.OpEq), nil
		}
	case gojq.OpLt, gojq.OpLe, gojq.OpGt, gojq.OpGe:
		operate = func(a, b any) (any, error) {
			if (a == nil) != (b == nil) {
				return false, nil
			} else if rank(a) != rank(b) || isContainer(a) {
				return nil, throw("%s and %s cannot be compared", c.describe(a), c.describe(b))
			}
			return c.operate(op, a, b)
		}
	case gojq.OpAdd:
		operate = func(a, b any) (any, error) {
			if c.tagOf(a) == "!!timestamp" {
				return nil, throw("adding to a date is not supported")
			}
			return c.operate(op, a, b)
		}
	default:
		return nil
	}
	return c.product([]*filter{left, c.unwound(right)}, func(_ any, args []any) (any, error) { return operate(args[0], args[1]) })
}

// wildcardMatch takes * for any bytes and ? for one.
func (m *machine) wildcardMatch(pattern, s string) bool {
	star, resume := -1, 0
	for p, i := 0, 0; p < len(pattern) || i < len(s); {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, i+1
			p++
		case p < len(pattern) && i < len(s) && (pattern[p] == '?' || pattern[p] == s[i]):
			p, i = p+1, i+1
		case star >= 0 && resume <= len(s):
			m.Check()
			p, i = star, resume
		default:
			return false
		}
	}
	return true
}

// matchingKeys gives the keys of its input that a key with wildcards stands for, or else that key.
func (m *machine) matchingKeys(base, key *filter, optional bool) *filter {
	return &filter{run: func(e *env, in any, p *trail, out emit) error {
		return key.values(e, in, func(k any) error {
			defer m.release(m.hold(k))
			return base.run(e, in, p, func(v any, p *trail) error {
				defer m.release(m.hold(v))
				keys := []any{k}
				if pattern, ok := k.(string); ok && typeOf(v) == "object" && strings.ContainsAny(pattern, "*?") {
					all, _ := m.keys(v, false) // an object has keys
					if all = slices.DeleteFunc(all, func(name any) bool { return !m.wildcardMatch(pattern, name.(string)) }); len(all) > 0 {
						keys = all
					}
				}
				for _, k := range keys {
					if err := m.indexed(identity(), constant(k), optional).run(e, v, p, out); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}}
}

// yqFormat is [machine.format] as yq has it.
func (m *machine) yqFormat(name string, in any) (any, error) {
	list, isList := in.([]any)
	switch {
	case name == "@uri":
		m.allocate(3 * len(m.toText(in)))
		return url.QueryEscape(m.toText(in)), nil
	case name == "@urid":
		return m.format(name, strings.ReplaceAll(m.toText(in), "+", " "))
	case name == "@sh" && typeOf(in) == "string":
		// Quotes open at the first byte that needs them, and close only for a quote.
		m.allocate(4 * len(in.(string)))
		return strings.Join(each(strings.Split(in.(string), "'"), func(part string) string {
			if at := unsafeInShell.FindStringIndex(part); at != nil {
				return part[:at[0]] + "'" + part[at[0]:] + "'"
			}
			return part
		}), `\'`), nil
	case (name == "@csv" || name == "@tsv") && isList && !slices.ContainsFunc(list, isContainer):
		var out strings.Builder
		w := csv.NewWriter(&out)
		if name == "@tsv" {
			w.Comma = '\t'
		}
		err := w.WriteAll([][]string{each(list, func(v any) string {
			text := m.toText(v)
			m.allocate(elementBytes + 2*len(text))
			return text
		})})
		return strings.TrimSuffix(out.String(), "\n"), err
	}
	return m.format(name, in)
}

var (
	unsafeInShell  = regexp.MustCompile(`[^\w@%+=:,./-]`)
	groupReference = regexp.MustCompile(`\$(\$|\w+|\{\w+\})`)
)

// expandGroups puts the groups of a match in the place of $1, ${name} and the like.
func (m *machine) expandGroups(template string, match *object) string {
	groups := append([]any{match}, match.get("captures").([]any)...)
	return groupReference.ReplaceAllStringFunc(template, func(reference string) string {
		name := strings.Trim(reference[1:], "{}")
		for i, group := range groups {
			if group := group.(*object); name == strconv.Itoa(i) || group.get("name") == name {
				text, _ := group.get("string").(string)
				m.allocate(2 * len(text))
				return text
			}
		}
		if name == "$" {
			return name
		}
		return ""
	})
}

func (m *machine) addDialectNatives(natives map[string]native) {
	natives["tag/0"] = func(in any, _ []any) (any, error) { return m.tagOf(in), nil }
	natives[yqPrefix+"type/0"] = natives["tag/0"]
	natives[yqPrefix+"length/0"] = func(in any, _ []any) (any, error) {
		if in == nil || isContainer(in) {
			return m.length(in, nil)
		}
		return float64(len(m.toText(in))), nil
	}
	for name, change := range map[string]func(string) string{"upcase/0": strings.ToUpper, "downcase/0": strings.ToLower} {
		natives[name] = on(m, "has no case", func(s string, _ []any) (any, error) {
			m.allocate(len(s))
			return change(s), nil
		})
	}
	natives["to_json/1"] = func(in any, args []any) (any, error) {
		width, ok := toNumber(args[0])
		if !ok || width < 0 || width > 7 {
			return nil, throw("the indentation must be a number from 0 to 7")
		}
		e := encoder{machine: m, style: style{indent: strings.Repeat(" ", int(width))}}
		if e.value(in, 0); e.indent != "" {
			e.out = append(e.out, '\n')
		}
		return ownText(e.out), nil
	}
	natives["_expand/1"] = on(m, "cannot be a replacement", func(template string, args []any) (any, error) {
		match, ok := args[0].(*object)
		if !ok || typeOf(match.get("captures")) != "array" {
			return nil, throw("%s is not a match", m.describe(args[0]))
		}
		return m.expandGroups(template, match), nil
	})
}
