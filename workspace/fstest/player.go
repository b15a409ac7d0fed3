package fstest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/workspace"
)

// player carries out steps such as "rename a b", and says what each gave.
type player struct {
	fsys  workspace.FS
	dir   string
	files [4]workspace.File
}

func number(text string, base int) int64 {
	n, _ := strconv.ParseInt(text, base, 64) // a step that has none means 0
	return n
}

func (p *player) play(step string) (string, error) {
	w := append(strings.Split(step, " "), "", "", "")
	name, other := p.dir+"/"+w[1], p.dir+"/"+w[2]
	switch w[0] {
	case "write", "append":
		f, err := p.fsys.OpenFile(name, openFlags("w+create+"+strings.Replace(w[0], "write", "trunc", 1)), 0o644)
		if err != nil {
			return "", err
		}
		_, err = io.WriteString(f, w[2])
		return "", errors.Join(err, f.Close())
	case "read":
		f, err := p.fsys.OpenFile(name, os.O_RDONLY, 0)
		if err != nil {
			return "", err
		}
		defer f.Close()
		data, err := io.ReadAll(f)
		return string(data), err
	case "list":
		entries, err := workspace.ReadDir(p.fsys, name)
		var text strings.Builder
		for _, entry := range entries {
			about, err := describe(entry.Info())
			fmt.Fprintln(&text, entry.Name(), entry.Type(), about, err)
		}
		return text.String(), err
	case "stat":
		return describe(p.fsys.Stat(name))
	case "lstat":
		return describe(p.fsys.Lstat(name))
	case "same":
		a, errA := p.fsys.Stat(name)
		b, errB := p.fsys.Stat(other)
		return fmt.Sprint(errA == nil && errB == nil && workspace.SameFile(a, b)), nil
	case "readlink":
		return p.fsys.Readlink(name)
	case "mkdir":
		return "", p.fsys.Mkdir(name, 0o755)
	case "mkdirall":
		return "", p.fsys.MkdirAll(name, 0o755)
	case "symlink":
		return "", p.fsys.Symlink(w[1], other)
	case "link":
		return "", p.fsys.Link(name, other)
	case "rename":
		return "", p.fsys.Rename(name, other)
	case "remove":
		return "", p.fsys.Remove(name)
	case "removeall":
		return "", p.fsys.RemoveAll(name)
	case "chmod":
		return "", p.fsys.Chmod(name, fs.FileMode(number(w[2], 8)))
	case "chtimes":
		return "", p.fsys.Chtimes(name, time.Time{}, time.Unix(1e9+number(w[2], 10), 0))
	case "open":
		perm := fs.FileMode(0o644)
		if w[4] != "" {
			perm = fs.FileMode(number(w[4], 8))
		}
		f, err := p.fsys.OpenFile(other, openFlags(w[3]), perm)
		if slot := &p.files[number(w[1], 10)]; err == nil {
			if *slot != nil {
				_ = (*slot).Close()
			}
			*slot = f
		}
		return "", err
	}
	if f := p.files[number(w[1], 10)]; f != nil {
		return playOpen(f, w)
	}
	return "not open", nil
}

func playOpen(f workspace.File, w []string) (string, error) {
	first, second := number(w[2], 10), number(w[3], 10)
	switch w[0] {
	case "put":
		n, err := io.WriteString(f, w[2])
		return fmt.Sprint(n), err
	case "putat":
		n, err := f.WriteAt([]byte(w[2]), second)
		return fmt.Sprint(n), err
	case "get":
		data := make([]byte, first)
		n, err := f.Read(data)
		return string(data[:n]), err
	case "getat":
		data := make([]byte, first)
		n, err := f.ReadAt(data, second)
		return string(data[:n]), err
	case "seek":
		at, err := f.Seek(first, int(second))
		return fmt.Sprint(at), err
	case "truncate":
		return "", f.Truncate(first)
	case "fstat":
		return describe(f.Stat())
	case "close":
		return "", f.Close()
	}
	panic("fstest: no step is called " + w[0])
}

func openFlags(text string) (flag int) {
	for word := range strings.SplitSeq(text, "+") {
		flag |= map[string]int{
			"w": os.O_WRONLY, "rw": os.O_RDWR, "create": os.O_CREATE, "excl": os.O_EXCL, "trunc": os.O_TRUNC,
			"append": os.O_APPEND, "nofollow": syscall.O_NOFOLLOW, "dir": syscall.O_DIRECTORY,
		}[word]
	}
	return flag
}

// describe leaves out what the clock and the kind of disk decide.
func describe(info fs.FileInfo, err error) (string, error) {
	if err != nil {
		return "", err
	}
	text := info.Mode().String()
	if !info.IsDir() {
		text += fmt.Sprintf(" size=%d links=%d", info.Size(), workspace.AttributesOf(info).Links)
	}
	if when := info.ModTime().Unix(); when < 1.5e9 {
		text += fmt.Sprintf(" time=%d", when)
	}
	return text, nil
}

// tree describes name and all below it.
func (p *player) tree(t *testing.T, name string) string {
	t.Helper()
	info, err := p.fsys.Lstat(p.dir + "/" + name)
	must(t, err)
	step := map[fs.FileMode]string{fs.ModeDir: "list ", fs.ModeSymlink: "readlink ", 0: "read "}[info.Mode().Type()]
	content, err := p.play(step + name)
	must(t, err)
	var text strings.Builder
	fmt.Fprintf(&text, "%q: %q\n", name, content)
	if info.IsDir() {
		entries, err := workspace.ReadDir(p.fsys, p.dir+"/"+name)
		must(t, err)
		for _, entry := range entries {
			text.WriteString(p.tree(t, name+"/"+entry.Name()))
		}
	}
	return text.String()
}

func (p *player) close() {
	for _, f := range p.files {
		if f != nil {
			_ = f.Close()
		}
	}
}
