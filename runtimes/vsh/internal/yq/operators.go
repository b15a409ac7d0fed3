package yq

import (
	"container/list"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/a8m/envsubst/parse"
	"github.com/mikefarah/yq/v4/pkg/yqlib"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
)

// maxExpression bounds the text of an expression, whose parsing cannot be interrupted.
const maxExpression = 256 << 10

// envsubstMu is held while an expression that has envsubst is parsed, since the lexer renames that operator in a global.
var envsubstMu sync.Mutex

// operator evaluates one node of an expression.
type operator func(yqlib.Context, *yqlib.ExpressionNode) (yqlib.Context, error)

func scalar(tag, value string) *node { return &node{Kind: yqlib.ScalarNode, Tag: tag, Value: value} }

func nodesOf(l *list.List) (nodes []*node) {
	for e := l.Front(); e != nil; e = e.Next() {
		nodes = append(nodes, e.Value.(*node))
	}
	return nodes
}

// kindOf is the library's name for the operator of an expression, or "" for nil.
func kindOf(e *yqlib.ExpressionNode) string {
	if e == nil {
		return ""
	}
	return e.Operation.OperationType.Type
}

// parse returns an expression with its operators wrapped.
func (j *job) parse(source string) *yqlib.ExpressionNode {
	if len(source) > maxExpression {
		j.guard.Must(fmt.Errorf("an expression is longer than %d bytes; put data in a file, and load it", maxExpression))
	}
	j.allocate(64 * len(source))
	if strings.Contains(source, "envsubst") {
		envsubstMu.Lock()
		defer envsubstMu.Unlock()
	}
	e, err := yqlib.ExpressionParser.ParseExpression(source)
	j.guard.Must(err)
	j.wrap(e)
	return e
}

func (j *job) evaluate(context yqlib.Context, e *yqlib.ExpressionNode) yqlib.Context {
	result, err := yqlib.NewDataTreeNavigator().GetMatchingNodes(context, e)
	j.guard.Must(err)
	return result
}

// isSlice reports whether an expression is like .[1:3].
func isSlice(e *yqlib.ExpressionNode) bool {
	return kindOf(e) == "TRAVERSE_ARRAY" && e.RHS != nil && kindOf(e.RHS.RHS) == "CREATE_MAP"
}

// isSyntax reports whether a node only holds the parts of the operator above it. The library
// knows such a node by the address of its type, which must therefore stay.
func isSyntax(e *yqlib.ExpressionNode) bool {
	kind := kindOf(e)
	return kind == "BLOCK" || kind == "ASSIGN_VARIABLE" || kind == "UNION" && kindOf(e.Parent) == "WITH_DATE_TIME_FORMAT" ||
		kind == "CREATE_MAP" && e.Parent != nil && isSlice(e.Parent.Parent) && e.Parent.Parent.RHS == e.Parent
}

func (j *job) wrap(e *yqlib.ExpressionNode) {
	if e == nil {
		return
	}
	j.wrap(e.LHS)
	j.wrap(e.RHS)
	if !isSyntax(e) {
		operation, kind := *e.Operation, *e.Operation.OperationType
		kind.Handler = wrapped(j, kind.Handler, j.replacement(e))
		operation.OperationType, e.Operation = &kind, &operation
	}
}

// wrapped is generic only because the type of the navigator has no exported name.
func wrapped[Navigator any](j *job, original func(Navigator, yqlib.Context, *yqlib.ExpressionNode) (yqlib.Context, error), own operator) func(Navigator, yqlib.Context, *yqlib.ExpressionNode) (yqlib.Context, error) {
	return func(d Navigator, context yqlib.Context, e *yqlib.ExpressionNode) (result yqlib.Context, err error) {
		j.enter(context, e)
		if own != nil {
			result, err = own(context, e)
		} else {
			result, err = original(d, context, e)
		}
		if j.frames = slices.Delete(j.frames, len(j.frames)-1, len(j.frames)); err == nil {
			j.useShellZone(result, e)
			j.received(nodesOf(result.MatchingNodes), e)
		}
		return result, err
	}
}

