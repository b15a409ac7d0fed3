package interp

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

func (t *task) checkDir(name string) error {
	switch info, err := t.stat(name); {
	case err != nil:
		return err
	case !info.IsDir():
		return syscall.ENOTDIR
	case info.Mode()&0o100 == 0:
		return syscall.EACCES
	}
	return nil
}

// enter changes the directory. Unless physical, ".." undoes a symlink.
func (sh *Shell) enter(name string, physical bool) (err error) {
	full := sh.path(name)
	if len(full) > maxPath {
		return syscall.ENAMETOOLONG
	}
	if i := strings.LastIndex(full, "/.."); i >= 0 && !physical {
		// What ".." takes back must exist.
		for at := len(full) - len(name); err == nil && at <= i; at++ {
			if strings.HasPrefix(full[at:], "/../") || full[at:] == "/.." {
				err = sh.checkDir(path.Clean(full[:at] + "/"))
			}
		}
	}
	dir := path.Clean(full)
	if physical || err != nil || sh.checkDir(dir) != nil {
		if err = sh.checkDir(full); err != nil {
			return err
		}
		if dir, err = workspace.Resolve(sh.view(), full); err != nil {
			return err
		}
	}
	sh.assign("OLDPWD", sh.get("PWD"))
	sh.dir = dir
	sh.assign("PWD", dir)
	return nil
}

func (sh *Shell) physical(f flags) bool {
	return f.has('P') || sh.options.has(optPhysical) && !f.has('L')
}

func (sh *Shell) cd(args []string) int {
	f, args, ok := sh.flags(args, "LPe@")
	var name string
	switch {
	case !ok:
		return 2
	case len(args) > 1:
		return sh.failf(1, "cd: too many arguments")
	case len(args) == 0:
		if name, ok = sh.lookup("HOME"); !ok {
			return sh.failf(1, "cd: HOME not set")
		}
	case args[0] == "-":
		if name, ok = sh.lookup("OLDPWD"); !ok {
			return sh.failf(1, "cd: OLDPWD not set")
		}
	default:
		name = args[0]
	}
	if name == "" {
		return 0
	}
	if first, _, _ := strings.Cut(name, "/"); first != "" && first != "." && first != ".." {
		for dir := range strings.SplitSeq(sh.get("CDPATH"), ":") {
			if sh.halted() || dir == "" && sh.checkDir(name) == nil {
				break
			} else if dir != "" && sh.enter(dir+"/"+name, sh.physical(f)) == nil {
				sh.print(sh.dir + "\n")
				return 0
			}
		}
	}
	if err := sh.enter(name, sh.physical(f)); err != nil {
		return sh.failf(1, "cd: %s: %s", name, command.Reason(err))
	} else if len(args) > 0 && args[0] == "-" {
		sh.print(name + "\n")
	}
	return 0
}

func (sh *Shell) pwd(args []string) int {
	f, _, ok := sh.flags(args, "LP")
	if !ok {
		return 2
	}
	dir, err := sh.dir, error(nil)
	if sh.physical(f) {
		if err = sh.checkDir(dir); err == nil {
			dir, err = workspace.Resolve(sh.view(), dir)
		}
	}
	if err != nil {
		return sh.failf(1, "pwd: %s", command.Reason(err))
	}
	sh.print(dir + "\n")
	return 0
}

// directories returns the stack, with the present directory first.
func (sh *Shell) directories() []string { return append([]string{sh.dir}, sh.dirStack...) }

func (sh *Shell) abbreviate(dir string) string {
	if home := sh.get("HOME"); len(home) > 1 && workspace.Contains(home, dir) {
		return "~" + dir[len(home):]
	}
	return dir
}

func isStackIndex(arg string) bool {
	return len(arg) > 1 && (arg[0] == '+' || arg[0] == '-') && isPositional(arg[1:])
}

// stackIndex reads N, +N or -N for a stack of a size. It is negative if there is no such entry.
func stackIndex(arg string, size int) int {
	n, err := strconv.Atoi(arg)
	if strings.HasPrefix(arg, "-") {
		n += size - 1
	}
	if err != nil || n >= size {
		return -1
	}
	return n
}

