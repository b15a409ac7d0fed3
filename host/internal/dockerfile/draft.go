package dockerfile

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/workspace"
)

// An OCI layer marks deletions with names that have this prefix, and a folder that hides the ones below with opaqueMark.
const (
	markPrefix = ".wh."
	opaqueMark = ".wh..wh..opq"
)

// owner is a user and a group of an image.
type owner struct{ uid, gid int }

// draft is a layer that is being planned: what one step puts over an image.
// Its paths are resolved, so a symlink such as /bin is never replaced by a folder.
type draft struct {
	below tree
	nodes map[string]*node
	// opaque has the folders that hide what the image has in them.
	opaque map[string]bool
}

func newDraft(below tree) *draft {
	return &draft{below: below, nodes: map[string]*node{}, opaque: map[string]bool{}}
}

// lookUp is [find] in the image with the draft over it.
func (d *draft) lookUp(name string) (*node, error) {
	if n := d.nodes[name]; n != nil {
		return n, nil
	}
	for dir := range d.opaque {
		if strings.HasPrefix(name, dir+"/") {
			return nil, nil
		}
	}
	return find(d.below, name)
}

func (d *draft) resolve(name string) (string, *node, error) { return resolve(d.lookUp, name) }

// put adds a node at a resolved path, whose folder exists.
func (d *draft) put(name string, n *node) error {
	old, err := d.lookUp(name)
	switch {
	case err != nil:
		return err
	case strings.HasPrefix(path.Base(name), markPrefix):
		return fmt.Errorf("%s cannot be in an image, where a name that starts with %q marks a deletion", name, markPrefix)
	case old.isFolder() && !n.isFolder():
		return fmt.Errorf("%s is a folder, and cannot be replaced by a file", name)
	case old != nil && !old.isFolder() && n.isFolder():
		return fmt.Errorf("%s is a file, and cannot be replaced by a folder", name)
	case len(d.nodes) >= maxEntries:
		return errTooManyEntries
	}
	d.nodes[name] = n
	return nil
}

// makeFolder is mkdir -p, and returns the resolved path. Folders that exist stay as they are.
func (d *draft) makeFolder(name string, o owner) (string, error) {
	resolved, n, err := d.resolve(name)
	switch {
	case err != nil || n.isFolder():
		return resolved, err
	case n != nil:
		return "", fmt.Errorf("%s is a file, and not a folder", name)
	case len(resolved) > maxPathBytes:
		return "", fmt.Errorf("the path %.100s... has more than %d bytes", resolved, maxPathBytes)
	}
	if _, err := d.makeFolder(path.Dir(resolved), o); err != nil {
		return "", err
	}
	return resolved, d.put(resolved, &node{kind: tar.TypeDir, mode: 0o755, uid: o.uid, gid: o.gid, modified: time.Now()})
}

// each calls visit for each node, folders before what is in them. link is the earlier name of a file that has several.
func (d *draft) each(visit func(name string, n *node, link string) error) error {
	// In this order each folder's tree comes whole, which is how a tree is read fastest.
	names := slices.SortedFunc(maps.Keys(d.nodes), comparePaths)
	type identity struct {
		inode any
		mode  int64
		owner
	}
	first := map[identity]string{}
	for _, name := range names {
		n := d.nodes[name]
		id := identity{n.inode, n.mode, owner{n.uid, n.gid}}
		if err := visit(name, n, first[id]); err != nil {
			return err
		}
		if n.inode != nil && n.kind == tar.TypeReg && first[id] == "" {
			first[id] = name
		}
	}
	return nil
}

// comparePaths orders paths as if "/" came before every other byte.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/', b[i] != '/' && a[i] < b[i]:
			return -1
		default:
			return 1
		}
	}
	return len(a) - len(b)
}

// digest identifies all that the draft would write, except times.
func (d *draft) digest() (string, error) {
	hash := sha256.New()
	err := d.each(func(name string, n *node, link string) (err error) {
		var content string
		if n.content != nil && link == "" {
			content, err = n.content.digest()
		}
		fmt.Fprintf(hash, "%q %c %o %d %d %q %q %t %q\n", name, n.kind, n.mode, n.uid, n.gid, n.target, link, d.opaque[name], content)
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// write writes the draft as an OCI layer.
func (d *draft) write(to io.Writer) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	w := tar.NewWriter(buffered)
	err := d.each(func(name string, n *node, link string) (err error) {
		h := &tar.Header{Name: name[1:], Typeflag: n.kind, Mode: n.mode, Uid: n.uid, Gid: n.gid, ModTime: n.modified, Linkname: n.target, Format: tar.FormatPAX}
		var data io.Reader = strings.NewReader("")
		if link != "" {
			h.Typeflag, h.Linkname = tar.TypeLink, link[1:]
		} else if n.content != nil {
			if data, h.PAXRecords, err = n.content.open(); err != nil {
				return err
			}
			h.Size = n.size
		}
		if err := w.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.Copy(w, data); err != nil || !d.opaque[name] {
			return err
		}
		return w.WriteHeader(&tar.Header{Name: path.Join(h.Name, opaqueMark), Typeflag: tar.TypeReg})
	})
	if err != nil {
		return err
	}
	return errors.Join(w.Close(), buffered.Flush())
}

// hide takes a path, and all below it, out of the draft.
func (d *draft) hide(top string) {
	maps.DeleteFunc(d.nodes, func(name string, _ *node) bool { return workspace.Contains(top, name) })
}
