package layer

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxRemembered bounds the memory for a layer's folders and deletions, which is
	// planSize bytes for each, with its name and attributes: about a million of them.
	maxRemembered = 512 << 20
	planSize      = 512
	// maxSymlinks bounds the symlinks that are followed for one path, as in Linux.
	maxSymlinks = 40
)

// folderPlan is what is done to a folder of a new layer once all members are in. Until then a mode
// could lock the folder, an ACL would be inherited, and a mark could be undone by a later member.
type folderPlan struct {
	entry
	attributes xattrs
	folders    map[string]*folderPlan
	// opaque hides all that the layers below have in the folder, and hidden some names.
	opaque bool
	hidden map[string]hiddenBy
}

// hiddenBy is why a name of the layers below is hidden. A device is left out, but still replaces a file.
type hiddenBy byte

const (
	byWhiteout hiddenBy = iota + 1
	byDevice
)

// openFolder is a folder of the new layer, with the same folder in the layers below.
type openFolder struct {
	plan  *folderPlan
	fd    int
	below *folder
}

func (u *unpacker) openTop() error {
	below, err := u.Source.open()
	if err != nil {
		return err
	}
	fd, err := openDir(int(u.Target), ".")
	if err != nil {
		below.close()
		return err
	}
	u.opened = []openFolder{{&folderPlan{}, fd, below}}
	return nil
}

// leaveTo closes the folders that are deeper than depth.
func (u *unpacker) leaveTo(depth int) {
	for _, f := range u.opened[depth+1:] {
		_ = unix.Close(f.fd)
		f.below.close()
	}
	u.opened = u.opened[:depth+1]
}

// enter opens a folder that has been made, in place of any others below its parent.
func (u *unpacker) enter(in openFolder, name string) (openFolder, error) {
	depth := in.below.depth
	if depth == maxDepth {
		return in, badArchive("the archive's folders nest more than %d deep", maxDepth)
	}
	u.leaveTo(depth)
	e, err := u.lookBelow(in, name)
	if err != nil {
		return in, err
	} else if e == nil || !e.isDir() {
		e = &entry{name: name, path: path.Join(in.below.path, name)}
	}
	sub := openFolder{plan: in.plan.folders[name]}
	if sub.below, err = in.below.enter(e); err != nil {
		return in, err
	} else if sub.fd, err = openDir(in.fd, name); err != nil {
		sub.below.close()
		return in, err
	}
	u.opened = append(u.opened, sub)
	return sub, nil
}

// lookBelow returns what the layers below have by a name in an open folder, or nil if this layer hides it.
func (u *unpacker) lookBelow(in openFolder, name string) (*entry, error) {
	if u.hidesBelow(in) || in.plan.hidden[name] != 0 {
		return nil, nil
	}
	return in.below.lookUp(name)
}

// hidesBelow reports whether an open folder, or one that it is in, hides the layers below.
func (u *unpacker) hidesBelow(in openFolder) bool {
	for depth, f := range u.opened[:in.below.depth+1] {
		if f.plan.opaque || depth > 0 && u.opened[depth-1].plan.hidden[f.plan.name] != 0 {
			return true
		}
	}
	return false
}

// reach opens the folder at a path, and makes those that are missing. With follow, symlinks of
// this layer and of those below lead where they would in a sandbox. Without, one gives ENOTDIR.
func (u *unpacker) reach(names []string, follow bool) (in openFolder, err error) {
	in = u.opened[0]
	for followed := 0; len(names) > 0 && err == nil; {
		name, depth := names[0], in.below.depth
		names = names[1:]
		switch plan := in.plan.folders[name]; {
		case name == "" || name == ".":
		case name == "..":
			in = u.opened[max(depth-1, 0)]
		case plan != nil && depth+1 < len(u.opened) && u.opened[depth+1].plan == plan:
			in = u.opened[depth+1]
		case plan != nil:
			in, err = u.enter(in, name)
		default:
			target, err := u.makeParent(in, name, follow)
			if err != nil {
				return in, err
			} else if target == "" {
				target = name
			} else if followed++; followed > maxSymlinks {
				return in, unix.ELOOP
			} else if path.IsAbs(target) {
				in = u.opened[0]
			}
			names = slices.Concat(strings.Split(target, "/"), names)
		}
	}
	return in, err
}

