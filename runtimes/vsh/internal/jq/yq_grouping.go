package jq

import (
	"errors"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// yq groups operators unlike jq, and runs a filter even when nothing reaches it.
// This file refuses the filters for which that would give another answer.

// yqPrecedence is how tightly an operator binds in yq, or 0 for none. Equals group from the right.
func yqPrecedence(op gojq.Operator) int {
	switch op {
	case gojq.OpAnd, gojq.OpOr:
		return 1
	case gojq.OpEq, gojq.OpNe, gojq.OpLt, gojq.OpLe, gojq.OpGt, gojq.OpGe:
		return 2
	case gojq.OpAdd, gojq.OpSub, gojq.OpMul, gojq.OpDiv, gojq.OpMod, gojq.OpAlt:
		return 3
	}
	if isAssignment(op) {
		return 2
	}
	return 0
}

func isAssignment(op gojq.Operator) bool {
	return slices.Contains([]gojq.Operator{
		gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateSub, gojq.OpUpdateMul, gojq.OpUpdateDiv, gojq.OpUpdateMod, gojq.OpUpdateAlt,
	}, op)
}

// checkGrouping regroups q as yq does where that is what anyone means: "a + b + c"
// and ".a = b // c". Where else jq and yq group it differently, it refuses.
func (c *compiler) checkGrouping(q *gojq.Query) {
	if q.Op == gojq.OpPipe && len(q.Patterns) == 0 && (q.Left.Op == gojq.OpComma || q.Right.Op == gojq.OpComma) {
		c.fail(`"," beside "|" needs parentheses, as in "a | (b, c)" or "(a | b), c", since yq and jq group them differently`)
	}
	associative := slices.Contains([]gojq.Operator{gojq.OpAdd, gojq.OpMul, gojq.OpAnd, gojq.OpOr}, q.Op)
	for associative && q.Left.Op == q.Op || q.Op == gojq.OpAlt && isAssignment(q.Left.Op) {
		q.Left, q.Op, q.Right = q.Left.Left, q.Left.Op, &gojq.Query{Left: q.Left.Right, Op: q.Op, Right: q.Right}
	}
	refuse := func(first, second gojq.Operator) {
		c.fail(`"a %s b %s c" needs parentheses, since yq and jq group it differently`, first, second)
	}
	if own, left := yqPrecedence(q.Op), yqPrecedence(q.Left.Op); left != 0 && left <= own {
		refuse(q.Left.Op, q.Op)
	} else if right := yqPrecedence(q.Right.Op); right != 0 && right < own {
		refuse(q.Op, q.Right.Op)
	}
}

var errNoInput = errors.New(`nothing reached a constant, string or array after "|", which mikefarah's yq would print all the same; ` +
	`build the result from the input, as in .a + "text"`)

// printsWithoutInput reports whether yq may give a filter an output though it has no input.
func printsWithoutInput(q *gojq.Query) bool {
	switch {
	case q == nil:
		return false
	case len(q.Patterns) > 0:
		return printsWithoutInput(q.Right)
	case q.Op == gojq.OpPipe, q.Op == gojq.OpComma:
		return printsWithoutInput(q.Left) || printsWithoutInput(q.Right)
	case q.Term == nil:
		return printsWithoutInput(q.Left) && printsWithoutInput(q.Right)
	}
	switch t := q.Term; t.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber, gojq.TermTypeUnary, gojq.TermTypeString, gojq.TermTypeArray:
		return true
	case gojq.TermTypeQuery:
		return printsWithoutInput(t.Query)
	case gojq.TermTypeObject:
		return !slices.ContainsFunc(t.Object.KeyVals, func(entry *gojq.ObjectKeyVal) bool {
			return !printsWithoutInput(entry.Val) || entry.KeyQuery != nil && !printsWithoutInput(entry.KeyQuery)
		})
	case gojq.TermTypeFunc:
		return strings.HasPrefix(t.Func.Name, "$") || slices.Contains([]string{"env", "strenv", "now"}, t.Func.Name)
	default:
		return false
	}
}

// stages appends the filters of a pipeline to list, through parentheses too.
func (c *compiler) stages(list []*gojq.Query, q *gojq.Query) []*gojq.Query {
	switch c.count(); {
	case len(q.FuncDefs)+len(q.Patterns) > 0:
	case q.Op == gojq.OpPipe:
		c.checkGrouping(q)
		return c.stages(c.stages(list, q.Left), q.Right)
	case q.Term != nil && q.Term.Type == gojq.TermTypeQuery && len(q.Term.SuffixList) == 0:
		return c.stages(list, q.Term.Query)
	}
	return append(list, q)
}

// guardedPipeline is a pipeline that fails if nothing reaches a stage which [printsWithoutInput].
func (c *compiler) guardedPipeline(q *gojq.Query, s *scope) *filter {
	stages := c.stages(c.stages(nil, q.Left), q.Right)
	joined := c.query(stages[0], s)
	for _, stage := range stages[1:] {
		if joined.one == nil && printsWithoutInput(stage) {
			joined = c.mustOutput(joined)
		}
		joined = c.pipe(joined, c.query(stage, s))
	}
	return joined
}

func (m *machine) mustOutput(f *filter) *filter {
	return &filter{run: func(e *env, in any, p *trail, out emit) error {
		reached := false
		err := f.run(e, in, p, func(v any, p *trail) error {
			reached = true
			return out(v, p)
		})
		if err == nil && !reached {
			m.Must(errNoInput) // which no try or // may catch
		}
		return err
	}}
}

// expandMap returns [.[] | f] for a map(f) that needs a [compiler.guardedPipeline]
// over all the elements together, and nil for any other call.
func (c *compiler) expandMap(f *gojq.Func, s *scope) *gojq.Term {
	if !c.inYQ() || f.Name != "map" || len(f.Args) != 1 || f.Args[0].Op != gojq.OpPipe || !printsWithoutInput(f.Args[0]) {
		return nil
	} else if own, _ := s.find("map/1"); own != nil {
		return nil
	}
	elements := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeIdentity, SuffixList: []*gojq.Suffix{{Iter: true}}}}
	return &gojq.Term{Type: gojq.TermTypeArray, Array: &gojq.Array{Query: &gojq.Query{Left: elements, Op: gojq.OpPipe, Right: f.Args[0]}}}
}
