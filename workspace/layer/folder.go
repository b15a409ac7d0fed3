package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// maxDepth bounds the nesting of folders, as each level holds descriptors.
	maxDepth = 1024
	// minCost is what any entry counts for, since inodes run out too.
	minCost = 4 << 10

	opaqueAttribute = "user.overlay.opaque"
	originAttribute = "user.overlay.origin"
)

// ErrTooDeep is returned for folders that nest beyond the limit.
var ErrTooDeep = fmt.Errorf("folders nest more than %d deep: %w", maxDepth, unix.ELOOP)

// folder is one folder of a view, open in each layer that has a part in it.
type folder struct {
	view  *View
	path  string
	depth int
	parts []int
	// opaque says that nothing below its last part shows through.
	opaque bool
}

// entry is what a name means in a folder.
type entry struct {
	name, path string
	stat       unix.Stat_t
	// in lists the folder's parts that have it; only a folder can be in several.
	in     []int
	opaque bool
}

func (e *entry) kind() uint32  { return uint32(e.stat.Mode) & unix.S_IFMT } //nolint:unconvert // it is narrower on macOS
func (e *entry) perm() uint32  { return uint32(e.stat.Mode) & 0o7777 }      //nolint:unconvert // likewise
func (e *entry) isDir() bool   { return e.kind() == unix.S_IFDIR }
func (e *entry) deleted() bool { return IsDeleted(e.in[0], e.name, &e.stat) }
func (e *entry) cost() int64   { return max(e.stat.Blocks*512, minCost) }

func (e *entry) identity() [2]uint64 {
	return [2]uint64{uint64(e.stat.Dev), e.stat.Ino} //nolint:unconvert // it is narrower on macOS
}

func (e *entry) fail(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: e.path, Err: err}
}

// vanished reports whether an error only says that a sandbox has been quicker.
func vanished(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) && !errors.Is(err, ErrTooDeep)
}

func openDir(parent int, name string) (int, error) {
	return unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// over returns the view with more layers below it.
func (v *View) over(below []FD) *View {
	both := *v
	both.Layers = slices.Concat(v.Layers, below)
	return &both
}

func (v *View) open() (*folder, error) {
	f := &folder{view: v, path: "/"}
	for _, layer := range v.Layers {
		part, err := openDir(int(layer), ".")
		if err != nil {
			f.close()
			return nil, err
		}
		f.parts = append(f.parts, part)
	}
	if len(f.parts) > 0 {
		f.view = v.withoutMove(f.parts[0])
	}
	return f, nil
}

func (f *folder) close() {
	for _, part := range f.parts {
		_ = unix.Close(part)
	}
}

// enter opens a folder in this one. One that has just gone is empty.
func (f *folder) enter(e *entry) (*folder, error) {
	if f.depth == maxDepth {
		return nil, ErrTooDeep
	}
	sub := &folder{view: f.view, path: e.path, depth: f.depth + 1, opaque: e.opaque}
	parents, name := e.in, e.name
	if f.view.Graft != 0 && e.path == f.view.GraftAt {
		parents, name = []int{int(f.view.Graft)}, "."
	}
	if e.path == f.view.movedFrom {
		if moved, err := f.view.openMoved(); err == nil {
			sub.parts = []int{moved}
		} else if !vanished(err) {
			return nil, e.fail("open", err)
		}
	}
	for _, parent := range parents {
		part, err := openDir(parent, name)
		if vanished(err) {
			continue
		} else if err != nil {
			sub.close()
			return nil, e.fail("open", err)
		}
		if sub.parts = append(sub.parts, part); IsOpaque(part) {
			sub.opaque = true
			break
		}
	}
	return sub, nil
}

func readNames(dir int) (names []string, err error) {
	buf := make([]byte, 16<<10)
	for {
		n, err := unix.ReadDirent(dir, buf)
		if n <= 0 || err != nil {
			if vanished(err) {
				err = nil
			}
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// entries lists the folder by name, with the marks of what is deleted. It can be called once.
func (f *folder) entries() ([]*entry, error) {
	found := map[string]*entry{}
	for _, part := range f.parts {
		names, err := readNames(part)
		if err != nil {
			return nil, &fs.PathError{Op: "read", Path: f.path, Err: err}
		}
		for _, name := range names {
			above := found[name]
			if above != nil && (!above.isDir() || above.opaque) {
				continue
			}
			e := &entry{name: name, path: path.Join(f.path, name), in: []int{part}}
			switch err := unix.Fstatat(part, name, &e.stat, unix.AT_SYMLINK_NOFOLLOW); {
			case vanished(err) || slices.Contains(f.view.Skip, e.path) || slices.Contains(f.view.SkipNames, name):
			case err != nil:
				return nil, e.fail("stat", err)
			case above == nil:
				found[name] = e
			case e.isDir():
				above.in = append(above.in, part)
			default:
				above.opaque = true
			}
		}
	}
	return f.withoutPlaceholders(slices.SortedFunc(maps.Values(found), func(a, b *entry) int { return strings.Compare(a.name, b.name) })), nil
}

// lookUp returns the entry of a name, or nil if there is none or it is deleted.
func (f *folder) lookUp(name string) (found *entry, _ error) {
	for _, part := range f.parts {
		e := &entry{name: name, path: path.Join(f.path, name), in: []int{part}}
		switch err := unix.Fstatat(part, name, &e.stat, unix.AT_SYMLINK_NOFOLLOW); {
		case vanished(err):
		case err != nil:
			return nil, e.fail("stat", err)
		case found == nil && e.deleted():
			return nil, nil
		case found == nil && !e.isDir():
			return e, nil
		case found == nil:
			found = e
		case e.isDir():
			found.in = append(found.in, part)
		default:
			found.opaque = true
			return found, nil
		}
	}
	return found, nil
}

// openFile opens a regular file, and refreshes what is known of it.
func (e *entry) openFile() (*os.File, error) {
	fd, err := unix.Openat(e.in[0], e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, e.fail("open", err)
	}
	if err := unix.Fstat(fd, &e.stat); err != nil || e.kind() != unix.S_IFREG {
		_ = unix.Close(fd)
		return nil, e.fail("open", unix.ENOENT)
	}
	return os.NewFile(uintptr(fd), e.path), nil
}

func (e *entry) readLink() (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(e.in[0], e.name, buf[:])
	if errors.Is(err, unix.EINVAL) {
		err = unix.ENOENT // it is no longer a link
	}
	return string(buf[:max(n, 0)]), e.fail("read", err)
}

// walk calls visit for each entry of a view, parents first. For a folder, sub is that folder.
func (v *View) walk(visit func(e *entry, sub *folder) error) error {
	top, err := v.open()
	if err != nil {
		return err
	}
	return top.walk(visit)
}

// walk closes the folder.
func (f *folder) walk(visit func(e *entry, sub *folder) error) error {
	defer f.close()
	entries, err := f.entries()
	for _, e := range entries {
		var sub *folder
		if e.isDir() {
			if sub, err = f.enter(e); err != nil {
				return err
			}
		}
		if err = visit(e, sub); sub != nil && err == nil {
			err = sub.walk(visit)
		} else if sub != nil {
			sub.close()
		}
		if err != nil && !vanished(err) {
			return err
		}
		err = nil
	}
	return err
}
