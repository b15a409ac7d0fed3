package workspace

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"
)

// UserID is the owner and group of every file in a [Memory].
const UserID = 1000

const (
	maxName  = 255
	maxPath  = 4095
	modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

	mayRead, mayWrite, maySearch fs.FileMode = 0o400, 0o200, 0o100
)

// MemoryLimits bounds a [Memory]. Zero stands for the default, and a negative value for no limit.
type MemoryLimits struct {
	// Bytes bounds the content of all files. The default is 256 MiB.
	Bytes int64
	// Entries bounds files, folders and links. The default is one for each
	// 1024 of Bytes, and at least 1024.
	Entries int64
}

// SpaceError says that a [Memory] is full. It matches [syscall.ENOSPC].
type SpaceError struct {
	// Limit is the value with its unit, such as "1024 files and folders".
	Limit string
	// Option is the name of the setting that raises it.
	Option string
}

func (e *SpaceError) Error() string {
	return fmt.Sprintf("No space left on device: the limit of %s is passed; raise it with the limit option %s", e.Limit, e.Option)
}

func (e *SpaceError) Unwrap() error { return syscall.ENOSPC }

// Memory is an [FS] that is held in memory, and behaves as Linux does for a plain
// user who owns every file. It applies no umask, and reading sets no access
// time. It is safe for concurrent use.
type Memory struct {
	*store
	// within confines a view. It is empty for the whole.
	within string
}

// store is what the views of a Memory share.
type store struct {
	mu     sync.Mutex
	root   *node
	lower  FS
	device uint64
	inodes uint64

	limits         MemoryLimits
	entriesOption  string
	bytes, entries int64

	notifiers []*memoryNotifier
	pending   []pendingHint
}

// node is an inode.
type node struct {
	// parent and name are those of the latest link.
	parent *node
	name   string
	// A nil child hides what the lower filesystem has by that name.
	children map[string]*node
	// data is the content, or a symlink's target.
	data []byte
	lazy *lazyContent
	// origin is the path of the lower file that has the content or further
	// children, and size is that file's.
	origin string
	size   int64

	inode                       uint64
	accessed, modified, changed timestamp
	mode                        fs.FileMode
	links, opens                int32
	device                      deviceKind
	// shared says that data must be copied before it is changed.
	shared bool
	// borrowed says that the node only mirrors the lower filesystem.
	borrowed bool
}

// timestamp is smaller than a time.Time, and reaches further than UnixNano.
type timestamp struct{ seconds, nanos int64 }

func stampOf(t time.Time) timestamp { return timestamp{t.Unix(), int64(t.Nanosecond())} }
func (t timestamp) time() time.Time { return time.Unix(t.seconds, t.nanos) }

// NewMemory returns a filesystem that has only an empty "/".
func NewMemory(limits MemoryLimits) *Memory {
	s := &store{device: newDevice(), limits: limits, entriesOption: "Entries"}
	s.limits.Bytes = cmp.Or(limits.Bytes, 256<<20)
	if limits.Entries == 0 {
		s.limits.Entries, s.entriesOption = max(s.limits.Bytes/1024, 1024), "FileBytes"
		if limits.Bytes < 0 {
			s.limits.Entries = -1
		}
	}
	s.root = s.newNode(fs.ModeDir | 0o755)
	s.root.parent, s.root.links = s.root, 2
	return &Memory{store: s}
}

// newDevice tells the files of one Memory from those of another.
func newDevice() uint64 { return 1<<30 | rand.Uint64N(1<<30) }

// Usage returns what counts against the limits.
func (m *Memory) Usage() (bytes, entries int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bytes, m.entries
}

