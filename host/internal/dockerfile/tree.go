package dockerfile

import (
	"archive/tar"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

// maxSymlinks is Linux's limit on the links in one path.
const maxSymlinks = 40

// node is a file, folder, symlink or FIFO in a tree.
type node struct {
	name     string
	kind     byte // a type flag of package tar
	mode     int64
	uid, gid int
	size     int64
	modified time.Time
	target   string // of a symlink
	// inode is the same for the names of one file. It is nil for a file that has only one.
	inode any
	// implied marks a folder that an archive has files in, but no entry for.
	implied bool
	// content is set for a regular file.
	content content
}

func (n *node) isFolder() bool { return n != nil && n.kind == tar.TypeDir }

// content is the bytes of a regular file.
type content interface {
	// open returns the bytes, which must be read to their end, and the extended attributes as PAX records.
	open() (io.Reader, map[string]string, error)
	// digest identifies both of those.
	digest() (string, error)
}

// tree is a set of files: a build's context, an archive or an image. Paths are absolute and clean.
type tree interface {
	// list returns the entries of a folder, by name. No part of dir may be a symlink.
	list(dir string) ([]*node, error)
}

var rootNode = &node{kind: tar.TypeDir, mode: 0o755, implied: true}

// find returns the node at a path that has no symlink before its last part, or nil.
func find(t tree, name string) (*node, error) {
	if name == "/" {
		return rootNode, nil
	}
	if parent, err := find(t, path.Dir(name)); err != nil || !parent.isFolder() {
		return nil, err
	}
	entries, err := t.list(path.Dir(name))
	if i, ok := slices.BinarySearchFunc(entries, path.Base(name), func(n *node, name string) int { return strings.Compare(n.name, name) }); ok {
		return entries[i], err
	}
	return nil, err
}

// resolve follows the symlinks of a path as if the tree that lookUp reads were the root, so none leads
// out of it. The part of the path that does not exist is kept, and the node is then nil.
func resolve(lookUp func(name string) (*node, error), name string) (string, *node, error) {
	resolved, found, rest := "/", rootNode, strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		if next == resolved {
			continue
		}
		n, err := lookUp(next)
		if err != nil {
			return "", nil, err
		} else if n == nil || n.kind != tar.TypeSymlink {
			resolved, found = next, n
			continue
		}
		if links++; links > maxSymlinks {
			return "", nil, fmt.Errorf("%s has a loop of symlinks", name)
		}
		if path.IsAbs(n.target) {
			resolved, found = "/", rootNode
		}
		rest = append(strings.Split(n.target, "/"), rest...)
	}
	return resolved, found, nil
}

// follow is [resolve] in a tree.
func follow(t tree, name string) (string, *node, error) {
	return resolve(func(name string) (*node, error) { return find(t, name) }, name)
}

// readFile returns a regular file of at most limit bytes, or nil if there is none.
func readFile(t tree, name string, limit int64) ([]byte, error) {
	_, n, err := follow(t, name)
	if err != nil || n == nil || n.kind != tar.TypeReg {
		return nil, err
	} else if n.size > limit {
		return nil, invalid("%s has more than %d bytes, which is the limit", name, limit)
	}
	r, _, err := n.content.open()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func hasWildcard(pattern string) bool {
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' {
			i++
		} else if strings.IndexByte("*?[", pattern[i]) >= 0 {
			return true
		}
	}
	return false
}

// globber matches a pattern in a tree.
type globber struct {
	tree
	// deep lets the part "**" stand for any number of folders.
	deep bool
	// seen counts the entries that it has looked at. Symlinks can make them many more than the tree has.
	seen int
}

// glob returns the paths below dir that match the parts of a pattern, in order.
func (g *globber) glob(dir string, parts []string) (matches []string, err error) {
	if len(parts) == 0 {
		return []string{dir}, nil
	}
	resolved, folder, err := follow(g.tree, dir)
	if err != nil || !folder.isFolder() {
		return nil, err
	}
	entries, err := g.list(resolved)
	if err != nil {
		return nil, err
	}
	g.seen += len(entries)
	if g.seen > 4*maxEntries {
		return nil, errTooManyEntries
	}
	anyDepth := g.deep && parts[0] == "**"
	if anyDepth {
		if matches, err = g.glob(dir, parts[1:]); err != nil {
			return nil, err
		}
	}
	for _, n := range entries {
		matched, rest := n.isFolder(), parts
		if !anyDepth {
			if matched, err = path.Match(parts[0], n.name); err != nil {
				return nil, fmt.Errorf("%.100q is no valid pattern", parts[0])
			}
			rest = parts[1:]
		}
		if matched {
			below, err := g.glob(path.Join(dir, n.name), rest)
			if err != nil {
				return nil, err
			}
			matches = append(matches, below...)
		}
	}
	return matches, nil
}
