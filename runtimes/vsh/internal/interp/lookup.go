package interp

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// meaning is one thing that a command's name stands for, as "type -t", "command
// -v" and "type" put it.
type meaning struct{ kind, brief, verbose string }

// meanings takes the options of type.
func (sh *Shell) meanings(name string, f flags) (found []meaning) {
	if !f.has('P') {
		if value, ok := (host{sh}).Alias(name); ok {
			found = append(found, meaning{"alias", "alias " + name + "=" + quoting.Single(value), "aliased to `" + value + "'"})
		}
		if slices.Contains(script.Keywords(), name) {
			found = append(found, meaning{"keyword", name, "a shell keyword"})
		}
		if function := sh.functions.m[name]; function != nil && !f.has('f') {
			found = append(found, meaning{"function", name, "a function\n" + function.String()})
		}
		if sh.builtin(name) != nil && sh.options.has(optPosix) && isSpecialBuiltin(name) {
			found = append(found, meaning{"builtin", name, "a special shell builtin"})
		} else if sh.builtin(name) != nil {
			found = append(found, meaning{"builtin", name, "a shell builtin"})
		}
	}
	var files []string
	switch known, hashed := sh.hashed.m[name]; {
	case len(found) > 0 && !f.has('a'):
		return found[:1]
	case name == "":
	case strings.Contains(name, "/"):
		if sh.usable(name, true) {
			files = []string{name}
		}
	case f.has('a'):
		files = sh.candidates(name, sh.get("PATH"), true, 0)
	case hashed:
		return []meaning{{"file", known.path, "hashed (" + known.path + ")"}}
	default:
		if file := sh.search(name, sh.get("PATH")); file != "" {
			files = []string{file}
		}
	}
	for _, file := range files {
		found = append(found, meaning{"file", file, file})
	}
	return found
}

func (sh *Shell) typeOf(args []string) (status int) {
	f, names, ok := sh.flags(args, "afptP")
	if !ok {
		return 2
	}
	paths := f.has('p') || f.has('P')
	for _, name := range names {
		found := sh.meanings(name, f)
		if len(found) == 0 {
			if status = 1; !paths && !f.has('t') {
				sh.errorf("type: %s: not found", name)
			}
		}
		for _, m := range found {
			switch {
			case f.has('t'):
				sh.print(m.kind + "\n")
			case !paths:
				sh.print(name + " is " + m.verbose + "\n")
			case m.kind == "file":
				sh.print(m.brief + "\n")
			}
		}
	}
	return status
}

func (sh *Shell) command(args []string) int {
	f, rest, ok := sh.flags(args, "pvV")
	switch {
	case !ok:
		return 2
	case len(rest) == 0:
		return 0
	case f.has('v') || f.has('V'):
		status := 1
		for _, name := range rest {
			if found := sh.meanings(name, flags{}); found != nil && f.has('V') {
				sh.print(name + " is " + found[0].verbose + "\n")
				status = 0
			} else if found != nil {
				sh.print(found[0].brief + "\n")
				status = 0
			} else if f.has('V') {
				sh.errorf("command: %s: not found", name)
			}
		}
		return status
	case sh.builtin(rest[0]) != nil:
		return sh.forceBuiltin(append([]string{"command"}, rest...))
	case f.has('p'):
		return sh.external(rest, DefaultPath, false)
	}
	return sh.external(rest, sh.get("PATH"), false)
}

func (sh *Shell) forceBuiltin(args []string) int {
	if tolerant := sh.tolerant; args[0] == "builtin" {
		// As in bash, "set -e" holds in what it sources even where its own status is tested.
		sh.tolerant = 0
		defer func() { sh.tolerant = tolerant }()
	}
	if args = operandsOf(args); len(args) == 0 {
		return 0
	}
	b := sh.builtin(args[0])
	if b == nil {
		return sh.failf(1, "builtin: %s: not a shell builtin", args[0])
	}
	defer sh.ascend()
	if !sh.descend() || !sh.fits(int64(sh.nest)*int64(len(args))) {
		return 1
	}
	return sh.runBuiltin(b, args)
}

