package workspace

import (
	"io/fs"
	"strings"
	"syscall"
)

// place is where a path leads.
type place struct {
	dir *node
	// base is "" for the root, and may be "." or "..".
	base string
	// node is nil if dir has no such entry.
	node *node
	// slash says that the path ends in one.
	slash bool
}

// unnamed reports whether the path ends without naming an entry.
func (p place) unnamed() bool { return p.base == "" || p.base == "." || p.base == ".." }

// following says what becomes of a symlink at the end of a path.
type following int

const (
	followNever following = iota
	followWithSlash
	followAlways
	// followToCreate stops at a final slash, which no new file can have.
	followToCreate
	// followNone fails at any symlink in the path.
	followNone
)

func (f following) applies(slash bool) bool {
	return f == followAlways || f == followWithSlash && slash || f == followToCreate && !slash
}

func checkPath(name string) error {
	switch {
	case strings.IndexByte(name, 0) >= 0:
		return syscall.EINVAL
	case name == "":
		return syscall.ENOENT
	case len(name) > maxPath:
		return syscall.ENAMETOOLONG
	}
	return nil
}

// locate is walk, within the view.
func (m *Memory) locate(name string, follow following) (place, error) {
	p, err := m.walk(name, follow)
	if m.within == "" {
		return p, err
	}
	top, topErr := m.walk(m.within, followAlways)
	switch {
	case topErr != nil:
		return p, topErr
	case top.node == nil:
		return p, syscall.ENOENT
	case err == nil && p.node == top.node:
		p.base = "." // its name belongs to the folder above
	case !p.dir.inside(top.node):
		return p, syscall.EACCES
	}
	return p, err
}

// find is locate for a file that must exist.
func (m *Memory) find(name string, follow following) (*node, error) {
	p, err := m.locate(name, follow)
	switch {
	case err != nil:
		return nil, err
	case p.node == nil:
		return nil, syscall.ENOENT
	case p.slash && !p.node.mode.IsDir():
		return nil, syscall.ENOTDIR
	}
	return p.node, nil
}

// walk resolves a path. After an error, the place's dir is how far it came.
func (s *store) walk(name string, follow following) (p place, err error) {
	p.dir = s.root
	if err := checkPath(name); err != nil {
		return p, err
	}
	for links := 0; ; {
		if name = strings.TrimLeft(name, "/"); name == "" {
			return place{dir: p.dir, node: p.dir}, nil
		}
		p.base, name, p.slash = strings.Cut(name, "/")
		name = strings.TrimLeft(name, "/")
		last := name == ""
		switch {
		case p.dir.mode&maySearch == 0:
			return p, syscall.EACCES
		case len(p.base) > maxName:
			return p, syscall.ENAMETOOLONG
		case p.base == ".":
			p.node = p.dir
		case p.base == "..":
			if p.node = p.dir.parent; last {
				p.dir = p.node
			}
		default:
			if p.node, err = s.child(p.dir, p.base, last); err != nil {
				return p, err
			}
		}
		link := p.node != nil && p.node.mode&fs.ModeSymlink != 0
		switch {
		case link && (follow == followNone || !last || follow.applies(p.slash)):
			if links++; links > maxSymlinks || follow == followNone {
				return p, syscall.ELOOP
			}
			if p.slash {
				name = "/" + name
			}
			if name = string(p.node.data) + name; strings.HasPrefix(name, "/") {
				p.dir = s.root
			}
		case last:
			return p, nil
		case p.node == nil:
			return p, syscall.ENOENT
		case !p.node.mode.IsDir():
			return p, syscall.ENOTDIR
		default:
			p.dir = p.node
		}
	}
}

func (m *Memory) linkFree(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, err := m.walk(name, followNone)
	return err == nil
}