// makeParent makes a folder that the archive leaves out, like that of the layers
// below if they have it. If the name is a symlink's, it returns the target instead.
func (u *unpacker) makeParent(in openFolder, name string, follow bool) (target string, err error) {
	e := &entry{name: name, in: []int{in.fd}}
	err = unix.Fstatat(in.fd, name, &e.stat, unix.AT_SYMLINK_NOFOLLOW)
	inThisLayer := err == nil
	if errors.Is(err, unix.ENOENT) {
		e, err = u.lookBelow(in, name)
	}
	var attributes xattrs
	switch {
	case err != nil:
		return "", err
	case e != nil && e.kind() == unix.S_IFLNK && follow:
		return e.readLink()
	case inThisLayer, e != nil && !e.isDir() && !follow:
		return "", unix.ENOTDIR
	case e != nil && e.isDir():
		dir, err := openDir(e.in[0], name)
		if err != nil {
			return "", err
		}
		defer unix.Close(dir)
		if attributes, err = readXattrs(dir); err != nil {
			return "", err
		}
	default:
		e = &entry{name: name}
		e.stat.Mode, e.stat.Uid, e.stat.Gid = unix.S_IFDIR|0o755, u.self.uid, u.self.gid
		e.stat.Mtim = unix.NsecToTimespec(time.Now().UnixNano())
	}
	if err := u.reserve(minCost); err != nil {
		return "", err
	}
	return "", u.makeFolder(in, *e, attributes)
}

// makeFolder makes a folder unless it has been made, and plans its owner, mode, time and attributes.
func (u *unpacker) makeFolder(in openFolder, e entry, attributes xattrs) error {
	if err := u.remember(int64(len(e.name)) + attributes.size()); err != nil {
		return err
	}
	name := strings.Clone(e.name) // or the member's whole path would be kept
	plan := in.plan.folders[name]
	if plan == nil {
		if err := unix.Mkdirat(in.fd, name, 0o700); err != nil {
			return err
		} else if in.plan.folders == nil {
			in.plan.folders = map[string]*folderPlan{}
		}
		plan = &folderPlan{}
		in.plan.folders[name] = plan
	}
	plan.entry, plan.attributes = entry{name: name, stat: e.stat}, attributes
	return nil
}

// hide plans to hide what the layers below have by a name.
func (u *unpacker) hide(in openFolder, name string, why hiddenBy) error {
	if in.plan.hidden == nil {
		in.plan.hidden = map[string]hiddenBy{}
	}
	in.plan.hidden[strings.Clone(name)] = why
	return u.remember(int64(len(name)))
}

func (u *unpacker) remember(bytes int64) error {
	if u.remembered += planSize + bytes; u.remembered > maxRemembered {
		return badArchive("the archive has too many folders and deletions; the limit is about %d", maxRemembered/planSize)
	}
	return nil
}

// finishTop carries out all plans. An overlay ignores the opaque mark on a layer's top, so there each name is hidden.
func (u *unpacker) finishTop() error {
	top := u.opened[0]
	if top.plan.opaque {
		top.plan.opaque = false
		entries, err := top.below.entries()
		for _, e := range entries {
			err = errors.Join(err, u.hide(top, e.name, byWhiteout))
		}
		if err != nil {
			return err
		}
	}
	return u.finishEntries(top)
}

// finishEntries marks the deletions in a folder, and finishes the folders in it. It marks
// only what the layers below have, because an overlay may list a mark that hides nothing.
func (u *unpacker) finishEntries(in openFolder) error {
	for name := range in.plan.hidden {
		if u.hidesBelow(in) {
			break
		}
		e, err := in.below.lookUp(name)
		if e != nil {
			err = makeNode(in.fd, name, unix.S_IFCHR)
		}
		if err != nil && !errors.Is(err, unix.EEXIST) { // a whiteout spares this layer's own file
			return blameMember(path.Join(in.below.path, whiteoutPrefix+name), err)
		}
	}
	for name, plan := range in.plan.folders {
		sub, err := u.enter(in, name)
		if err == nil && (plan.opaque || in.plan.hidden[name] != 0) {
			err = MarkOpaque(sub.fd)
		}
		if err == nil {
			err = u.finishEntries(sub)
		}
		if err == nil {
			err = u.finish(in.fd, plan.entry, sub.fd, plan.attributes)
		}
		if err != nil {
			return blameMember(path.Join(in.below.path, name), err)
		}
	}
	return nil
}
