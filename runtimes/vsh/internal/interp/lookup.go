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
		return sh.forceBuiltin(args[len(args)-len(rest)-1:])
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
