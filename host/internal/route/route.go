// Package route matches requests to routes whose paths have {name} segments.
// Unlike [net/http.ServeMux] it reports a conflict as an error, and never
// answers a request itself.
package route

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Table maps routes to values of type T. The zero Table is empty.
type Table[T any] struct{ root node[T] }

type node[T any] struct {
	literals map[string]*node[T]
	wildcard *node[T]
	methods  map[string]entry[T]
}

type entry[T any] struct {
	owner    string
	segments []string
	value    T
}

// Add adds a route. Owner says whose it is, should another conflict with it.
func (t *Table[T]) Add(method, path, owner string, value T) error {
	n, segments := &t.root, strings.Split(strings.TrimSuffix(path, "/"), "/")[1:]
	for _, segment := range segments {
		if strings.HasPrefix(segment, "{") {
			if n.wildcard == nil {
				n.wildcard = &node[T]{}
			}
			n = n.wildcard
			continue
		}
		if n.literals == nil {
			n.literals = map[string]*node[T]{}
		}
		if n.literals[segment] == nil {
			n.literals[segment] = &node[T]{}
		}
		n = n.literals[segment]
	}
	if other, taken := n.methods[method]; taken {
		return fmt.Errorf("route conflict: %s %s is claimed by both %s and %s", method, path, other.owner, owner)
	}
	if n.methods == nil {
		n.methods = map[string]entry[T]{}
	}
	n.methods[method] = entry[T]{owner: owner, segments: segments, value: value}
	return nil
}

// Match is the outcome of [Table.Find].
type Match[T any] struct {
	Found  bool
	Value  T
	Params map[string]string
	// Allowed lists the methods that the path has, where the one asked for is not among them.
	Allowed []string
}

// Find looks up an escaped path. A literal segment beats a {name} one, and a
// final slash is ignored.
func (t *Table[T]) Find(method, escapedPath string) Match[T] {
	segments := strings.Split(strings.TrimSuffix(escapedPath, "/"), "/")[1:]
	for i, segment := range segments {
		if plain, err := url.PathUnescape(segment); err == nil {
			segments[i] = plain
		}
	}
	var m Match[T]
	if t.root.find(method, segments, 0, &m); m.Found {
		m.Allowed = nil
	}
	slices.Sort(m.Allowed)
	m.Allowed = slices.Compact(m.Allowed)
	return m
}

func (n *node[T]) find(method string, segments []string, depth int, m *Match[T]) {
	if n == nil || m.Found {
		return
	}
	if depth < len(segments) {
		n.literals[segments[depth]].find(method, segments, depth+1, m)
		if segments[depth] != "" {
			n.wildcard.find(method, segments, depth+1, m)
		}
		return
	}
	e, ok := n.methods[method]
	if !ok {
		for allowed := range n.methods {
			m.Allowed = append(m.Allowed, allowed)
		}
		return
	}
	m.Found, m.Value = true, e.value
	for i, segment := range e.segments {
		if name, ok := strings.CutPrefix(segment, "{"); ok {
			if m.Params == nil {
				m.Params = map[string]string{}
			}
			m.Params[strings.TrimSuffix(name, "}")] = segments[i]
		}
	}
}
