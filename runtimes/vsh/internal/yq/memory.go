package yq

import (
	"container/list"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/mikefarah/yq/v4/pkg/yqlib"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
)

const (
	// nodeBytes is about the size of a node, and resultBytes of its place among an operator's results.
	nodeBytes, resultBytes = 240, 128
	// maxDepth bounds the nesting of a value, and maxFrames that of operators, and with them Go's stack.
	maxDepth, maxFrames = 1000, 20_000
	maxIndent           = 16
	// huge is more than any limit, and small enough to add and multiply.
	huge = 1 << 50
)

// meter estimates the memory of an evaluation. Before an operator copies its input or an
// operand, the size is counted as pending. A census then finds what is still in use.
type meter struct {
	documents *list.List
	frames    []*frame
	// parsing is the estimate for the document that is being read.
	parsing, evals int
	// copiedAliases point to values that an assignment may have just put inside themselves.
	copiedAliases []*node
}

// frame is an operator that is under way.
type frame struct {
	expression *yqlib.ExpressionNode
	context    yqlib.Context
	// operands are the results that it has been given, and pending the copies that it may have made.
	operands []*node
	pending  int
	// largest is the size of the largest left operand, and matches the number of a pattern's matches.
	largest, matches int
	// longest and repeats are the longest string and the largest number that it has multiplied.
	longest, repeats int
}

// copying says whether an operator copies its input, and whether its operands. An unknown one does both.
func copying(e *yqlib.ExpressionNode) (input, operands bool) {
	kind := kindOf(e)
	switch kind {
	case "", "PIPE", "SHORT_PIPE", "UNION", "SELF", "TRAVERSE_PATH", "RECURSIVE_DESCENT", "SELECT", "IF_THEN", "IF_ELSE", "ALTERNATIVE", "REDUCE", "WITH", "EVAL",
		"AND", "OR", "NOT", "EQUALS", "NOT_EQUALS", "COMPARE", "LENGTH", "HAS", "TEST", "CONTAINS", "ANY", "ALL", "ANY_CONDITION", "ALL_CONDITION",
		"VALUE", "STRING_INT", "ENV", "NOW", "LOAD", "LOAD_STRING", "EMPTY", "DELETE", "SORT_KEYS", "IS_KEY", "LINE":
		return false, false
	case "TRAVERSE_ARRAY":
		return false, isSlice(e)
	case "ADD", "SUBTRACT", "MULTIPLY", "DIVIDE", "MODULO", "COLLECT", "CREATE_MAP", "MAP", "SET_PATH":
		return false, true
	}
	isGetter := strings.HasPrefix(kind, "GET_")
	return !isGetter && !strings.Contains(kind, "ASSIGN"), !isGetter
}

func product(a, b int) int { return int(min(float64(a)*float64(b), huge)) }

func (j *job) allocate(n int) {
	j.withCall(func(*command.Call) error { j.guard.Allocate(n); return nil })
}

// pend counts memory until the innermost operator returns.
func (j *job) pend(n int) {
	j.allocate(n)
	if len(j.frames) > 0 {
		j.frames[len(j.frames)-1].pending += n
	}
}

func (j *job) fits(n int) {
	j.withCall(func(c *command.Call) error { return c.Budget.Fits(int64(n)) })
}

func (j *job) checkDepth(depth int) {
	if depth > maxDepth {
		j.guard.Must(fmt.Errorf("a value is nested more than %d deep, or an alias is inside its own anchor", maxDepth))
	}
}

// extent is the size of a value with its aliases expanded.
type extent struct {
	bytes, nodes, depth int
	// printed is the size of its text, in the format that takes the most.
	printed int
	aliases bool
}

// measure also adds the targets of the value's aliases to targets, if any is given.
func (j *job) measure(n *node, targets ...*[]*node) extent {
	var anchors map[*node]extent
	var walk func(n *node, depth int) extent
	walk = func(n *node, depth int) extent {
		j.checkDepth(depth)
		text := len(n.Value) + len(n.HeadComment) + len(n.LineComment) + len(n.FootComment)
		e := extent{bytes: nodeBytes + text, nodes: 1 + strings.Count(n.Value, "\n"), printed: text}
		if n.Alias != nil {
			target, known := anchors[n.Alias]
			if !known {
				if target = walk(n.Alias, depth+1); anchors == nil {
					anchors = map[*node]extent{}
				}
				anchors[n.Alias] = target
				for _, list := range targets {
					*list = append(*list, n.Alias)
				}
			}
			j.checkDepth(depth + target.depth)
			target.aliases, target.depth = true, target.depth+1
			return target
		}
		for i, child := range n.Content {
			inner, prefix := walk(child, depth+1), maxIndent
			if n.Kind == yqlib.MappingNode && i%2 == 1 {
				prefix += len(n.Content[i-1].Value)
			} else if n.Kind == yqlib.SequenceNode {
				inner.bytes += nodeBytes // its index is a node too
			}
			e.bytes, e.nodes, e.printed = min(e.bytes+inner.bytes, huge), min(e.nodes+inner.nodes, huge), min(e.printed+inner.printed+product(inner.nodes, prefix), huge)
			e.depth, e.aliases = max(e.depth, inner.depth+1), e.aliases || inner.aliases
		}
		return e
	}
	return walk(n, 0)
}

