package interp

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
)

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