// replacement returns what takes the place of an operator that would reach the host, or parse an expression of its own.
func (j *job) replacement(e *yqlib.ExpressionNode) operator {
	word := e.Operation.StringValue
	switch kind := kindOf(e); {
	case kind == "SYSTEM":
		j.guard.Must(errors.New("the operator system is not supported; pipe into the command instead"))
	case kind == "ENV":
		return j.env
	case strings.HasPrefix(kind, "ENVSUBST"):
		return forEach(func(_ yqlib.Context, n *node) *node { return j.envsubst(n, word) })
	case kind == "LOAD" || kind == "LOAD_STRING":
		return forEach(func(context yqlib.Context, n *node) *node { return j.load(context.SingleReadonlyChildContext(n), e) })
	case kind == "NOW":
		return func(context yqlib.Context, _ *yqlib.ExpressionNode) (yqlib.Context, error) {
			return context.SingleChildContext(scalar("!!timestamp", time.Now().In(j.zone()).Format(time.RFC3339))), nil
		}
	case kind == "EVAL":
		return j.eval
	case kind == "STRING_INT" && strings.Contains(word, `\(`):
		return j.interpolation(word)
	case kind == "ENCODE":
		_, digits, _ := strings.Cut(strings.TrimSuffix(word, ")"), "(") // as in to_json(4)
		if width, _ := strconv.Atoi(digits); width > maxIndent {
			j.guard.Must(fmt.Errorf("the indentation must be a number from 0 to %d", maxIndent))
		}
	}
	return nil
}

func forEach(f func(yqlib.Context, *node) *node) operator {
	return func(context yqlib.Context, _ *yqlib.ExpressionNode) (yqlib.Context, error) {
		results := list.New()
		for _, n := range nodesOf(context.MatchingNodes) {
			results.PushBack(f(context, n))
		}
		return context.ChildContext(results), nil
	}
}

func (j *job) zone() *time.Location { return datetime.Zone(j.call.Getenv("TZ")) }

// useShellZone puts the shell's time zone where the library has used, or would use, the host's.
func (j *job) useShellZone(result yqlib.Context, e *yqlib.ExpressionNode) {
	if kindOf(e) != "FROM_UNIX" && kindOf(e.Parent) != "TIMEZONE" {
		return
	}
	for _, n := range nodesOf(result.MatchingNodes) {
		if when, err := time.Parse(time.RFC3339, n.Value); err == nil && kindOf(e) == "FROM_UNIX" {
			n.Value = when.In(j.zone()).Format(time.RFC3339)
		} else if strings.EqualFold(n.Value, "local") || strings.Contains(n.Value, "localtime") {
			j.guard.Must(errors.New(`tz("Local") is not supported; name the zone`))
		}
	}
}

func (j *job) env(context yqlib.Context, e *yqlib.ExpressionNode) (yqlib.Context, error) {
	name := e.Operation.CandidateNode.Value
	result := scalar("!!str", j.call.Getenv(name))
	if e.Operation.Preferences == j.envSettings() {
		if result.Value == "" {
			return context, fmt.Errorf("value for env variable '%v' not provided in env()", name)
		}
		j.decodeFile("env("+name+")", strings.NewReader(result.Value), "yaml", yqlib.NewYamlDecoder(yqlib.NewDefaultYamlPreferences()), func(n *node) {
			if n.GetDocument() == 0 {
				result = n
			}
		})
	}
	return context.SingleChildContext(result), nil
}

// envSettings returns the settings that the parser gives env, which are all that tell it from strenv.
func (j *job) envSettings() any {
	e, err := yqlib.ExpressionParser.ParseExpression("env(a)")
	j.guard.Must(err)
	return e.Operation.Preferences
}

// envsubst takes its options from a word like "envsubst(nu, ne)".
func (j *job) envsubst(n *node, word string) *node {
	if n.Tag != "!!str" {
		j.guard.Must(fmt.Errorf("cannot substitute with %v, can only substitute strings", n.Tag))
	}
	longest := 0
	for _, entry := range j.call.Env {
		longest = max(longest, len(entry))
	}
	j.fits(longest * strings.Count(n.Value, "$"))
	_, options, _ := strings.Cut(word, "(")
	parser := parse.New("string", j.call.Env, &parse.Restrictions{NoUnset: strings.Contains(options, "nu"), NoEmpty: strings.Contains(options, "ne")})
	if !strings.Contains(options, "ff") {
		parser.Mode = parse.AllErrors
	}
	value, err := parser.Parse(n.Value)
	j.guard.Must(err)
	j.pend(len(value))
	return n.CreateReplacement(yqlib.ScalarNode, "!!str", value)
}

