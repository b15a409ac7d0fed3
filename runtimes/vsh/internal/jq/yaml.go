package jq

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// nodeBytes is about what the library takes to hold and write one node.
const nodeBytes = 512

// parsedYAML is about what the library's tree of a text takes. Each node but the first comes with a mark.
func parsedYAML(text string) int {
	size := 2 * len(text)
	for _, mark := range ",:-[{?" {
		size += nodeBytes / 2 * strings.Count(text, string(mark))
	}
	return size
}

func (m *machine) fromYAML(text string) (any, error) {
	m.allocate(parsedYAML(text))
	v, _, err := m.nextDocument(yaml.NewDecoder(strings.NewReader(text)))
	return v, err
}

// nextDocument returns no node at the end.
func (m *machine) nextDocument(d *yaml.Decoder) (any, *yaml.Node, error) {
	document := &yaml.Node{}
	if err := d.Decode(document); errors.Is(err, io.EOF) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, throw("%v", err)
	}
	return (&yamlReader{m, map[*yaml.Node]any{}, true}).value(document, 0), document, nil
}

// yamlReader makes values of nodes. An alias shares the value of its anchor, so
// a bomb of them costs nothing until it is written out, which the limits bound.
type yamlReader struct {
	*machine
	anchored map[*yaml.Node]any
	// remembers says that the values go to the filter, and not only into a comparison.
	remembers bool
}

func isMerge(key *yaml.Node) bool { return key.Kind == yaml.ScalarNode && key.ShortTag() == "!!merge" }

func (r *yamlReader) value(n *yaml.Node, depth int) (v any) {
	r.descend(depth)
	if v, known := r.anchored[n]; known {
		return v
	}
	switch r.allocate(memberBytes); n.Kind {
	case yaml.DocumentNode:
		return r.value(n.Content[0], depth)
	case yaml.AliasNode:
		return r.value(n.Alias, depth+1)
	case yaml.SequenceNode:
		v = each(n.Content, func(item *yaml.Node) any { return r.value(item, depth+1) })
	case yaml.MappingNode:
		o := &object{origin: n}
		for pair := range slices.Chunk(n.Content, 2) {
			if value := r.value(pair[1], depth+1); isMerge(pair[0]) {
				r.inherit(o, value)
			} else {
				o.put(r.key(pair[0], depth+1), value)
			}
		}
		v = o
	default:
		v = scalar(n)
	}
	_, isText := v.(string)
	if r.remembers && (isText && n.ShortTag() != "!!str" || n.Kind == yaml.SequenceNode && n.Style != 0) {
		v = r.remember(v, n)
	}
	if n.Anchor != "" {
		r.anchored[n] = v
	}
	return v
}

// key returns a key as text, and remembers one that is a number or the like.
func (r *yamlReader) key(n *yaml.Node, depth int) string {
	v := r.value(n, depth)
	if _, isText := v.(string); !isText && r.remembers && n.Kind == yaml.ScalarNode {
		v = r.remember(r.toText(v), n)
	}
	return r.toText(v)
}

// inherit adds the members of a merge key's objects that o lacks.
func (r *yamlReader) inherit(o *object, from any) {
	sources, several := from.([]any)
	if !several {
		sources = []any{from}
	}
	for _, source := range sources {
		if source, ok := source.(*object); ok {
			r.allocate(memberBytes * source.size)
			for key, v := range source.all() {
				if o.find(key) < 0 {
					o.put(key, v)
				}
			}
		}
	}
}

func scalar(n *yaml.Node) any {
	switch n.ShortTag() {
	case "!!null":
		return nil
	case "!!bool":
		return strings.EqualFold(n.Value, "true")
	case "!!int", "!!float":
		var f float64
		if number, ok := parseNumber(n.Value); ok {
			return spelled(number, n.Value)
		} else if n.Decode(&f) == nil {
			return spelled(f, n.Value)
		}
	}
	return n.Value
}

// yamlWriter makes nodes of values. Where a value came from a node, or stands in
// the place of one, it takes that model's comments, style and anchor.
type yamlWriter struct {
	*machine
	plain   bool
	compact bool // a sequence's "- " counts as indentation
	reader  yamlReader
	written map[*yaml.Node]bool // the anchors so far
}

func (m *machine) toYAML(v any, indent int) (string, error) {
	return (&yamlWriter{machine: m}).document(v, nil, indent)
}

func (w *yamlWriter) document(v any, source *yaml.Node, indent int) (string, error) {
	w.reader, w.written = yamlReader{w.machine, map[*yaml.Node]any{}, false}, map[*yaml.Node]bool{}
	document, model := &yaml.Node{Kind: yaml.DocumentNode}, (*yaml.Node)(nil)
	if source != nil {
		o, isObject := v.(*object)
		if root := source.Content[0]; isObject && o.origin == root || typeOf(v) == "array" && root.Kind == yaml.SequenceNode {
			model, document.HeadComment, document.FootComment = root, source.HeadComment, source.FootComment
		}
	}
	document.Content = []*yaml.Node{w.node(v, model, 0)}
	var out bytes.Buffer
	defer func() { w.call.Release(int64(out.Len())) }()
	encoder := yaml.NewEncoder(&countedWriter{w.machine, &out})
	if encoder.SetIndent(max(indent, 2)); w.compact {
		encoder.CompactSeqIndent()
	}
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return "", throw("%v", err)
	}
	w.allocate(out.Len())
	return out.String(), nil
}