// checkShape refuses a value that is too deep, or whose aliases loop or expand past the limit.
// The library follows aliases with no bound of its own.
func (j *job) checkShape(n *node) {
	if e := j.measure(n); e.aliases {
		j.fits(e.bytes)
	}
}

func (j *job) checkCopiedAliases() {
	for _, target := range j.copiedAliases {
		j.checkShape(target)
	}
	j.copiedAliases = nil
}

func (j *job) prepareToPrint(results *list.List, keepsAliases bool) {
	for _, n := range nodesOf(results) {
		e := j.measure(n)
		j.fits(e.bytes + e.printed)
		if e.aliases && !keepsAliases {
			j.allocate(e.bytes)
		}
	}
}

// padding is the size of the nulls that come before an index, which the library adds to a shorter sequence.
func padding(index string) int {
	n, _ := strconv.ParseInt(strings.ReplaceAll(index, "_", ""), 0, 64)
	if decimal, err := strconv.ParseInt(index, 10, 64); err == nil {
		n = decimal
	}
	return product(int(max(n, 0)), 2*nodeBytes)
}

// pendPadding is for an index into each of some values.
func (j *job) pendPadding(values []*node, index string) {
	size := padding(index)
	for _, n := range values {
		if n.Alias != nil {
			n = n.Alias
		}
		if missing := size - 2*nodeBytes*len(n.Content); missing > 0 && (n.Kind == yqlib.SequenceNode || n.Tag == "!!null") {
			j.pend(missing)
		}
	}
}

// enter is for an operator that is about to run.
func (j *job) enter(context yqlib.Context, e *yqlib.ExpressionNode) {
	if j.frames = append(j.frames, &frame{expression: e, context: context}); len(j.frames) > maxFrames {
		j.guard.Must(fmt.Errorf("operators are nested more than %d deep", maxFrames))
	}
	j.checkCopiedAliases()
	size, inputs := resultBytes, nodesOf(context.MatchingNodes)
	for _, values := range context.Variables { // each operator copies these lists
		size += resultBytes * values.Len()
	}
	if copies, _ := copying(e); copies {
		for _, n := range inputs {
			size = min(size+2*j.measure(n).bytes+j.growth(e, n), huge)
		}
	}
	j.pend(size)
	switch kindOf(e) {
	case "TRAVERSE_PATH":
		j.pendPadding(inputs, e.Operation.StringValue)
	case "RECURSIVE_DESCENT":
		for _, n := range inputs {
			j.pend(resultBytes * j.measure(n).nodes)
		}
	case "COLLECT_OBJECT":
		j.pendCombinations(inputs)
	}
}

// growth is what an operator makes of one input, beyond a copy.
func (j *job) growth(e *yqlib.ExpressionNode, n *node) int {
	switch kindOf(e) {
	case "DECODE":
		format := formatIn(e.Operation.StringValue)
		if format == "props" {
			j.allocateProperties(n.Value)
		}
		return parsedSize(n.Value, format)
	case "ENCODE", "TO_STRING":
		return 2 * j.measure(n).printed
	case "TO_ENTRIES", "WITH_ENTRIES":
		return 4 * nodeBytes * len(n.Content)
	case "PIVOT": // every row gets every column
		keys, widest := map[string]bool{}, 0
		for _, row := range n.Content {
			for i := 0; i < len(row.Content) && row.Kind == yqlib.MappingNode; i += 2 {
				keys[row.Content[i].Value] = true
			}
			widest = max(widest, len(row.Content))
		}
		return product(2*nodeBytes*len(n.Content), max(widest, len(keys)))
	}
	return 0
}

// pendCombinations counts the objects of {"a": (1, 2), "b": (3, 4)}. Each key comes with its choices for each input.
func (j *job) pendCombinations(keys []*node) {
	for i := 0; len(keys) > 0 && i < len(keys[0].Content); i++ {
		count, size := 1, 0
		for _, key := range keys {
			if i < len(key.Content) {
				choices := max(len(key.Content[i].Content), 1)
				count, size = product(count, choices), size+j.measure(key.Content[i]).bytes/choices
			}
		}
		j.pend(product(count-1, 2*size))
	}
}

