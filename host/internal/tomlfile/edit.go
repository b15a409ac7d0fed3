package tomlfile

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
)

// The library cannot write a file back with its comments. So an edit is made in the text, in each
// place where TOML's forms could want it, until the library reads just the intended change from it.

// stringPattern matches a TOML string on one line.
const stringPattern = `(?:""".*?"""|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')`

// SetString returns text with a key of a table set to a string, or with "" removed.
// All else stays as it is written. A new key goes after the key named neighbor, if the table has that.
func SetString(text string, table []string, key, value, neighbor string) (string, error) {
	if !utf8.ValidString(text) {
		return "", errors.New("only a file in UTF-8 can be edited; save it as that")
	}
	want := map[string]any{}
	if _, err := toml.Decode(text, &want); err != nil {
		return "", err
	}
	inner := want
	for _, name := range table {
		if err := checkCase(inner, name); err != nil {
			return "", err
		}
		next, ok := inner[name].(map[string]any)
		if !ok {
			next = map[string]any{}
			inner[name] = next
		}
		inner = next
	}
	if err := checkCase(inner, key); err != nil {
		return "", err
	}
	old, present := inner[key]
	if old == value || !present && value == "" {
		return text, nil
	}
	quoted, err := toml.Marshal(value)
	if err != nil {
		return "", err
	}
	var edits iter.Seq[string]
	switch inner[key] = value; {
	case value == "":
		delete(inner, key)
		edits = removals(text, key)
	case present:
		edits = replacements(text, key, string(quoted))
	default:
		edits = insertions(text, table, key+" = "+string(quoted), neighbor)
	}
	for edited := range edits {
		got := map[string]any{}
		if _, err := toml.Decode(edited, &got); err == nil && reflect.DeepEqual(withoutEmptyTables(got), withoutEmptyTables(want)) {
			return edited, nil
		}
	}
	return "", fmt.Errorf("%s is written in a form that cannot be edited; give it a line [%[1]s] of its own", toml.Key(table))
}

// checkCase refuses a table that has the key in another letter case. Loading takes
// the two for one, and which of them it kept would differ from run to run.
func checkCase(table map[string]any, key string) error {
	for written := range table {
		if written != key && strings.EqualFold(written, key) {
			return fmt.Errorf("the key %q cannot be edited; write it as %q", written, key)
		}
	}
	return nil
}

// withoutEmptyTables prunes a document, since a table of dotted keys goes with its last key.
func withoutEmptyTables(table map[string]any) map[string]any {
	maps.DeleteFunc(table, func(_ string, value any) bool {
		inner, isTable := value.(map[string]any)
		return isTable && len(withoutEmptyTables(inner)) == 0
	})
	return table
}

func keyPattern(key string) string { return `["']?` + regexp.QuoteMeta(key) + `["']?[ \t]*` }

// editor returns a function that yields text with each match of a pattern replaced in turn, and reports whether to go on.
// In its template, a number such as ${1} stands for a group.
func editor(text string, yield func(string) bool) func(pattern, template string) bool {
	return func(pattern, template string) bool {
		compiled := regexp.MustCompile(`(?m)` + pattern)
		for _, at := range compiled.FindAllStringSubmatchIndex(text, -1) {
			if !yield(text[:at[0]] + string(compiled.ExpandString(nil, template, text, at)) + text[at[1]:]) {
				return false
			}
		}
		return true
	}
}

// literal makes text stand for itself in a template.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func replacements(text, key, quoted string) iter.Seq[string] {
	return func(yield func(string) bool) {
		editor(text, yield)(`(`+keyPattern(key)+`=[ \t]*)`+stringPattern, "${1}"+literal(quoted))
	}
}

func removals(text, key string) iter.Seq[string] {
	pair := keyPattern(key) + `=[ \t]*` + stringPattern + `[ \t]*`
	return func(yield func(string) bool) {
		try := editor(text, yield)
		_ = try(`^[^#=\n]*`+pair+`(?:\r?\n|\z)`, "") && // a whole line
			try(`^[^#=\n]*`+pair+`#`, "#") && // its comment stays
			try(pair+`,[ \t]*`, "") && try(`(?:,[ \t]*)?`+pair, "") // in an inline table
	}
}

func insertions(text string, table []string, pair, neighbor string) iter.Seq[string] {
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	const rest = `[^\r\n]*`
	name, before := keyPattern(table[len(table)-1]), keyPattern(neighbor)+`=[ \t]*`+stringPattern
	return func(yield func(string) bool) {
		try, added := editor(text, yield), literal(pair)
		more := try(`^\x{feff}?([^#=\n]*?)`+before+rest, "${0}"+newline+"${1}"+added) && // on the line after its neighbor
			try(before, "${0}, "+added) && // after its neighbor in an inline table
			try(`^\x{feff}?([ \t]*)\[[^#\n]*`+name+`\]`+rest, "${0}"+newline+"${1}"+added) && // under the table's header
			try(`^([^#=\[\n\x{feff}]*`+name+`\.)`, "${1}"+added+newline+"${0}") && // before a dotted key
			try(name+`=[ \t]*\{`, "${0} "+added+" ") && try(name+`=[ \t]*\{`, "${0} "+added+",") // first in an inline table
		if !more {
			return
		}
		for text != "" && !strings.HasSuffix(text, newline+newline) {
			text += newline
		}
		yield(text + "[" + toml.Key(table).String() + "]" + newline + pair + newline)
	}
}
