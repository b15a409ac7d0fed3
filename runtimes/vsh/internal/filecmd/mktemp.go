package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func mktempTool() gnu.Tool {
	return gnu.Tool{
		Name: "mktemp", Usage: "[OPTION]... [TEMPLATE]", About: "Make a file or folder with a new name, and print that.", Run: mktemp,
		Flags: "d|directory u|dry-run q|quiet suffix= p= tmpdir=? t",
	}
}

func mktemp(r *gnu.Run) error {
	const letters, tries = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", 1000
	template := r.OperandsOr("tmp.XXXXXXXXXX")[0]
	end := strings.LastIndexByte(template, 'X') + 1
	prefix, suffix := strings.TrimRight(template[:end], "X"), template[end:]+r.Get("suffix", "")
	random := make([]byte, end-len(prefix))
	switch {
	case len(r.Operands) > 1:
		return errors.New("too many templates")
	case len(random) < 3:
		return fmt.Errorf("too few X's in template ‘%s’", template)
	case r.Has("suffix") && end < len(template):
		return fmt.Errorf("with --suffix, template ‘%s’ must end in X", template)
	case strings.Contains(suffix, "/") || r.Has("t") && strings.Contains(template, "/"):
		return fmt.Errorf("invalid template, ‘%s’, contains directory separator", template)
	case r.Has("p", "tmpdir") && template[0] == '/':
		return fmt.Errorf("invalid template, ‘%s’; with --tmpdir, it may not be absolute", template)
	case r.Has("t"):
		prefix = join(cmp.Or(r.Getenv("TMPDIR"), r.Get("p", ""), "/tmp"), prefix)
	case len(r.Operands) == 0 || r.Has("p", "tmpdir"):
		prefix = join(cmp.Or(r.Get("p", ""), r.Get("tmpdir", ""), r.Getenv("TMPDIR"), "/tmp"), prefix)
	}
	err := fs.ErrExist
	for try := 0; try < tries && errors.Is(err, fs.ErrExist); try++ {
		for i := range random {
			random[i] = letters[rand.IntN(len(letters))]
		}
		name := prefix + string(random) + suffix
		if err = makeTemporary(r, r.Path(name)); err == nil {
			r.Print(name, "\n")
			return nil
		}
	}
	if r.Has("q") {
		return command.Exit(1)
	}
	kind := "file"
	if r.Has("d") {
		kind = "directory"
	}
	return gnu.Failed(err, "failed to create %s via template ‘%s%s%s’", kind, prefix, strings.Repeat("X", len(random)), suffix)
}

func makeTemporary(r *gnu.Run, name string) error {
	switch {
	case r.Has("u"):
		if _, err := r.FS.Lstat(name); err == nil {
			return fs.ErrExist
		}
		return nil
	case r.Has("d"):
		return r.FS.Mkdir(name, 0o700&^r.Umask)
	}
	f, err := r.FS.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600&^r.Umask)
	if err != nil {
		return err
	}
	return f.Close()
}
