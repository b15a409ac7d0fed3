package dockerfile

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/moby/patternmatcher"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/workspace/layer"
)

const (
	// maxEntries bounds the files of a context, of an archive and of one step, as they are listed in memory.
	maxEntries = 500_000
	// maxListBytes bounds the names, symlinks and extended attributes of an archive together.
	maxListBytes = 128 << 20
	maxPathBytes = 4096
)

var (
	errTooManyEntries = abi.Errorf(abi.CodeLimit, "there are more than %d files, or their names take more than %d MiB, which are the limits", maxEntries, maxListBytes>>20)
	errNoArchive      = errors.New("it is no tar archive")
)

// archive is a tar archive as a [tree]. The bytes of its files are in a spool.
type archive struct {
	// folders has the entries of each folder, and sorted those that have been listed.
	folders map[string]map[string]*node
	sorted  map[string][]*node
	// entries and listBytes count towards the limits.
	entries, listBytes int
	// ignored is the .dockerignore of a context.
	ignored *patternmatcher.PatternMatcher
}

func newArchive() *archive {
	return &archive{folders: map[string]map[string]*node{"/": {}}, sorted: map[string][]*node{}}
}

func (a *archive) list(dir string) ([]*node, error) {
	if a.sorted[dir] == nil {
		a.sorted[dir] = slices.SortedFunc(maps.Values(a.folders[dir]), func(a, b *node) int { return strings.Compare(a.name, b.name) })
	}
	return a.sorted[dir], nil
}

func (a *archive) lookUp(name string) (*node, error) {
	if name == "/" {
		return rootNode, nil
	}
	return a.folders[path.Dir(name)][path.Base(name)], nil
}

// readArchive reads a tar, which may be compressed. It fails with [errNoArchive] if there is no first entry.
func readArchive(ctx context.Context, r io.Reader, s *spool) (*archive, error) {
	plain, err := image.Decompress(r)
	if err != nil {
		return nil, errNoArchive
	}
	defer plain.Close()
	a, entries := newArchive(), layer.NewTarReader(plain)
	for first := true; ctx.Err() == nil; first = false {
		h, err := entries.Next()
		switch {
		case h == nil && first:
			return nil, errNoArchive
		case errors.Is(err, io.EOF):
			// A compressed stream has its checksum after the archive's end.
			if _, err = io.Copy(io.Discard, io.LimitReader(plain, 1<<20)); err == nil {
				return a, nil
			}
		case h != nil:
			err = a.add(h, entries, s)
		}
		if _, coded := errors.AsType[*abi.Error](err); coded {
			return nil, err
		} else if err != nil {
			return nil, invalid("the archive is cut short or damaged: %v", err)
		}
	}
	return nil, context.Cause(ctx)
}

// place returns where a member's name leads, through the symlinks that the archive has so far.
func (a *archive) place(member string) (string, error) {
	if clean := path.Clean(member); clean == ".." || strings.HasPrefix(clean, "../") {
		return "", invalid("the archive's member %.200q leads out of it", member)
	}
	name := path.Join("/", member)
	dir, _, err := resolve(a.lookUp, path.Dir(name))
	name = path.Join(dir, path.Base(name))
	if err == nil && max(len(name), len(member)) > maxPathBytes {
		err = invalid("the archive's member %.200q has a name of more than %d bytes", member, maxPathBytes)
	}
	return name, err
}

func (a *archive) add(h *tar.Header, data io.Reader, s *spool) error {
	name, err := a.place(h.Name)
	if err != nil || name == "/" {
		return err
	}
	n := &node{kind: h.Typeflag, target: h.Linkname}
	switch h.Typeflag {
	case tar.TypeDir, tar.TypeSymlink, tar.TypeFifo:
	case tar.TypeReg, tar.TypeGNUSparse:
		var xattrs map[string]string
		for key, value := range h.PAXRecords {
			if strings.HasPrefix(key, "SCHILY.xattr.") {
				put(&xattrs, key, value)
				a.listBytes += len(key) + len(value)
			}
		}
		if n, err = s.add("", 0, data, xattrs); err != nil {
			return err
		}
	case tar.TypeLink:
		return a.addLink(name, h.Linkname)
	default: // a device, which no image has, or a header that is no file
		return nil
	}
	n.mode, n.uid, n.gid, n.modified = h.Mode&0o7777, h.Uid, h.Gid, h.ModTime
	return a.put(name, n)
}

func (a *archive) addLink(name, target string) error {
	first, err := a.place(target)
	if err != nil {
		return err
	}
	n, _ := a.lookUp(first)
	if n == nil || n.isFolder() {
		return invalid("the archive's member %.200q is a hard link to %.200q, which is no file in it", name, target)
	}
	if n.inode == nil {
		n.inode = n
	}
	return a.put(name, new(*n))
}

// put adds an entry, and the folders that lead to it. As with tar, it replaces an earlier one.
func (a *archive) put(name string, n *node) error {
	dir := path.Dir(name)
	parent, _ := a.lookUp(dir)
	if parent == nil {
		if err := a.put(dir, &node{kind: tar.TypeDir, mode: 0o755, modified: time.Now(), implied: true}); err != nil {
			return err
		}
	} else if !parent.isFolder() {
		return invalid("the archive's member %.200q lies below a file", name)
	}
	a.entries, a.listBytes = a.entries+1, a.listBytes+len(name)+len(n.target)
	if a.entries > maxEntries || a.listBytes > maxListBytes {
		return errTooManyEntries
	}
	if a.folders[name] == nil && n.isFolder() {
		a.folders[name] = map[string]*node{}
	} else if a.folders[name] != nil && !n.isFolder() {
		return invalid("the archive has %.200q both as a folder and as a file", name)
	}
	n.name = path.Base(name)
	a.folders[dir][n.name] = n
	return nil
}
