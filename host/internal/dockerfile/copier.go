package dockerfile

import (
	"archive/tar"
	"fmt"
	"path"
	"strings"

	"github.com/moby/patternmatcher"
)

// copier puts files of a tree into a draft, by the rules of Docker's COPY.
type copier struct {
	from tree
	to   *draft
	// owner, mode and exclude are nil without their flags.
	owner   *owner
	mode    modeChange
	exclude *patternmatcher.PatternMatcher
}

// folderOwner is the owner of the folders that must be made on the way to the destination.
func (c *copier) folderOwner() owner {
	if c.owner == nil {
		return owner{}
	}
	return *c.owner
}

// adjust returns a node with the owner and mode that the flags ask for.
func (c *copier) adjust(n *node) *node {
	if c.owner == nil && c.mode == nil {
		return n
	}
	n = new(*n)
	if c.owner != nil {
		n.uid, n.gid = c.owner.uid, c.owner.gid
	}
	if c.mode != nil && n.kind != tar.TypeSymlink {
		n.mode = c.mode(n.mode, n.isFolder())
	}
	return n
}

// file copies a file into the destination if that is a folder or ends in a slash, and else to that very name.
// With several sources, only a folder will do.
func (c *copier) file(name string, n *node, dest string, several bool) error {
	if c.exclude != nil {
		if excluded, err := c.exclude.MatchesOrParentMatches(name); excluded || err != nil {
			return err
		}
	}
	resolved, existing, err := c.to.resolve(dest)
	switch {
	case err != nil:
		return err
	case existing.isFolder() || strings.HasSuffix(dest, "/"):
		resolved = path.Join(resolved, name)
	case several:
		return fmt.Errorf("with several sources, the destination must be a folder: write %s/", dest)
	}
	if _, err := c.to.makeFolder(path.Dir(resolved), c.folderOwner()); err != nil {
		return err
	}
	return c.to.put(resolved, c.adjust(n))
}

// folder copies what is in a folder. A destination that exists keeps its owner and mode.
func (c *copier) folder(source, dest string) error {
	_, existing, err := c.to.resolve(dest)
	if err != nil {
		return err
	}
	if dest, err = c.to.makeFolder(dest, c.folderOwner()); err != nil {
		return err
	} else if existing == nil {
		c.to.nodes[dest] = c.adjust(c.to.nodes[dest])
	}
	return c.entries(source, "", func() (string, error) { return dest, nil })
}

// entries copies the entries of the folder source, which the patterns of --exclude know as relative.
// dest makes their destination, so that a folder that is excluded appears only if something in it is not.
func (c *copier) entries(source, relative string, dest func() (string, error)) error {
	entries, err := c.from.list(source)
	if err != nil {
		return err
	}
	for _, n := range entries {
		if err := c.entry(path.Join(source, n.name), path.Join(relative, n.name), n, dest); err != nil {
			return err
		}
	}
	return nil
}

// entry copies one node, and all below it, into a folder. Symlinks stay symlinks.
func (c *copier) entry(source, relative string, n *node, into func() (string, error)) (err error) {
	var placed string
	place := func() (string, error) {
		if placed != "" {
			return placed, nil
		}
		dir, err := into()
		if err == nil {
			placed, err = c.place(path.Join(dir, path.Base(relative)), n)
		}
		return placed, err
	}
	excluded := false
	if c.exclude != nil {
		excluded, err = c.exclude.MatchesOrParentMatches(relative)
	}
	if err == nil && !excluded {
		_, err = place()
	}
	if err != nil || !n.isFolder() || excluded && !c.exclude.Exclusions() {
		return err
	}
	return c.entries(source, relative, place)
}

// place puts one node at a path, and returns where it went. A folder goes through a symlink that is in its place.
func (c *copier) place(name string, n *node) (string, error) {
	if n.isFolder() {
		existing, err := c.to.lookUp(name)
		if err != nil {
			return "", err
		} else if existing != nil && (n.implied || existing.kind == tar.TypeSymlink) {
			return c.to.makeFolder(name, c.folderOwner())
		}
	}
	return name, c.to.put(name, c.adjust(n))
}

// withParents copies the path relative, below the folder root, to the same path below the destination.
func (c *copier) withParents(root, relative, dest string) error {
	if relative == "" {
		return c.folder(root, dest)
	}
	into := func() (string, error) { return c.to.makeFolder(dest, c.folderOwner()) }
	parts := strings.Split(relative, "/")
	for _, part := range parts[:len(parts)-1] {
		var parent *node
		var err error
		if root, parent, err = follow(c.from, path.Join(root, part)); err != nil {
			return err
		}
		outer := into
		into = func() (string, error) {
			dir, err := outer()
			if err != nil {
				return "", err
			}
			return c.place(path.Join(dir, part), parent)
		}
	}
	source := path.Join(root, path.Base(relative))
	n, err := find(c.from, source)
	if err != nil {
		return err
	}
	return c.entry(source, relative, n, into)
}