// aliasHolds reports whether an alias, or a merge key's list of them, may be written as it is.
func (w *yamlWriter) aliasHolds(n *yaml.Node) bool {
	if n.Kind == yaml.SequenceNode {
		return !slices.ContainsFunc(n.Content, func(item *yaml.Node) bool { return item.Kind != yaml.AliasNode || !w.aliasHolds(item) })
	}
	return n.Kind == yaml.AliasNode && w.written[n.Alias]
}

func (w *yamlWriter) same(v any, model *yaml.Node) bool {
	was := w.reader.value(model, 0)
	if rank(v) == rank(0.0) && rank(was) == rank(0.0) { // 1.10 is not 1.1
		return w.toText(v) == w.toText(was)
	}
	return w.compare(v, was, 0) == 0
}

func (w *yamlWriter) node(v any, model *yaml.Node, depth int) *yaml.Node {
	w.descend(depth)
	w.allocate(nodeBytes)
	if model != nil && model.Kind == yaml.AliasNode && w.aliasHolds(model) && w.same(v, model) {
		return model
	} else if o, ok := v.(*object); ok && o.origin != nil {
		model = o.origin
	} else if model == nil {
		model = &yaml.Node{}
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, HeadComment: model.HeadComment, LineComment: model.LineComment, FootComment: model.FootComment}
	switch v := v.(type) {
	case []any:
		n.Kind, n.Content = yaml.SequenceNode, w.items(v, model, depth)
	case *object:
		n.Kind, n.Content = yaml.MappingNode, w.pairs(v, model, depth)
	default:
		w.scalar(n, v, model)
	}
	if look := cmp.Or(w.sourceOf(v), model); n.Kind == look.Kind && n.Kind != yaml.ScalarNode && len(look.Content) > 0 {
		if n.Tag, n.Style = look.Tag, look.Style; w.plain {
			n.Style &= yaml.TaggedStyle
		}
	}
	if model.Anchor != "" && !w.written[model] {
		n.Anchor, w.written[model] = model.Anchor, true
	}
	return n
}

func (w *yamlWriter) scalar(n *yaml.Node, v any, model *yaml.Node) {
	text, isText := v.(string)
	f, _ := v.(float64)
	switch {
	case model.Kind == yaml.ScalarNode && w.same(v, model) && (!w.plain || !isText):
		n.Tag, n.Value, n.Style = model.Tag, model.Value, model.Style
	case w.sourceOf(v) != nil:
		n.Tag, n.Value, n.Style = w.sourceOf(v).Tag, text, w.sourceOf(v).Style
	case isText:
		if n.Tag, n.Value = "!!str", text; !w.plain && model.Kind == yaml.ScalarNode {
			n.Style = model.Style &^ yaml.TaggedStyle
		}
	case math.IsNaN(f):
		n.Value = ".nan"
	case math.IsInf(f, 0):
		n.Value = map[bool]string{true: ".inf", false: "-.inf"}[f > 0]
	default:
		n.Value = w.toText(v)
	}
}

// items pairs the elements with the model's by place or, if their number has changed, by value.
func (w *yamlWriter) items(list []any, model *yaml.Node, depth int) (nodes []*yaml.Node) {
	const lookAhead = 16
	var models []*yaml.Node
	if model.Kind == yaml.SequenceNode {
		models = model.Content
	}
	byPlace := len(models) == len(list)
	for _, v := range list {
		var model *yaml.Node
		if i := slices.IndexFunc(models[:min(len(models), lookAhead)], func(n *yaml.Node) bool { return byPlace || w.same(v, n) }); i >= 0 {
			model, models = models[i], models[i+1:]
		}
		nodes = append(nodes, w.node(v, model, depth+1))
	}
	return nodes
}

func (w *yamlWriter) pairs(o *object, model *yaml.Node, depth int) (nodes []*yaml.Node) {
	models, inherited := map[string][]*yaml.Node{}, &object{}
	if model.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(model.Content, 2) {
			if !isMerge(pair[0]) {
				models[w.toText(w.reader.value(pair[0], 0))] = pair
			} else if w.aliasHolds(pair[1]) {
				key := *pair[0]
				key.Tag, nodes = "", append(nodes, &key, pair[1])
				w.reader.inherit(inherited, w.reader.value(pair[1], 0))
			}
		}
	}
	if slices.ContainsFunc(inherited.members, func(m member) bool { return o.find(m.key) < 0 }) {
		nodes, inherited = nil, &object{} // the merge would bring back a key that is deleted
	}
	for key, v := range o.all() {
		if pair := models[key]; pair != nil && pair[0].Kind == yaml.ScalarNode {
			nodes = append(nodes, w.node(scalar(pair[0]), pair[0], depth+1), w.node(v, pair[1], depth+1))
		} else if inherited.find(key) < 0 || w.compare(v, inherited.get(key), 0) != 0 {
			nodes = append(nodes, w.node(key, nil, depth+1), w.node(v, nil, depth+1))
		}
	}
	return nodes
}
