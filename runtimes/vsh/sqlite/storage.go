package sqlite

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

// storage is a [vfs.VFS] on the virtual files.
type storage struct {
	call  *command.Call
	locks *locks
	// scratch holds the temporary files, which have no names.
	scratch workspace.FS
}

func (s *storage) FullPathname(name string) (string, error) {
	return workspace.Resolve(s.call.FS, s.call.Path(name))
}

func (s *storage) Delete(name string, _ bool) error {
	err := s.call.FS.Remove(name)
	if errors.Is(err, fs.ErrNotExist) {
		return sqlite3.IOERR_DELETE_NOENT
	}
	return err
}

func (s *storage) Access(name string, _ vfs.AccessFlag) (bool, error) {
	_, err := s.call.FS.Stat(name)
	return err == nil, nil
}

func (s *storage) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	fsys, flag := s.call.FS, os.O_RDONLY
	if name == "" {
		fsys, name = s.scratch, "/"+rand.Text()
	}
	for from, to := range map[vfs.OpenFlag]int{vfs.OPEN_READWRITE: os.O_RDWR, vfs.OPEN_CREATE: os.O_CREATE, vfs.OPEN_EXCLUSIVE: os.O_EXCL} {
		if flags&from != 0 {
			flag |= to
		}
	}
	opened, info, err := workspace.OpenRegular(fsys, name, flag, 0o644&^s.call.Umask)
	if err != nil && flags&vfs.OPEN_MAIN_DB != 0 {
		if opened, info, _ = workspace.OpenRegular(fsys, name, os.O_RDONLY, 0); opened != nil {
			flags, err = flags&^(vfs.OPEN_READWRITE|vfs.OPEN_CREATE)|vfs.OPEN_READONLY, nil
		}
	}
	if err != nil {
		return nil, flags, vfs.SystemError(errors.New(command.Reason(err)), sqlite3.CANTOPEN)
	}
	if flags&vfs.OPEN_DELETEONCLOSE != 0 {
		_ = fsys.Remove(name) // it lasts while it is open
	}
	attributes := workspace.AttributesOf(info)
	f := &file{File: opened, locks: s.locks, id: fileID{device: attributes.Device, inode: attributes.Inode}}
	if f.id.inode == 0 {
		f.id.name = name
	}
	return f, flags, nil
}

func usesWAL(fsys workspace.FS, name string) bool {
	f, _, err := workspace.OpenRegular(fsys, name, os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	const versionOffset, walVersion = 19, 2
	var version [1]byte
	n, _ := f.ReadAt(version[:], versionOffset)
	return n == 1 && version[0] == walVersion
}

type fileID struct {
	device, inode uint64
	name          string
}

// locks stands in for the locks of a kernel.
type locks struct {
	mu   sync.Mutex
	held map[fileID]*lock
}

type lock struct {
	readers int
	// writer is the one file whose level is above shared.
	writer *file
}

// file is a [vfs.File].
type file struct {
	workspace.File
	locks *locks
	id    fileID
	level vfs.LockLevel
}

func (f *file) Sync(vfs.SyncFlag) error                         { return nil }
func (f *file) SectorSize() int                                 { return 4096 }
func (f *file) DeviceCharacteristics() vfs.DeviceCharacteristic { return vfs.IOCAP_POWERSAFE_OVERWRITE }
func (f *file) Close() error                                    { return errors.Join(f.Unlock(vfs.LOCK_NONE), f.File.Close()) }

func (f *file) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *file) Lock(level vfs.LockLevel) error {
	f.locks.mu.Lock()
	defer f.locks.mu.Unlock()
	l := f.locks.held[f.id]
	if l == nil {
		l = &lock{}
		f.locks.held[f.id] = l
	}
	switch other := l.writer != nil && l.writer != f; {
	case level <= f.level:
		return nil
	case other && (level > vfs.LOCK_SHARED || l.writer.level > vfs.LOCK_RESERVED):
		return sqlite3.BUSY
	case level == vfs.LOCK_SHARED:
		l.readers++
	case level == vfs.LOCK_EXCLUSIVE && l.readers > 1:
		l.writer, f.level = f, vfs.LOCK_PENDING // which keeps new readers out
		return sqlite3.BUSY
	default:
		l.writer = f
	}
	f.level = level
	return nil
}

func (f *file) Unlock(level vfs.LockLevel) error {
	f.locks.mu.Lock()
	defer f.locks.mu.Unlock()
	if level >= f.level {
		return nil
	}
	l := f.locks.held[f.id]
	if f.level = level; l.writer == f {
		l.writer = nil
	}
	if level == vfs.LOCK_NONE {
		if l.readers--; l.readers == 0 {
			delete(f.locks.held, f.id)
		}
	}
	return nil
}

func (f *file) CheckReservedLock() (bool, error) {
	f.locks.mu.Lock()
	defer f.locks.mu.Unlock()
	l := f.locks.held[f.id]
	return l != nil && l.writer != nil, nil
}