// load reads a file of the shell. Several documents become a sequence.
func (j *job) load(context yqlib.Context, e *yqlib.ExpressionNode) *node {
	names := nodesOf(j.evaluate(context, e.RHS).MatchingNodes)
	if len(names) == 0 {
		j.guard.Must(errors.New("filename expression returned nil"))
	} else if kindOf(e) == "LOAD_STRING" {
		return scalar("!!str", string(j.readFile(names[0].Value)))
	}
	format, all := formatIn(e.Operation.StringValue), &node{Kind: yqlib.SequenceNode, Tag: "!!seq"}
	var last *node
	j.decodeFile(names[0].Value, nil, format, j.decoder(format, yqlib.YamlPreferences{}), func(n *node) {
		j.pend(2 * j.measure(n).bytes)
		last = n
		all.AddChild(n)
	})
	switch len(all.Content) {
	case 0:
		return scalar("!!null", "")
	case 1:
		return last
	}
	return all
}

// formatIn returns the format in the name of an operator such as load_xml or @base64d.
func formatIn(word string) string {
	for _, format := range []string{"xml", "props", "base64", "uri", "csv", "tsv"} {
		if strings.Contains(word, format) {
			return format
		}
	}
	return "yaml"
}

func (j *job) eval(context yqlib.Context, e *yqlib.ExpressionNode) (yqlib.Context, error) {
	j.withCall(func(c *command.Call) error { return c.Budget.Depth(int64(j.evals + 1)) })
	j.evals++
	defer func() { j.evals-- }()
	sources, results := nodesOf(j.evaluate(context.ReadOnlyClone(), e.RHS).MatchingNodes), list.New()
	for range context.MatchingNodes.Len() {
		for _, source := range sources {
			j.pend(64 * len(source.Value))
			results.PushBackList(j.evaluate(context, j.parse(source.Value)).MatchingNodes)
		}
	}
	return context.ChildContext(results), nil
}

// interpolation evaluates a string such as "a \(.b) c".
func (j *job) interpolation(text string) operator {
	literals, expressions := []string{""}, []*yqlib.ExpressionNode{}
	var piece strings.Builder
	depth := 0
	for i := 0; i < len(text); i++ {
		switch pair := text[i:min(i+2, len(text))]; {
		case pair == `\\` || pair == `\)` && depth > 0:
			i++
		case pair == `\(` && depth == 0:
			literals[len(literals)-1], depth = piece.String(), 1
			piece.Reset()
			i++
			continue
		case text[i] == '(' && depth > 0:
			depth++
		case text[i] == ')' && depth > 0:
			if depth--; depth == 0 {
				literals, expressions = append(literals, ""), append(expressions, j.parse(piece.String()))
				piece.Reset()
				continue
			}
		}
		piece.WriteByte(text[i])
	}
	if literals[len(literals)-1] = piece.String(); depth > 0 { // one that is not closed is plain text
		literals, expressions = []string{text}, nil
	}
	asYAML := j.parse("to_yaml")
	build := func(context yqlib.Context) *node {
		parts := []string{literals[0]}
		for i, e := range expressions {
			value := ""
			if found := nodesOf(j.evaluate(context, e).MatchingNodes); len(found) > 0 && found[0].Kind == yqlib.ScalarNode {
				value = found[0].Value
			} else if len(found) > 0 {
				value = strings.TrimRight(nodesOf(j.evaluate(context.SingleChildContext(found[0]), asYAML).MatchingNodes)[0].Value, "\n")
			}
			j.pend(len(value) + len(literals[i+1]))
			parts = append(parts, value, literals[i+1])
		}
		return scalar("!!str", strings.Join(parts, ""))
	}
	return func(context yqlib.Context, e *yqlib.ExpressionNode) (yqlib.Context, error) {
		if context.MatchingNodes.Len() == 0 {
			return context.SingleChildContext(build(context)), nil
		}
		return forEach(func(context yqlib.Context, n *node) *node { return build(context.SingleChildContext(n)) })(context, e)
	}
}