func (sh *Shell) dirs(args []string) int {
	dirs, first := sh.directories(), 0
	for _, arg := range args[1:] {
		if isStackIndex(arg) {
			i := stackIndex(arg, len(sh.dirStack)+1)
			if i < 0 {
				return sh.failf(1, "dirs: %s: directory stack index out of range", arg)
			}
			dirs, first = sh.directories()[i:i+1], i
		} else if !hasWord("-c -l -p -v --", arg) {
			return sh.misuse("dirs: %s: invalid option", arg)
		}
	}
	if slices.Contains(args, "-c") {
		sh.setDirStack(nil)
		return 0
	}
	separator := " "
	for i, dir := range dirs {
		if !slices.Contains(args, "-l") {
			dirs[i] = sh.abbreviate(dir)
		}
		if slices.Contains(args, "-v") {
			dirs[i], separator = fmt.Sprintf("%2d  %s", first+i, dirs[i]), "\n"
		} else if slices.Contains(args, "-p") {
			separator = "\n"
		}
	}
	sh.print(strings.Join(dirs, separator) + "\n")
	return 0
}

func (sh *Shell) setDirStack(dirs []string) {
	sh.charge(sizeOf(dirs) - sizeOf(sh.dirStack))
	sh.dirStack = dirs
}

// stackArguments parses those of pushd and popd.
func (sh *Shell) stackArguments(args []string) (operands []string, stay, ok bool) {
	for i, arg := range args[1:] {
		switch {
		case arg == "--":
			return append(operands, args[i+2:]...), stay, true
		case arg == "-n":
			stay = true
		case len(arg) > 1 && arg[0] == '-' && !isStackIndex(arg):
			sh.misuse("%s: %s: invalid number", args[0], arg)
			return nil, false, false
		default:
			operands = append(operands, arg)
		}
	}
	return operands, stay, true
}

// restack makes dirs the stack, and with enter goes to its top.
func (sh *Shell) restack(builtin string, dirs []string, enter bool) int {
	if enter {
		if err := sh.checkDir(dirs[0]); err != nil && dirs[0] != "-" && sh.get("CDPATH") == "" {
			return sh.failf(1, "%s: %s: %s", builtin, dirs[0], command.Reason(err))
		} else if sh.cd([]string{"cd", "--", dirs[0]}) != 0 {
			return 1
		}
	}
	sh.setDirStack(dirs[1:])
	return sh.dirs([]string{"dirs"})
}

func (sh *Shell) pushd(args []string) int {
	operands, stay, ok := sh.stackArguments(args)
	switch dirs := sh.directories(); {
	case !ok:
		return 2
	case len(operands) > 1:
		return sh.failf(1, "pushd: too many arguments")
	case len(operands) == 0 && len(dirs) == 1:
		return sh.failf(1, "pushd: no other directory")
	case len(operands) == 0:
		dirs[0], dirs[1] = dirs[1], dirs[0]
		return sh.restack("pushd", dirs, !stay)
	case isStackIndex(operands[0]):
		i := stackIndex(operands[0], len(dirs))
		if i < 0 {
			return sh.failf(1, "pushd: %s: directory stack index out of range", operands[0])
		}
		return sh.restack("pushd", slices.Concat(dirs[i:], dirs[:i]), !stay)
	case stay:
		return sh.restack("pushd", slices.Insert(dirs, 1, operands[0]), false)
	default:
		return sh.restack("pushd", slices.Insert(dirs, 0, operands[0]), true)
	}
}

func (sh *Shell) popd(args []string) int {
	operands, stay, ok := sh.stackArguments(args)
	dirs, i := sh.directories(), 0
	switch {
	case !ok:
		return 2
	case len(operands) > 0 && !isStackIndex(operands[0]):
		return sh.misuse("popd: %s: invalid argument", operands[0])
	case len(dirs) == 1:
		return sh.failf(1, "popd: directory stack empty")
	case len(operands) > 0:
		if i = stackIndex(operands[0], len(dirs)); i < 0 {
			return sh.failf(1, "popd: %s: directory stack index out of range", operands[0])
		}
	}
	if i == 0 && stay {
		i = 1
	}
	return sh.restack("popd", slices.Delete(dirs, i, i+1), i == 0)
}
