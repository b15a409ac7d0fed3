package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
)

// NewMounts returns root with each of mounts over the folder that its key names,
// which it makes if need be. Symlinks and ".." resolve across mounts. Renaming or
// linking from one to another fails with [syscall.EXDEV].
func NewMounts(root FS, mounts map[string]FS) (FS, error) {
	t := &table{mounts: []*mount{{"/", root}}}
	for _, at := range slices.Sorted(maps.Keys(mounts)) {
		if !path.IsAbs(at) {
			return nil, fmt.Errorf("cannot mount at %q: the path must be absolute", at)
		}
		if err := t.MkdirAll(at, 0o755); err != nil {
			return nil, fmt.Errorf("cannot mount at %s: %w", at, err)
		}
		r, err := t.route(at, followAlways)
		if err == nil && t.covers(r.path) {
			err = errors.New("that would hide another mount")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot mount at %s: %w", at, err)
		}
		t.mounts = append(t.mounts, &mount{r.path, mounts[at]})
	}
	return t, nil
}

// table resolves paths itself, and gives its members only clean ones without symlinks.
type table struct {
	// A mount comes after those above it.
	mounts []*mount
	within string
}

type mount struct {
	at   string
	fsys FS
}

func (m *mount) inner(name string) string {
	if m.at == "/" {
		return name
	}
	return cmp.Or(name[len(m.at):], "/")
}

// linkChecker is a member that can tell at once that a path has no symlink in it,
// and that all but its last name exists.
type linkChecker interface{ linkFree(name string) bool }

// route is where a path leads.
type route struct {
	mount *mount
	// fsys is the mount's, as far as the view reaches. It calls path inner.
	fsys        FS
	path, inner string
	// dots is "." or ".." if the path ends so.
	dots  string
	slash bool
	// link says that it is a symlink, which was not to be followed.
	link bool
}

func (t *table) at(name string) route {
	m := t.mounts[0]
	for _, next := range t.mounts[1:] {
		if Contains(next.at, name) {
			m = next
		}
	}
	return route{mount: m, fsys: m.fsys, path: name, inner: m.inner(name)}
}

// covers reports whether a mount is at name or below it.
func (t *table) covers(name string) bool {
	return slices.ContainsFunc(t.mounts, func(m *mount) bool { return Contains(name, m.at) })
}

func (t *table) route(name string, follow following) (route, error) {
	r, err := t.walk(name, follow)
	if t.within == "" {
		return r, err
	}
	top, topErr := t.walk(t.within, followAlways)
	switch {
	case topErr != nil:
		return r, topErr
	case !Contains(top.path, r.path):
		return r, syscall.EACCES
	case r.mount == top.mount:
		r.fsys = r.fsys.Within(top.inner)
	}
	return r, err
}

// walk resolves a path. After an error, the route is how far it came.
func (t *table) walk(name string, follow following) (route, error) {
	if err := checkPath(name); err != nil {
		return t.at("/"), err
	}
	if name[0] == '/' && path.Clean(name) == name {
		r := t.at(name)
		if checker, ok := r.fsys.(linkChecker); ok && checker.linkFree(r.inner) {
			return r, nil
		}
	}
	for dir, links := "/", 0; ; {
		if name = strings.TrimLeft(name, "/"); name == "" {
			return t.at(dir), nil
		}
		base, rest, slash := strings.Cut(name, "/")
		name = strings.TrimLeft(rest, "/")
		r := t.at(path.Join(dir, base))
		if r.slash = slash; base == "." || base == ".." {
			r.dots = base
			here := t.at(dir)
			if _, err := here.fsys.Lstat(here.inner + "/."); err != nil { // the folder must be searchable
				return here, cause(err)
			}
		}
		info, err := r.fsys.Lstat(r.inner)
		if name == "" && errors.Is(err, fs.ErrNotExist) {
			return r, nil
		} else if err != nil {
			return r, cause(err)
		}
		switch r.link = info.Mode()&fs.ModeSymlink != 0; {
		case r.link && (name != "" || follow.applies(slash)):
			if links++; links > maxSymlinks {
				return r, syscall.ELOOP
			}
			target, err := r.fsys.Readlink(r.inner)
			if err != nil {
				return r, cause(err)
			}
			if slash {
				name = "/" + name
			}
			if name = target + name; path.IsAbs(name) {
				dir = "/"
			}
		case name == "":
			return r, nil
		case !info.IsDir():
			return r, syscall.ENOTDIR
		default:
			dir = r.path
		}
	}
}

// checkSlash fails if the path ends in a slash and is no folder.
func (r route) checkSlash() error {
	if !r.slash {
		return nil
	}
	info, err := r.fsys.Lstat(r.inner)
	if err == nil && !info.IsDir() {
		return syscall.ENOTDIR
	}
	return cause(err)
}

// checkFree fails unless the path can name a new file that is no folder.
func (r route) checkFree() error {
	if !r.slash && r.dots == "" {
		return nil
	}
	if _, err := r.fsys.Lstat(r.inner); err != nil {
		return cause(err)
	}
	return syscall.EEXIST
}

func (t *table) Within(dir string) FS {
	if dir = path.Clean(dir); dir != "/" && Contains(cmp.Or(t.within, "/"), dir) {
		return &table{mounts: t.mounts, within: dir}
	}
	return t
}
