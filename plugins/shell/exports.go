package main

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
)

// maxExports bounds the saved declarations of one session.
const maxExports = 128 << 10

// unsavedVariables are each shell's own, or are set by hooks.bash.
var unsavedVariables = []string{"PWD", "SHLVL", "_", "COLUMNS", "LINES", "HISTFILE", "HISTIGNORE", "PROMPT_COMMAND", "PS0", "SHELLOPTS", "BASHOPTS"}

// exportChanges returns bash that turns one listing of "export -p" into another.
// Only changes are saved, so that a new shell gets the sandbox's environment as
// it is by then. Past [maxExports] the largest are omitted.
func exportChanges(before, after []byte) (script []byte, omitted []string) {
	old, now := declarations(before), declarations(after)
	changes := map[string]string{}
	for name := range old {
		if now[name] == "" {
			changes[name] = "unset -v " + name + "\n"
		}
	}
	for name, declaration := range now {
		if old[name] != declaration {
			changes[name] = declaration
		}
	}
	smallestFirst := func(a, b string) int { return cmp.Or(len(changes[a])-len(changes[b]), strings.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(changes), smallestFirst) {
		if len(script)+len(changes[name]) > maxExports {
			omitted = append(omitted, name)
		} else {
			script = append(script, changes[name]...)
		}
	}
	return script, omitted
}

// declarations splits a listing into its lines, such as `declare -x A="1"`, by name.
func declarations(listing []byte) map[string]string {
	byName := map[string]string{}
	for len(listing) > 0 {
		length := statementLength(listing)
		statement := string(listing[:length])
		listing = listing[length:]
		head, _, _ := strings.Cut(statement, "=")
		words := strings.Fields(head)
		if len(words) < 2 {
			continue
		}
		if name := words[len(words)-1]; !slices.Contains(unsavedVariables, name) && !strings.HasPrefix(name, "__sandhost") {
			byName[name] = statement
		}
	}
	return byName
}

// statementLength returns the offset after the first newline that is outside quotes.
func statementLength(text []byte) int {
	var quote byte
	escapes := true
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && escapes:
			i++
		case quote != 0 && c == quote:
			quote, escapes = 0, true
		case quote != 0:
		case c == '"' || c == '\'':
			quote, escapes = c, c == '"' || bytes.HasSuffix(text[:i], []byte("$"))
		case c == '\n':
			return i + 1
		}
	}
	return len(text)
}
