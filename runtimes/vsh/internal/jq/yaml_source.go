package jq

import (
	"math"
	"strings"
	"unsafe"

	"go.yaml.in/yaml/v3"
)

// spelledNumber is a number of YAML that would print otherwise than it was written, such as 1.10 or 0x1F.
type spelledNumber struct {
	text  string
	value float64
}

// spelled returns a number that keeps its text, if that is not how it prints.
func spelled(number any, text string) any {
	if n, ok := number.(float64); ok && string(appendNumber(nil, n)) != text {
		return spelledNumber{text, n}
	}
	return number
}

// sourceKey tells one string or array from all others, equal or not.
type sourceKey struct {
	start  unsafe.Pointer
	length int
}

func keyOf(v any) (key sourceKey) {
	switch v := v.(type) {
	case string:
		key = sourceKey{unsafe.Pointer(unsafe.StringData(v)), len(v)}
	case []any:
		key = sourceKey{unsafe.Pointer(unsafe.SliceData(v)), len(v)}
	}
	return key
}

// remember notes the node of a string or an array, which has no room for a tag or a style itself.
func (m *machine) remember(v any, n *yaml.Node) any {
	if s, ok := v.(string); ok {
		v = strings.Clone(s) // short strings may share their bytes
	}
	if key := keyOf(v); key.length > 0 {
		if m.allocate(memberBytes); m.sources == nil {
			m.sources = map[sourceKey]*yaml.Node{}
		}
		m.sources[key] = n
	}
	return v
}

// sourceOf returns the node that a value was read from, if that says more than the value does.
func (m *machine) sourceOf(v any) *yaml.Node {
	if o, ok := v.(*object); ok {
		return o.origin
	}
	return m.sources[keyOf(v)]
}

func (m *machine) tagOf(v any) string {
	if source := m.sourceOf(v); source != nil {
		return source.ShortTag()
	}
	switch v := v.(type) {
	case spelledNumber:
		return (&yaml.Node{Kind: yaml.ScalarNode, Value: v.text}).ShortTag()
	case float64:
		if v != math.Trunc(v) || math.IsInf(v, 0) {
			return "!!float"
		}
	}
	return [...]string{"!!null", "!!bool", "!!bool", "!!int", "!!str", "!!seq", "!!map"}[rank(v)]
}

// nodeAt follows a path in a document. It returns nil where there is no node.
func nodeAt(document *yaml.Node, p *trail) *yaml.Node {
	if document == nil || p == nil {
		return nil
	} else if p.length == 0 {
		return document.Content[0]
	}
	n := nodeAt(document, p.parent)
	if n != nil && n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	switch {
	case n == nil:
	case n.Kind == yaml.SequenceNode:
		if i, ok := position(p.key, len(n.Content)); ok && i >= 0 && i < len(n.Content) {
			return n.Content[i]
		}
	case n.Kind == yaml.MappingNode:
		for i := len(n.Content) - 2; i >= 0; i -= 2 {
			if name, ok := p.key.(string); ok && name == n.Content[i].Value {
				return n.Content[i+1]
			}
		}
	}
	return nil
}
