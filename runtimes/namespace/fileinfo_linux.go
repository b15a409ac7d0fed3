package namespace

import (
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// fileInfo describes a file that the init has examined.
type fileInfo struct {
	name string
	stat *syscall.Stat_t
}

var (
	fileKinds = map[uint32]fs.FileMode{
		unix.S_IFDIR: fs.ModeDir, unix.S_IFLNK: fs.ModeSymlink, unix.S_IFIFO: fs.ModeNamedPipe, unix.S_IFSOCK: fs.ModeSocket,
		unix.S_IFBLK: fs.ModeDevice, unix.S_IFCHR: fs.ModeDevice | fs.ModeCharDevice,
	}
	specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: unix.S_ISUID, fs.ModeSetgid: unix.S_ISGID, fs.ModeSticky: unix.S_ISVTX}
)

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.stat.Size }
func (i fileInfo) ModTime() time.Time { return time.Unix(i.stat.Mtim.Unix()) }
func (i fileInfo) IsDir() bool        { return i.stat.Mode&unix.S_IFMT == unix.S_IFDIR }
func (i fileInfo) Sys() any           { return i.stat }

func (i fileInfo) Mode() fs.FileMode {
	mode := fs.FileMode(i.stat.Mode).Perm() | fileKinds[i.stat.Mode&unix.S_IFMT]
	for flag, bit := range specialBits {
		if i.stat.Mode&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

// withOwnIDs changes the owners in what the server has examined to those that a sandbox with an image sees.
func (s *Sandbox) withOwnIDs(info fs.FileInfo, err error) (fs.FileInfo, error) {
	if err != nil || s.image == nil {
		return info, err
	}
	own := func(id int, mapped bool) uint32 {
		if !mapped {
			return nobody
		}
		return uint32(id)
	}
	stat, ids := *info.Sys().(*syscall.Stat_t), s.image.ids.host
	stat.Uid, stat.Gid = own(ids.UIDs.Inside(int(stat.Uid))), own(ids.GIDs.Inside(int(stat.Gid)))
	return fileInfo{info.Name(), &stat}, nil
}