// received is for the results of an expression, which go to the operator above it.
func (j *job) received(results []*node, e *yqlib.ExpressionNode) {
	j.checkCopiedAliases()
	if kindOf(e) == "DECODE" {
		for _, n := range results {
			j.checkShape(n)
		}
	}
	j.allocate(nodeBytes * len(results))
	if len(j.frames) == 0 {
		return
	}
	f, user := j.frames[len(j.frames)-1], e.Parent
	for kindOf(user) == "BLOCK" {
		user = user.Parent
	}
	kind, isLeft := kindOf(user), e.Parent != nil && e.Parent.LHS == e
	if kind == "SELECT" || kind == "REDUCE" && !isLeft || kind == "ASSIGN_VARIABLE" && !isLeft {
		return // these results are dropped at once, or become the input of the next operator
	}
	if _, copies := copying(user); !copies || kind == "ASSIGN" && isLeft {
		j.pend(resultBytes * len(results))
		if kind == "TRAVERSE_ARRAY" && !isLeft && len(results) > 0 {
			for _, index := range results[0].Content {
				j.pendPadding(f.operands, index.Value)
			}
		}
		f.operands = append(f.operands, results...)
		return
	}
	var aliased []*node
	total, most := 0, 0
	for i, n := range results {
		size := j.measure(n, &aliased).bytes
		if isLeft {
			f.largest = max(f.largest, size)
		}
		if strings.HasSuffix(kind, "_ASSIGN") { // as in +=, which copies for the operand, the sum and the assignment
			size *= 3
		}
		size += resultBytes + j.operandGrowth(f, kind, isLeft, n)
		if most = max(most, size); !isLeft && i > 0 { // the left operand is copied again for each further one on the right
			size += f.largest
		}
		total = min(total+size, huge)
	}
	if strings.Contains(kind, "ASSIGN") || kind == "SET_PATH" || kind == "MAP_VALUES" {
		if j.copiedAliases = aliased; !isLeft { // of several values that are assigned, only one stays
			j.fits(total)
			total = most
		}
	}
	j.pend(total)
}

// operandGrowth is what an operator makes with one operand, beyond a copy.
func (j *job) operandGrowth(f *frame, kind string, isLeft bool, operand *node) (size int) {
	inputs := func() []*node { return nodesOf(f.context.MatchingNodes) }
	switch kind {
	case "SET_PATH":
		if isLeft {
			j.checkDepth(len(operand.Content))
			for _, index := range operand.Content {
				size += padding(index.Value)
			}
		}
	case "MULTIPLY", "MULTIPLY_ASSIGN":
		// A string times a number repeats it, up to a limit of the library's.
		const longestRepeat = 10 << 20
		if operand.Tag == "!!int" {
			f.repeats = max(f.repeats, padding(operand.Value)/(2*nodeBytes))
		} else if operand.Tag != "!!float" {
			f.longest = max(f.longest, len(operand.Value))
		}
		size = min(product(f.repeats, f.longest), longestRepeat)
	case "DIVIDE":
		if isLeft && operand.Tag == "!!str" {
			size = product(len(operand.Value), 2*nodeBytes)
		}
	case "JOIN":
		for _, n := range inputs() {
			size += product(len(n.Content), len(operand.Value))
		}
	case "SPLIT":
		for _, n := range inputs() {
			size += product(strings.Count(n.Value, operand.Value), 2*nodeBytes)
		}
	case "SUBSTR", "MATCH", "CAPTURE":
		return j.patternGrowth(f, kind, isLeft, operand.Value)
	}
	return size
}

// patternGrowth is for sub(PATTERN; TEXT), match(PATTERN; "g") and capture(PATTERN; "g").
func (j *job) patternGrowth(f *frame, kind string, isPattern bool, operand string) int {
	inputs, text := nodesOf(f.context.MatchingNodes), 0
	for _, n := range inputs {
		text += len(n.Value)
	}
	if !isPattern {
		return product(f.matches, len(operand)) + product(text, strings.Count(operand, "$"))
	}
	pattern, err := regexp.Compile(operand)
	if err != nil {
		return 0 // the operator reports it
	}
	for _, n := range inputs {
		pattern.ReplaceAllStringFunc(n.Value, func(string) string { f.matches++; return "" })
	}
	if kind == "SUBSTR" {
		return 0
	}
	return product(f.matches, 10*nodeBytes*(1+pattern.NumSubexp()))
}

// countHeld counts all that the documents and the operators under way can reach.
func (m *meter) countHeld(total *guard.Census) {
	total.Bytes += m.parsing
	var todo []*node
	if m.documents != nil {
		todo = nodesOf(m.documents)
	}
	for _, f := range m.frames {
		total.Bytes += f.pending
		todo = append(append(todo, f.operands...), nodesOf(f.context.MatchingNodes)...)
		for _, values := range f.context.Variables {
			todo = append(todo, nodesOf(values)...)
		}
	}
	for seen := map[*node]bool{nil: true}; len(todo) > 0; {
		n := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; !seen[n] {
			seen[n], total.Bytes = true, total.Bytes+nodeBytes
			total.Text(n.Value)
			todo = append(append(todo, n.Key, n.Parent, n.Alias), n.Content...)
		}
	}
}
