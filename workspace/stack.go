package workspace

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/workspace/layer"
)

// StackOptions describes a [Stack]. Its folders are the machine's.
type StackOptions struct {
	// Top gets every change. Below are folders that are only read, the highest first.
	Top   string
	Below []string
	// Work is where entries are made whole before they appear. It is needed with
	// Below, must be on the filesystem of Top, and is made and emptied.
	Work string
	// UID and GID own what is made, unless UID is zero.
	UID, GID int
	// Space bounds Top, unless Uncounted is set.
	Space     *Space
	Uncounted bool
	// Shared says that other programs change Top too.
	Shared bool
	// Hidden lists paths in the stack that can be neither seen, made nor moved.
	Hidden []string
}

// Stack is an [FS] that shows folders of the disk as Linux's overlay does, and
// keeps its changes in the same form, on any system and without privileges. As
// there, renaming a folder of a lower layer fails with EXDEV. Like a [Folder],
// it has no way out, opens no FIFO or device, and makes no file setuid.
type Stack struct {
	FS
	member *stack
}

// stack takes paths that a table has resolved, and follows no symlink.
type stack struct {
	StackOptions
	// layers are open, with Top first.
	layers    []int
	hiddenIDs [][2]uint64
	// inUse keeps the layers open for the calls that are under way.
	inUse sync.RWMutex

	watchMu  sync.Mutex
	watchers []*stackNotifier
}

// OpenStack opens the folders. The caller must call [Stack.Close].
func OpenStack(o StackOptions) (*Stack, error) {
	s := &stack{StackOptions: o}
	whole := &Stack{FS: &table{mounts: []*mount{{"/", s}}}, member: s}
	for _, name := range append([]string{o.Top}, o.Below...) {
		fd, err := unix.Open(name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			whole.Close()
			return nil, pathError("open", name, err)
		}
		s.layers = append(s.layers, fd)
	}
	for _, name := range o.Hidden {
		var stat unix.Stat_t
		if unix.Lstat(o.Top+name, &stat) == nil {
			s.hiddenIDs = append(s.hiddenIDs, identity(&stat))
		}
	}
	if !o.Uncounted {
		o.Space.add(s)
	}
	return whole, nil
}

// Close ends all use of the stack, except for files that are open.
func (s *Stack) Close() {
	s.member.inUse.Lock()
	defer s.member.inUse.Unlock()
	s.member.Space.mu.Lock()
	defer s.member.Space.mu.Unlock()
	closeAll(s.member.layers)
	s.member.layers = nil
}

// Top returns the top folder, which stays open until [Stack.Close].
func (s *Stack) Top() layer.FD { return layer.FD(s.member.layers[0]) }

func (s *Stack) linkFree(name string) bool { return s.member.linkFree(name) }

func identity(stat *unix.Stat_t) (id [2]uint64) {
	setField(&id[0], stat.Dev)
	id[1] = stat.Ino
	return id
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd) // they are folders
	}
}

func openBelow(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

func isFolder(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// spot is a name in a folder, which is open in each layer that has a part in it.
type spot struct {
	*stack
	path, name string
	parts      []int
	// topped says that the first part is Top's, and borrowed that the parts are the layers themselves.
	topped, borrowed bool

	// in is the part that has the entry, or -1.
	in   int
	stat unix.Stat_t
}

func (p *spot) close() {
	if !p.borrowed {
		closeAll(p.parts)
	}
	p.parts = nil
}

func (p *spot) exists() bool { return p.in >= 0 }
func (p *spot) onTop() bool  { return p.topped && p.in == 0 }

// search returns the first part from some index on that shows the name, or -1.
func (p *spot) search(from int, stat *unix.Stat_t) (int, error) {
	for i := from; i < len(p.parts); i++ {
		switch err := unix.Fstatat(p.parts[i], p.name, stat, unix.AT_SYMLINK_NOFOLLOW); {
		case errors.Is(err, unix.ENOENT):
		case err != nil:
			return -1, err
		case layer.IsDeleted(p.parts[i], p.name, stat):
			return -1, nil
		default:
			return i, nil
		}
	}
	return -1, nil
}

// look moves on to a name in the same folder.
func (p *spot) look(dir, name string) (err error) {
	p.path, p.name = path.Join(dir, name), name
	p.in, err = p.search(0, &p.stat)
	// A filesystem may know one file by many spellings, and an editor replaces a file.
	if p.exists() && slices.Contains(p.hiddenIDs, identity(&p.stat)) || slices.ContainsFunc(p.Hidden, func(h string) bool { return strings.EqualFold(h, p.path) }) {
		return unix.EACCES
	}
	return err
}

// shadows reports whether a layer below Top shows the name too.
func (p *spot) shadows() bool {
	var stat unix.Stat_t
	in, _ := p.search(1, &stat) // what cannot be read does not show
	return in >= 0 || p.exists() && !p.onTop()
}

// enter returns the folder that the entry is.
func (p *spot) enter() (*spot, error) {
	if !p.exists() {
		return nil, unix.ENOENT
	} else if !isFolder(&p.stat) {
		return nil, unix.ENOTDIR
	}
	sub := &spot{stack: p.stack, topped: p.onTop()}
	for i := p.in; i < len(p.parts); i++ {
		part, err := openBelow(p.parts[i], p.name)
		if i > p.in && errors.Is(err, unix.ENOENT) {
			continue
		}
		if i > p.in && (errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)) {
			break
		} else if err != nil {
			sub.close()
			return nil, err
		}
		if sub.parts = append(sub.parts, part); i < len(p.parts)-1 && p.name != "." && layer.IsOpaque(part) {
			break
		}
	}
	return sub, nil
}

// find returns the place of a path, which need not exist. With lift, Top gets the folders above it.
func (s *stack) find(name string, lift bool) (*spot, error) {
	if s.layers == nil {
		return nil, fs.ErrClosed
	}
	p, dir := &spot{stack: s, parts: s.layers, topped: true, borrowed: true}, "/"
	if name = strings.TrimLeft(name, "/"); name == "" {
		name = "."
	}
	for {
		base, rest, more := strings.Cut(name, "/")
		err := p.look(dir, base)
		if err == nil && !more {
			return p, nil
		} else if err == nil && lift && p.exists() && isFolder(&p.stat) {
			err = p.lift(true)
		}
		var sub *spot
		if err == nil {
			sub, err = p.enter()
		}
		if p.close(); err != nil {
			return nil, err
		}
		p, dir, name = sub, p.path, rest
	}
}

// read runs do on an entry that must exist.
func (s *stack) read(name string, do func(*spot) error) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	p, err := s.find(name, false)
	if err != nil {
		return err
	}
	defer p.close()
	if !p.exists() {
		return unix.ENOENT
	}
	return do(p)
}

