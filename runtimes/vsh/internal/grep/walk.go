package grep

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// errEnough ends a quiet search at its first match.
var errEnough = errors.New("a match is found")

// walker takes a searcher through files and folders.
type walker struct {
	*searcher
	follow, silent, failed bool
	gunzip                 bool
	maxDepth               int // negative for any
	// enter and leave are called around a folder's entries, if they are set.
	enter func(dir string) error
	leave func()
	// wanted says whether an entry of a folder is searched.
	wanted func(name string, entry fs.DirEntry) bool
	// meet, if set, is called for each wanted entry of any kind. Those of the operand have depth 1.
	meet func(name string, entry fs.DirEntry, depth int) error
	// visit is called for each wanted regular file.
	visit func(name string) error
	// output is the regular file that stdout goes to, or nil.
	output fs.FileInfo
}

func newWalker(c *command.Call, follow, silent bool) *walker {
	return &walker{searcher: newSearcher(c), follow: follow, silent: silent, maxDepth: -1, output: gnu.RegularFile(c.Stdout)}
}

func (w *walker) fail(name string, err error) {
	if w.failed = true; !w.silent && w.call.Err() == nil {
		_ = w.out.Flush()
		w.call.Warnf("%s: %s", name, command.Reason(err))
	}
}

func (w *walker) open(name string) error {
	f, err := w.call.OpenFile(name, 0)
	if err != nil {
		w.fail(name, err)
		return nil
	}
	defer f.Close()
	return w.read(f, name)
}

func (w *walker) isOutput(r io.Reader) bool {
	if w.output == nil {
		return false
	}
	info := gnu.RegularFile(r)
	return info != nil && workspace.SameFile(info, w.output)
}

func (w *walker) read(r io.Reader, name string) error {
	// A search of its own output would find each line that it prints again, without end.
	switch {
	case !w.isOutput(r):
	case w.ripgrep:
		return nil
	case w.report == reportLines && w.max != 1:
		w.fail(name, errors.New("input file is also the output"))
		return nil
	}
	var err error
	if w.gunzip {
		if r, err = expanded(r); err != nil {
			w.fail(name, err)
			return nil
		}
	}
	err = w.file(r, name)
	if failure, ok := errors.AsType[readError](err); ok {
		w.fail(name, failure.error)
		return nil
	} else if err == nil && w.found && w.report == reportNothing && w.totals == nil {
		return errEnough
	}
	return err
}

// folder searches below dir, which is "" for the working directory without its name.
// above has the real paths of the folders around it.
func (w *walker) folder(dir string, above []string) error {
	if len(above) == w.maxDepth {
		return nil
	}
	full := w.call.Path("./" + dir)
	if strings.HasPrefix(dir, "/") {
		full = dir
	}
	if w.follow {
		if full, _ = workspace.Resolve(w.call.FS, full); slices.Contains(above, full) {
			w.call.Warnf("%s: warning: recursive directory loop", dir)
			return nil
		}
	}
	entries, err := workspace.ReadDir(w.call.FS, full)
	if err != nil {
		w.fail(dir, err)
		return nil
	}
	if dir != "" {
		dir = strings.TrimRight(dir, "/") + "/"
	}
	if w.enter != nil {
		if err := w.enter(dir); err != nil {
			return err
		}
		defer w.leave()
	}
	for _, entry := range entries {
		name := dir + entry.Name()
		if w.follow && entry.Type()&fs.ModeSymlink != 0 {
			info, err := w.call.FS.Stat(w.call.Path(name))
			if err != nil {
				w.fail(name, err)
				continue
			}
			entry = fs.FileInfoToDirEntry(info)
		}
		if err = w.call.Err(); err == nil && !w.wanted(name, entry) {
			continue
		} else if err == nil && w.meet != nil {
			err = w.meet(name, entry, len(above)+1)
		}
		switch {
		case err != nil:
		case entry.IsDir():
			err = w.folder(name, append(above, full))
		case entry.Type().IsRegular():
			err = w.visit(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) isFolder(name string) bool {
	info, err := w.call.FS.Stat(w.call.Path(name))
	return name != "-" && err == nil && info.IsDir()
}

// finish turns the outcome into the exit code.
func (w *walker) finish(err error) error {
	if flushed := w.out.Flush(); err == nil {
		err = flushed
	}
	switch {
	case errors.Is(err, errEnough):
		return nil
	case err != nil:
		return err
	case w.failed:
		return command.Exit(2)
	case !w.found:
		return command.Exit(1)
	}
	return nil
}
