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

const (
	// AnyMethod stands for every method, in a route whose path ends in [Rest].
	AnyMethod = "ANY"
	// Rest is a last segment of a path, which takes all that no other route there does. It is also the
	// key of its parameter, which is the rest of the path as it was escaped: "", or from a slash on.
	Rest = "{rest...}"
)

// Table maps routes to values of type T. The zero Table is empty.
type Table[T any] struct{ root node[T] }

type node[T any] struct {
	literals map[string]*node[T]
	wildcard *node[T]
	methods  map[string]entry[T]
	rest     *entry[T]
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
		if segment == Rest {
			n.rest = &entry[T]{owner: owner, segments: segments, value: value}
			return nil
		} else if strings.HasPrefix(segment, "{") {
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
	if t.root.find(request{method, escapedPath, segments}, 0, &m); m.Found {
		m.Allowed = nil
	}
	slices.Sort(m.Allowed)
	m.Allowed = slices.Compact(m.Allowed)
	return m
}

// request is what is looked up. Its segments are unescaped.
type request struct {
	method, escapedPath string
	segments            []string
}

func (n *node[T]) find(r request, depth int, m *Match[T]) {
	if n == nil || m.Found {
		return
	}
	if depth < len(r.segments) {
		n.literals[r.segments[depth]].find(r, depth+1, m)
		if r.segments[depth] != "" {
			n.wildcard.find(r, depth+1, m)
		}
	} else if e, ok := n.methods[r.method]; ok {
		e.fill(r, m)
	} else {
		for allowed := range n.methods {
			m.Allowed = append(m.Allowed, allowed)
		}
	}
	if n.rest != nil && !m.Found {
		n.rest.fill(r, m)
	}
}

func (e entry[T]) fill(r request, m *Match[T]) {
	m.Found, m.Value = true, e.value
	for i, segment := range e.segments {
		if !strings.HasPrefix(segment, "{") {
			continue
		} else if m.Params == nil {
			m.Params = map[string]string{}
		}
		if segment == Rest {
			before := strings.Split(r.escapedPath, "/")[:i+1]
			m.Params[Rest] = r.escapedPath[len(strings.Join(before, "/")):]
		} else {
			m.Params[strings.Trim(segment, "{}")] = r.segments[i]
		}
	}
}
