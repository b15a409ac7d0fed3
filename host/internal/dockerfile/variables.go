package dockerfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// maxValueBytes is Linux's limit on one argument or variable of a process.
const maxValueBytes = 128 << 10

// variables are NAME=value pairs, in the order in which they were first set.
type variables []string

// Get implements [shell.EnvGetter].
func (v variables) Get(name string) (string, bool) {
	if i := v.index(name); i >= 0 {
		return v[i][len(name)+1:], true
	}
	return "", false
}

// Keys implements [shell.EnvGetter].
func (v variables) Keys() (names []string) {
	for _, pair := range v {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	return names
}

func (v variables) index(name string) int {
	return slices.IndexFunc(v, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
}

// set leaves the old list as it was, since steps and other stages may share that.
func (v *variables) set(name, value string) {
	*v = slices.Clone(*v)
	if i := v.index(name); i >= 0 {
		(*v)[i] = name + "=" + value
	} else {
		*v = append(*v, name+"="+value)
	}
}

// meteredVariables stops giving values once an expansion has taken too many bytes,
// so that a Dockerfile that doubles a value on each line cannot fill the server's memory.
type meteredVariables struct {
	variables
	left int
}

func (m *meteredVariables) Get(name string) (string, bool) {
	value, ok := m.variables.Get(name)
	m.left -= len(value)
	if m.left < 0 {
		return "", ok
	}
	return value, ok
}

// expandWith runs one of the lexer's functions, and bounds what the variables may add.
func expandWith[T any](vars variables, process func(shell.EnvGetter) (T, error)) (T, error) {
	metered := &meteredVariables{vars, maxValueBytes}
	result, err := process(metered)
	if metered.left < 0 {
		err = fmt.Errorf("its variables expand to more than %d bytes, which is the limit", maxValueBytes)
	}
	return result, err
}

func expandWord(lexer *shell.Lex, word string, vars variables) (string, error) {
	return expandWith(vars, func(env shell.EnvGetter) (string, error) {
		result, _, err := lexer.ProcessWord(word, env)
		return result, err
	})
}

// expand removes the quotes of a word, and replaces its variables.
func (f *file) expand(word string, vars variables) (string, error) {
	return expandWord(f.lexer, word, vars)
}

// expandAll is [file.expand] for each of several words.
func (f *file) expandAll(words []string, vars variables) (expanded []string, err error) {
	expanded = make([]string, len(words))
	for i, word := range words {
		if expanded[i], err = f.expand(word, vars); err != nil {
			return nil, err
		}
	}
	return expanded, nil
}