// Clone returns a copy with the same limits. Its cost goes by the number of
// entries: a file's content is shared until one side writes to it.
func (m *Memory) Clone() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &store{lower: m.lower, device: newDevice(), inodes: m.inodes, limits: m.limits, entriesOption: m.entriesOption, entries: m.entries}
	root := *m.root
	s.root, root.parent, root.opens = &root, &root, 0
	linked := map[*node]*node{}
	for todo := []*node{s.root}; len(todo) > 0; {
		dir := todo[len(todo)-1]
		todo, dir.children = todo[:len(todo)-1], maps.Clone(dir.children)
		for name, old := range dir.children {
			switch {
			case old == nil:
			case old.borrowed:
				delete(dir.children, name)
			case linked[old] != nil:
				dir.children[name] = linked[old]
			default:
				old.shared = true
				n := *old
				n.parent, n.name, n.opens = dir, name, 0
				dir.children[name] = &n
				s.bytes += int64(len(n.data))
				if n.mode.IsDir() {
					todo = append(todo, &n)
				} else if n.links > 1 {
					linked[old] = &n
				}
			}
		}
	}
	return &Memory{store: s, within: m.within}
}

// Within implements [FS].
func (m *Memory) Within(dir string) FS {
	if dir = path.Clean(dir); dir != "/" && Contains(cmp.Or(m.within, "/"), dir) {
		return &Memory{store: m.store, within: dir}
	}
	return m
}

func (s *store) newNode(mode fs.FileMode) *node {
	s.inodes++
	now := stampOf(time.Now())
	return &node{mode: mode, inode: s.inodes, accessed: now, modified: now, changed: now}
}

// room fails unless that many more bytes fit.
func (s *store) room(bytes int64) error {
	if bytes > 0 && s.limits.Bytes >= 0 && bytes > s.limits.Bytes-s.bytes {
		return &SpaceError{Limit: fmt.Sprintf("%d bytes of files", s.limits.Bytes), Option: "FileBytes"}
	}
	return nil
}

// add links n into a free place, if that is allowed and fits.
func (s *store) add(p place, n *node) error {
	switch {
	case p.node != nil:
		return syscall.EEXIST
	case p.slash && !n.mode.IsDir():
		return syscall.ENOENT
	case p.dir.mode&mayWrite == 0:
		return syscall.EACCES
	case s.limits.Entries >= 0 && s.entries >= s.limits.Entries:
		return &SpaceError{Limit: fmt.Sprintf("%d files and folders", s.limits.Entries), Option: s.entriesOption}
	}
	s.own(n)
	if n.links++; n.mode.IsDir() {
		n.links++
	}
	s.attach(p, n)
	return nil
}

func (s *store) attach(p place, n *node) {
	s.entered(p, n, 1)
	n.parent, n.name = p.dir, strings.Clone(p.base) // or a short name would keep a whole script alive
	p.dir.put(n.name, n)
}

func (s *store) detach(p place) {
	s.own(p.node)
	s.entered(p, p.node, -1)
	delete(p.dir.children, p.base)
	if p.dir.origin != "" {
		if _, err := s.lower.Lstat(joinName(p.dir.origin, p.base)); err == nil {
			p.dir.put(strings.Clone(p.base), nil)
		}
	}
}

// entered accounts for an entry that comes or goes.
func (s *store) entered(p place, n *node, count int32) {
	s.own(p.dir)
	s.entries += int64(count)
	now := stampOf(time.Now())
	p.dir.modified, p.dir.changed, n.changed = now, now, now
	if n.mode.IsDir() {
		p.dir.links = max(p.dir.links+count, 2)
	}
	s.hint(p.dir, p.base, n, false)
}

func (s *store) unlink(p place) {
	s.detach(p)
	if p.node.links--; p.node.mode.IsDir() {
		p.node.links = 0
	}
	s.release(p.node)
}

// release frees the content of a file that has no name and is not open.
func (s *store) release(n *node) {
	if n.links == 0 && n.opens == 0 {
		s.bytes -= int64(len(n.data))
		n.data = nil
	}
}

func (n *node) put(name string, child *node) {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[name] = child
}

// inside reports whether n is dir or below it.
func (n *node) inside(dir *node) bool {
	for n != dir && n != n.parent {
		n = n.parent
	}
	return n == dir
}

func joinName(dir, name string) string {
	if dir == "/" {
		return "/" + name
	}
	return dir + "/" + name
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
