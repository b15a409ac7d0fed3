package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// targetFlags are shared by cp, mv, ln and install.
const targetFlags = "t|target-directory= T|no-target-directory v|verbose b backup=? S|suffix="

// eachTarget pairs each source with its destination. A last operand that isDir is a folder to put them in.
func eachTarget(r *gnu.Run, isDir func(*gnu.Run, string) bool, do func(from, to string) error) error {
	sources := r.Operands
	dir, given := r.Value("t")
	switch {
	case given && r.Has("T"):
		return errors.New("cannot combine --target-directory (-t) and --no-target-directory (-T)")
	case given:
	case len(sources) == 1:
		return fmt.Errorf("missing destination file operand after %s", gnu.Quote(sources[0]))
	case len(sources) > 2 && r.Has("T"):
		return fmt.Errorf("extra operand %s", gnu.Quote(sources[2]))
	case len(sources) == 2 && !r.Has("parents") && (r.Has("T") || !isDir(r, sources[1])):
		return do(sources[0], sources[1])
	default:
		sources, dir = sources[:len(sources)-1], sources[len(sources)-1]
	}
	if info, err := r.FS.Stat(r.Path(dir)); err != nil || !info.IsDir() {
		return gnu.Failed(cmp.Or(err, error(syscall.ENOTDIR)), "target %s", gnu.Quote(dir))
	}
	// Two sources of one name would lose the first.
	made, guarded := map[string]string{}, len(sources) > 1 && !r.Has("n", "b", "backup", "s")
	return r.Each(sources, func(from string) error {
		base := gnu.Base(from)
		if r.Has("parents") {
			base = strings.TrimLeft(from, "/")
		} else if base == ".." || base == "/" {
			base = "."
		}
		to := join(dir, base)
		if first, taken := made[to]; taken && first != from && !isFolder(r, to) {
			return fmt.Errorf("will not overwrite just-created %s with %s", gnu.Quote(to), gnu.Quote(from))
		}
		err := do(from, to)
		if err == nil && guarded {
			made[to] = from
		}
		return err
	})
}

// backUp moves a file aside if the flags ask for that, and returns its new name.
func backUp(r *gnu.Run, name string) (string, error) {
	if !r.Has("b", "backup", "S") {
		return "", nil
	}
	method, err := gnu.Choose("backup", cmp.Or(r.Get("backup", ""), r.Getenv("VERSION_CONTROL"), "existing"), "none", "off", "simple", "never", "existing", "nil", "numbered", "t")
	if err != nil || method == "none" || method == "off" {
		return "", err
	}
	saved := name + cmp.Or(r.Get("S", ""), r.Getenv("SIMPLE_BACKUP_SUFFIX"), "~")
	if method != "simple" && method != "never" {
		entries, release, _ := readFolder(r, gnu.Dir(name)) // one that cannot be read shows no backups
		defer release()
		last := 0
		for _, entry := range entries {
			if rest, ok := strings.CutPrefix(entry.Name(), gnu.Base(name)+".~"); ok {
				n, _ := strconv.Atoi(strings.TrimSuffix(rest, "~"))
				last = max(last, n)
			}
		}
		if last > 0 || method == "numbered" || method == "t" {
			saved = fmt.Sprintf("%s.~%d~", name, last+1)
		}
	}
	return saved, gnu.Cannot("backup", name, r.FS.Rename(r.Path(name), r.Path(saved)))
}

// announce is the line of -v.
func announce(r *gnu.Run, verb, from, to, saved string) {
	if !r.Has("v") {
		return
	}
	if r.Print(verb, gnu.Quote(from), " -> ", gnu.Quote(to)); saved != "" {
		r.Print(" (backup: ", gnu.Quote(saved), ")")
	}
	r.Print("\n")
}

func errSameFile(from, to string) error {
	return fmt.Errorf("%s and %s are the same file", gnu.Quote(from), gnu.Quote(to))
}

// sameEntry reports whether two paths name one entry of one folder.
func sameEntry(r *gnu.Run, a, b string) bool {
	return gnu.Base(a) == gnu.Base(b) && realOrGiven(r, gnu.Dir(a)) == realOrGiven(r, gnu.Dir(b))
}