func (s *stack) linkFree(name string) bool {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	p, err := s.find(name, false)
	if err != nil {
		return false
	}
	defer p.close()
	return !p.exists() || p.stat.Mode&unix.S_IFMT != unix.S_IFLNK
}

func (s *stack) Lstat(name string) (info fs.FileInfo, err error) {
	err = s.read(name, func(p *spot) error {
		info = infoOf(p.path, &p.stat)
		return nil
	})
	return info, err
}

func (s *stack) Stat(name string) (fs.FileInfo, error) { return s.Lstat(name) }

func (s *stack) Readlink(name string) (target string, err error) {
	err = s.read(name, func(p *spot) (err error) {
		target, err = p.target()
		return err
	})
	return target, err
}

func (p *spot) target() (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(p.parts[p.in], p.name, buf[:])
	return string(buf[:max(n, 0)]), err
}

// Within has nothing to add, as the table has checked a path that is followed as it is written.
func (s *stack) Within(string) FS { return s }

// list returns the entries of the folder that the entry is, sorted.
func (p *spot) list() ([]fs.DirEntry, error) {
	dir, err := p.enter()
	if err != nil {
		return nil, err
	}
	defer dir.close()
	var names []string
	buf := make([]byte, 16<<10)
	for _, part := range dir.parts {
		for n := 1; n > 0; {
			if n, err = unix.ReadDirent(part, buf); err != nil {
				return nil, err
			}
			_, _, names = unix.ParseDirent(buf[:n], -1, names)
		}
	}
	slices.Sort(names)
	var entries []fs.DirEntry
	for _, name := range slices.Compact(names) {
		if dir.look(p.path, name) == nil && dir.exists() {
			entries = append(entries, infoOf(name, &dir.stat))
		}
	}
	return entries, nil
}

// infoOf shows every file as the user's, whoever owns it on the machine.
func infoOf(name string, stat *unix.Stat_t) *memoryInfo {
	stamp := func(t unix.Timespec) timestamp {
		seconds, nanos := t.Unix()
		return timestamp{seconds, nanos}
	}
	info := &memoryInfo{name: name, size: stat.Size, inode: stat.Ino, accessed: stamp(stat.Atim), modified: stamp(stat.Mtim), changed: stamp(stat.Ctim)}
	setField(&info.device, stat.Dev)
	setField(&info.links, stat.Nlink)
	switch info.mode = fs.FileMode(stat.Mode & 0o777); stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		info.mode |= fs.ModeDir
	case unix.S_IFLNK:
		info.mode |= fs.ModeSymlink
	case unix.S_IFIFO:
		info.mode |= fs.ModeNamedPipe
	case unix.S_IFSOCK:
		info.mode |= fs.ModeSocket
	default:
		info.mode |= fs.ModeDevice
	}
	if stat.Mode&unix.S_ISVTX != 0 {
		info.mode |= fs.ModeSticky
	}
	return info
}

// unixMode leaves out setuid and setgid.
func unixMode(mode fs.FileMode) uint32 {
	if mode&fs.ModeSticky != 0 {
		return uint32(mode.Perm()) | unix.S_ISVTX
	}
	return uint32(mode.Perm())
}
