package interp

import (
	"cmp"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// redirection applies a command's redirections, and remembers how to undo them.
type redirection struct {
	*Shell
	saved descriptors
}

// redirect reports whether all could be applied. The caller must undo them in either case.
func (sh *Shell) redirect(redirects []*script.Redirect) (saved descriptors, ok bool) {
	r := redirection{Shell: sh}
	for _, redirect := range redirects {
		if !r.apply(redirect) {
			return r.saved, false
		}
	}
	return r.saved, true
}

func (sh *Shell) undo(saved descriptors) {
	for _, d := range slices.Backward(saved) {
		sh.fds.swap(d.fd, d.file).drop()
	}
}

func (r *redirection) point(fd int, f *file) {
	r.saved = append(r.saved, descriptor{fd, r.fds.swap(fd, f.hold())})
}

func (r *redirection) fail(name string, err error) bool {
	r.errorf("%s: %s", name, command.Reason(err))
	return false
}

// install gives f the descriptor that the redirection names.
func (r *redirection) install(redirect *script.Redirect, f *file) bool {
	defer f.hold().drop()
	fd := redirect.FD
	switch {
	case redirect.Var != "":
		// Such a descriptor outlasts its command.
		if fd = r.fds.free(10, 1); fd < 0 {
			return r.fail(redirect.Var, syscall.EMFILE)
		} else if !r.assignText("redirection", redirect.Var, strconv.Itoa(fd)) {
			return false
		}
		r.fds.set(fd, f)
		return true
	case fd >= maxDescriptors:
		return r.fail(strconv.Itoa(fd), syscall.EBADF)
	case fd < 0 && redirect.Op[0] == '<':
		fd = 0
	case fd < 0:
		fd = 1
	}
	r.point(fd, f)
	return true
}

func (r *redirection) apply(redirect *script.Redirect) bool {
	if redirect.Doc != nil || redirect.Op == "<<<" {
		text := r.text(cmp.Or(redirect.Doc, redirect.Target))
		if redirect.Doc == nil {
			text += "\n"
		}
		return r.flow == running && r.document(redirect, text)
	}
	name := redirect.Target.Text
	if !redirect.Target.Plain {
		fields := r.appendFields(nil, redirect.Target)
		if r.flow != running {
			return false
		} else if len(fields) != 1 {
			r.errorf("%s: ambiguous redirect", redirect.Target.Raw)
			return false
		}
		name = fields[0]
	}
	op := redirect.Op
	if op == "<&" || op == ">&" {
		if name == "-" || isPositional(strings.TrimSuffix(name, "-")) {
			return r.duplicate(redirect, name)
		} else if op == "<&" || redirect.FD != 1 && redirect.FD != -1 || redirect.Var != "" {
			r.errorf("%s: ambiguous redirect", name)
			return false
		}
		op = "&>"
	}
	flag := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	switch op {
	case "<":
		flag = os.O_RDONLY
	case "<>":
		flag = os.O_RDWR | os.O_CREATE
	case ">>", "&>>":
		flag = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	case ">", "&>":
		if r.options.has(optNoclobber) && r.isRegular(name) {
			r.errorf("%s: cannot overwrite existing file", name)
			return false
		}
	}
	f, err := r.open(name, flag)
	if err != nil {
		return r.fail(name, err)
	}
	if op[0] == '&' {
		r.point(2, f)
	}
	return r.install(redirect, f)
}

func (r *redirection) document(redirect *script.Redirect, text string) bool {
	budget, size := r.meter.Budget, int64(len(text))
	if budget.Reserve(size) != nil {
		return false
	}
	f := newDocument(text)
	f.onClose = func() { budget.Release(size) }
	return r.install(redirect, f)
}

func (r *redirection) duplicate(redirect *script.Redirect, name string) bool {
	if name == "-" && redirect.Var != "" {
		t, _ := r.resolveText("redirection", redirect.Var)
		text, _ := r.holder(t).element(t)
		fd, err := strconv.Atoi(text)
		if err != nil {
			r.errorf("%s: ambiguous redirect", redirect.Var)
			return false
		}
		r.point(fd, nil)
		return true
	} else if name == "-" {
		return r.install(redirect, nil)
	}
	number, moving := strings.CutSuffix(name, "-")
	fd, err := strconv.Atoi(number)
	if err == nil && fd == redirect.FD {
		return true
	}
	f := r.fds.get(fd)
	if err != nil || f == nil {
		return r.fail(number, syscall.EBADF)
	}
	ok := r.install(redirect, f)
	// Bash brings a moved descriptor back only if it took the place of another.
	if n := len(r.saved); ok && moving && n > 0 && r.saved[n-1].file != nil {
		r.point(fd, nil)
	} else if ok && moving {
		r.fds.set(fd, nil)
	}
	return ok
}

func (t *task) stat(name string) (fs.FileInfo, error) { return t.view().Stat(t.path(name)) }

func (t *task) isRegular(name string) bool {
	info, err := t.stat(name)
	return err == nil && info.Mode().IsRegular()
}

// open returns a file that no one holds yet, or one that is open already.
func (t *task) open(name string, flag int) (*file, error) {
	if name = t.path(name); name == "" {
		return nil, syscall.ENOENT
	}
	opened, err := t.view().OpenFile(name, flag, 0o666&^t.umask)
	if err != nil {
		return nil, err
	}
	if p, ok := opened.(*port); ok {
		return p.file, nil
	} else if p, ok := opened.(*programFile); ok {
		return p.file, nil
	}
	return &file{stored: opened, path: name}, nil
}
