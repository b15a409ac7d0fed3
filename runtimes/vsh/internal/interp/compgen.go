package interp

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// noEditor accepts the key bindings and completions that startup files set up.
// The shell has no line editor of its own for them to act on.
func (*Shell) noEditor([]string) int { return 0 }

func (sh *Shell) compgen(args []string) int {
	f, rest, ok := sh.flags(args, "abcdefkvA:F:G:P:S:W:X:o:")
	if !ok {
		return 2
	}
	prefix := strings.Join(rest[:min(len(rest), 1)], "")
	var words []string
	for i, action := range strings.Fields("alias builtin command directory export file keyword variable function shopt setopt") {
		if i < len("abcdefkv") && f.has("abcdefkv"[i]) || slices.Contains(f.values, "A"+action) {
			words = append(words, sh.completions(action, prefix)...)
		}
	}
	if w, err := script.ParseText(host{sh}, f.value('W')); err == nil && f.has('W') {
		for _, field := range sh.appendFields(nil, w) {
			words = append(words, strings.Fields(field)...)
		}
	}
	words = slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, prefix) })
	if function := sh.functions.m[f.value('F')]; function != nil {
		sh.invoke(function, []string{function.Name, "compgen", prefix, ""})
		words = append(words, sh.find("COMPREPLY").values()...)
	}
	if f.has('G') {
		matches, wild := sh.glob(f.value('G'))
		if _, err := sh.stat(f.value('G')); !wild && err == nil {
			matches = []string{f.value('G')}
		}
		words = append(words, matches...)
	}
	if filter, keep := strings.CutPrefix(f.value('X'), "!"); f.has('X') {
		words = slices.DeleteFunc(words, func(word string) bool { return sh.compile(filter, 0).Match(word, sh.halted) != keep })
	}
	for _, word := range words {
		sh.print(f.value('P') + word + f.value('S') + "\n")
	}
	return statusOf(len(words) > 0)
}

func (sh *Shell) completions(action, prefix string) (words []string) {
	switch action {
	case "alias":
		return slices.Sorted(maps.Keys(sh.aliases.m))
	case "builtin":
		return strings.Fields(builtinNames)
	case "keyword":
		return script.Keywords()
	case "function":
		return slices.Sorted(maps.Keys(sh.functions.m))
	case "command":
		return slices.Concat(sh.completions("alias", ""), script.Keywords(), sh.completions("function", ""), strings.Fields(builtinNames), sh.sys.programs())
	case "variable", "export":
		return slices.DeleteFunc(sh.variableNames(), func(name string) bool {
			return !sh.find(name).set || action == "export" && !sh.find(name).is(attrExport)
		})
	case "shopt", "setopt":
		for _, o := range sortedOptions(action == "setopt") {
			words = append(words, o.name)
		}
		return words
	}
	words, _ = sh.glob(quoting.Escape(prefix, patternSpecial) + "*")
	return slices.DeleteFunc(words, func(name string) bool { return action == "directory" && sh.checkDir(name) != nil })
}
