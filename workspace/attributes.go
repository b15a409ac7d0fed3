package workspace

import (
	"io/fs"
	"path"
	"syscall"
	"time"
)

// Attributes is what stat(2) tells beyond an [fs.FileInfo].
type Attributes struct {
	// Device and Inode identify a file. Inode is 0 where that is not known.
	Device, Inode, Links uint64
	UID, GID             int
	Accessed, Changed    time.Time
}

// AttributesOf works for a file of any [FS], on any system.
func AttributesOf(info fs.FileInfo) Attributes {
	if i, ok := info.(*memoryInfo); ok {
		return Attributes{i.device, i.inode, uint64(i.links), UserID, UserID, i.accessed.time(), i.changed.time()}
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return Attributes{Links: 1, UID: UserID, GID: UserID, Accessed: info.ModTime(), Changed: info.ModTime()}
	}
	accessed, changed := statTimes(stat)
	a := Attributes{Inode: stat.Ino, UID: int(stat.Uid), GID: int(stat.Gid), Accessed: time.Unix(accessed.Unix()), Changed: time.Unix(changed.Unix())}
	setField(&a.Device, stat.Dev)
	setField(&a.Links, stat.Nlink)
	return a
}

// SameFile is [os.SameFile] for any [FS].
func SameFile(a, b fs.FileInfo) bool {
	x, y := AttributesOf(a), AttributesOf(b)
	return x.Inode != 0 && x.Inode == y.Inode && x.Device == y.Device
}

type statField interface {
	~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64
}

// setField converts to and from fields whose types vary with the system.
func setField[To, From statField](field *To, value From) { *field = To(value) }

// memoryInfo is a node at one moment, as an [fs.FileInfo] and an [fs.DirEntry].
type memoryInfo struct {
	name                        string
	size                        int64
	lazy                        *lazyContent
	device, inode               uint64
	accessed, modified, changed timestamp
	mode                        fs.FileMode
	links                       int32
}

func (s *store) info(n *node, name string) *memoryInfo {
	return &memoryInfo{name, n.length(), n.lazy, s.device, n.inode, n.accessed, n.modified, n.changed, n.mode, n.links}
}

func (n *node) length() int64 {
	switch {
	case n.origin != "":
		return n.size
	case n.mode.IsDir():
		return 4096
	}
	return int64(len(n.data))
}

func (i *memoryInfo) Name() string               { return path.Base(i.name) }
func (i *memoryInfo) Mode() fs.FileMode          { return i.mode }
func (i *memoryInfo) Type() fs.FileMode          { return i.mode.Type() }
func (i *memoryInfo) ModTime() time.Time         { return i.modified.time() }
func (i *memoryInfo) IsDir() bool                { return i.mode.IsDir() }
func (i *memoryInfo) Info() (fs.FileInfo, error) { return i, nil }

// Size loads a lazy file, so that merely finding one does not.
func (i *memoryInfo) Size() int64 {
	if i.lazy != nil {
		data, _ := i.lazy.load() // opening it reports the error
		return int64(len(data))
	}
	return i.size
}

// Sys returns a [syscall.Stat_t] with the fields that [Attributes] has.
func (i *memoryInfo) Sys() any {
	stat := &syscall.Stat_t{Ino: i.inode, Uid: UserID, Gid: UserID}
	setField(&stat.Dev, i.device)
	setField(&stat.Nlink, i.links)
	accessed, changed := statTimes(stat)
	setField(&accessed.Sec, i.accessed.seconds)
	setField(&accessed.Nsec, i.accessed.nanos)
	setField(&changed.Sec, i.changed.seconds)
	setField(&changed.Nsec, i.changed.nanos)
	return stat
}
