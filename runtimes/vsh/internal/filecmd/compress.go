package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// compressor is what gzip and xz share: it replaces files with their compressed or expanded forms.
type compressor struct {
	*gnu.Run
	expand, inPlace bool
	suffix          string
	// suffixes has the format's other suffixes, each with what replaces it in the expanded name.
	suffixes [][2]string
	// convert compresses or expands one stream. info is nil for stdin.
	convert func(out io.Writer, in io.Reader, plainName string, info fs.FileInfo) error
	// existingFails makes an output that exists an error, and not a warning.
	existingFails bool

	warned, failed bool
	// written counts the bytes that were expanded into files.
	written int64
}

func (z *compressor) convertAll() error {
	if z.suffix == "" {
		return errors.New("invalid suffix ''")
	}
	for _, name := range z.OperandsOr("-") {
		z.handle(name, false)
	}
	if z.warned && !z.failed {
		return command.Exit(2)
	}
	return nil
}

func (z *compressor) warn(format string, args ...any) {
	if z.warned = true; !z.Has("q") {
		z.Warnf(format, args...)
	}
}

func (z *compressor) handle(name string, nested bool) {
	if z.Err() == nil && !z.Report(z.convertFile(name, nested)) {
		z.failed = true
	}
}

// expandedName returns "" for a name without a known suffix.
func (z *compressor) expandedName(name string) string {
	for _, suffix := range append([][2]string{{z.suffix, ""}}, z.suffixes...) {
		if stem, ok := strings.CutSuffix(name, suffix[0]); ok && stem != "" && !strings.HasSuffix(stem, "/") {
			return stem + suffix[1]
		}
	}
	return ""
}

func (z *compressor) convertFile(name string, nested bool) error {
	if name == "-" {
		return gnu.Failed(z.convert(z.Direct(), z.Stdin, "stdout", nil), "stdin")
	}
	follow := !z.inPlace || z.Has("f")
	info, err := statFile(z.Run, name, follow)
	if errors.Is(err, fs.ErrNotExist) && z.expand && z.expandedName(name) == "" {
		name += z.suffix
		info, err = statFile(z.Run, name, follow)
	}
	expanded := z.expandedName(name)
	switch {
	case err != nil:
	case info.IsDir() && z.Has("r"):
		err = eachEntry(z.Run, name, func(child string, entry fs.DirEntry) {
			if entry.IsDir() || !isFolder(z.Run, child) {
				z.handle(child, true)
			}
		})
	case info.IsDir():
		z.warn("%s is a directory -- ignored", name)
	case isLink(info):
		err = errors.New("is a symbolic link; use -f to follow it")
	case nested && z.expand == (expanded == ""):
	case !z.inPlace:
		var in workspace.File
		if in, err = z.OpenFile(name, os.O_RDONLY); err == nil {
			defer in.Close()
			err = z.convert(z.Direct(), in, cmp.Or(expanded, name), info)
		}
	case !info.Mode().IsRegular():
		z.warn("%s is not a directory or a regular file - ignored", name)
	case workspace.AttributesOf(info).Links > 1 && !z.Has("f"):
		z.warn("%s has other links -- file ignored", name)
	case z.expand && expanded == "":
		z.warn("%s: unknown suffix -- ignored", name)
	case z.expand:
		err = z.replace(name, expanded, info)
	case expanded != "" && !z.Has("f"):
		z.Warnf("%s already has %s suffix -- unchanged", name, path.Ext(name))
	default:
		err = z.replace(name, name+z.suffix, info)
	}
	return gnu.Failed(err, "%s", name)
}

// replace removes the original only once its replacement is whole.
func (z *compressor) replace(from, to string, info fs.FileInfo) error {
	in, err := z.OpenFile(from, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer in.Close()
	modified := info.ModTime()
	if z.expand && z.Last("n", "N") == "N" {
		if reader, err := gzip.NewReader(io.NewSectionReader(in, 0, info.Size())); err == nil && reader.Name != "" && path.Base(reader.Name) != path.Base(from) {
			to, modified = join(gnu.Dir(from), path.Base(reader.Name)), reader.ModTime
		}
	}
	if old, err := z.FS.Lstat(z.Path(to)); err == nil && (!z.Has("f") || old.IsDir()) {
		if z.existingFails {
			return fmt.Errorf("%s already exists; use -f to replace it", to)
		}
		z.warn("%s already exists; not overwritten", to)
		return nil
	}
	_ = z.FS.Remove(z.Path(to)) // if that fails, so does creating it
	out, err := z.FS.OpenFile(z.Path(to), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	var sink io.Writer = out
	if z.expand {
		sink = bounded{out, z.Budget, &z.written}
	}
	err = cmp.Or(z.convert(sink, in, to, info), out.Chmod(info.Mode().Perm()), out.Close(), z.FS.Chtimes(z.Path(to), time.Time{}, modified))
	if err != nil {
		_ = z.FS.Remove(z.Path(to)) // the first failure is the one to tell
		return err
	}
	if z.Has("v") {
		_, _ = fmt.Fprintf(z.Stderr, "%s:\t -- created %s\n", from, to)
	}
	if z.Has("k") {
		return nil
	}
	return z.FS.Remove(z.Path(from))
}

// bounded holds what is expanded to the limit FileBytes, which a disk would not do.
type bounded struct {
	to      io.Writer
	budget  *command.Budget
	written *int64
}

func (b bounded) Write(p []byte) (int, error) {
	*b.written += int64(len(p))
	if err := b.budget.Check(*b.written, b.budget.Limits.FileBytes, "FileBytes", "bytes of expanded files"); err != nil {
		return 0, err
	}
	return b.to.Write(p)
}