func (sh *Shell) hash(args []string) (status int) {
	f, names, ok := sh.flags(args, "dlp:rt")
	if !ok {
		return 2
	} else if f.has('r') {
		sh.hashed.m = nil
	}
	if len(names) == 0 && !f.has('r') {
		if len(sh.hashed.m) == 0 {
			sh.print("hash: hash table empty\n")
		} else if !f.has('l') {
			sh.print("hits\tcommand\n")
		}
		for _, name := range slices.Sorted(maps.Keys(sh.hashed.m)) {
			if e := sh.hashed.m[name]; f.has('l') {
				sh.print("builtin hash -p " + e.path + " " + name + "\n")
			} else {
				sh.print(fmt.Sprintf("%4d\t%s\n", e.hits, e.path))
			}
		}
	}
	for _, name := range names {
		switch known, hashed := sh.hashed.m[name]; {
		case f.has('p'):
			sh.charge(int64(len(name)+len(f.value('p'))) + entryCost)
			sh.hashed.edit(sh)[name] = hashEntry{path: f.value('p')}
		case (f.has('t') || f.has('d')) && !hashed:
			status = sh.failf(1, "hash: %s: not found", name)
		case f.has('d'):
			delete(sh.hashed.edit(sh), name)
		case f.has('t') && len(names) > 1:
			sh.print(name + "\t" + known.path + "\n")
		case f.has('t'):
			sh.print(known.path + "\n")
		case strings.Contains(name, "/") || sh.builtin(name) != nil || sh.functions.m[name] != nil:
		default:
			if found := sh.candidates(name, sh.get("PATH"), true, 1); found != nil {
				sh.hashed.edit(sh)[name] = hashEntry{path: found[0]}
			} else {
				status = sh.failf(1, "hash: %s: not found", name)
			}
		}
	}
	return status
}

func (sh *Shell) alias(args []string) (status int) {
	f, args, ok := sh.flags(args, "p")
	if !ok {
		return 2
	} else if len(args) == 0 || f.has('p') {
		args = append(slices.Sorted(maps.Keys(sh.aliases.m)), args...)
	}
	for _, arg := range args {
		name, value, defines := strings.Cut(arg, "=")
		name = detach(name, arg)
		switch old, known := sh.aliases.m[name]; {
		case defines && (name == "" || strings.ContainsAny(name, " \t\n/$`'\"\\;&|()<>")):
			status = sh.failf(1, "alias: `%s': invalid alias name", name)
		case defines && known:
			sh.charge(int64(len(value) - len(old)))
			sh.aliases.edit(sh)[name] = value
		case defines:
			sh.charge(int64(len(arg)) + entryCost)
			sh.aliases.edit(sh)[name] = value
		case known:
			sh.print("alias " + name + "=" + quoting.Single(old) + "\n")
		default:
			status = sh.failf(1, "alias: %s: not found", name)
		}
	}
	return status
}

func (sh *Shell) unalias(args []string) (status int) {
	f, names, ok := sh.flags(args, "a")
	switch {
	case f.has('a'):
		names = slices.Collect(maps.Keys(sh.aliases.m))
	case ok && len(names) == 0:
		return sh.misuse("unalias: usage: unalias [-a] name [name ...]")
	case !ok:
		return 2
	}
	for _, name := range names {
		if value, known := sh.aliases.m[name]; known {
			sh.charge(-int64(len(name)+len(value)+1) - entryCost)
			delete(sh.aliases.edit(sh), name)
		} else {
			status = sh.failf(1, "unalias: %s: not found", name)
		}
	}
	return status
}

func (sh *Shell) enable(args []string) (status int) {
	f, names, ok := sh.flags(args, "anps")
	if !ok {
		return 2
	}
	for name := range strings.FieldsSeq(builtinNames) {
		switch off := sh.disabled.m[name]; {
		case len(names) > 0 || f.has('s') && !isSpecialBuiltin(name) || !f.has('a') && off != f.has('n'):
		case off:
			sh.print("enable -n " + name + "\n")
		default:
			sh.print("enable " + name + "\n")
		}
	}
	for _, name := range names {
		if findBuiltin(name) == nil {
			status = sh.failf(1, "enable: %s: not a shell builtin", name)
		} else {
			sh.disabled.edit(sh)[name] = f.has('n')
		}
	}
	return status
}

func (sh *Shell) help(args []string) (status int) {
	_, topics, ok := sh.flags(args, "dms")
	if !ok {
		return 2
	} else if len(topics) == 0 {
		sh.print("This is Sandhost's virtual shell, which follows bash " + version + ".\n\nBuiltins: " + strings.Join(strings.Fields(builtinNames), " ") +
			"\n\nCommands, which take --help: " + strings.Join(sh.sys.programs(), " ") + "\n")
	}
	for _, topic := range topics {
		if findBuiltin(topic) != nil || slices.Contains(script.Keywords(), topic) {
			sh.print(topic + ": part of the shell; bash's manual describes it\n")
		} else {
			status = sh.failf(1, "help: no help topics match `%s'", topic)
		}
	}
	return status
}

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
