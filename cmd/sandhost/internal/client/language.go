package client

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// language is an entry of /v1/code/info.
type language struct {
	Name       string `json:"language"`
	MaxTimeout int    `json:"max_timeout"`
	Details    struct {
		Aliases []string `json:"aliases"`
		// Sessions is the path under which running code can be stopped, or "".
		Sessions   string `json:"sessions"`
		MaxTimeout int    `json:"max_timeout"`
	} `json:"details"`
}

// shell stands for scripts that go through /v1/bash.
const shell = "bash"

// usualNames gives the language of extensions that are not its name, so that an
// add-on need not list them as aliases.
var usualNames = map[string]string{
	"cc": "cpp", "cjs": "javascript", "cs": "csharp", "cxx": "cpp", "exs": "elixir", "hs": "haskell", "jl": "julia", "kt": "kotlin",
	"mjs": "javascript", "ml": "ocaml", "pl": "perl", "rb": "ruby", "rs": "rust", "ts": "typescript",
}

// clues returns what a file's language may be called, likeliest first.
func clues(file, code string) []string {
	var names []string
	if extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(file), ".")); extension != "" {
		names = append(names, extension)
		if usual, ok := usualNames[extension]; ok {
			names = append(names, usual)
		}
	}
	if program := interpreter(code); program != "" {
		names = append(names, program, strings.TrimRight(program, "0123456789."))
	}
	return names
}

// interpreter returns the program that a shebang names, looking through env(1).
func interpreter(code string) string {
	line, _, _ := strings.Cut(code, "\n")
	line, ok := strings.CutPrefix(line, "#!")
	if !ok {
		return ""
	}
	for word := range strings.FieldsSeq(line) {
		if path.Base(word) != "env" && !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			return path.Base(word)
		}
	}
	return ""
}

// pickLanguage returns the first language that one of the names fits.
func pickLanguage(served []language, names []string) (language, bool) {
	for _, name := range names {
		fits := func(other string) bool { return strings.EqualFold(name, other) }
		if fits(shell) || fits("sh") {
			return language{Name: shell}, true
		}
		for _, l := range served {
			if fits(l.Name) || slices.ContainsFunc(l.Details.Aliases, fits) {
				return l, true
			}
		}
	}
	return language{}, false
}

func (p Program) language(served []language, code string) (language, error) {
	names := []string{p.Language}
	if p.Language == "" {
		names = clues(p.File, code)
	}
	if l, ok := pickLanguage(served, names); ok {
		return l, nil
	}
	known := shell
	for _, l := range served {
		known += ", " + l.Name
	}
	if p.Language != "" {
		return language{}, fmt.Errorf("the server has no language %q; it has %s", p.Language, known)
	}
	return language{}, fmt.Errorf("cannot tell the language of %s; give --language one of %s", p.File, known)
}
