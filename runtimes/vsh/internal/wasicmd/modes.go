package wasicmd

import (
	"fmt"
	"io"
	"io/fs"
	"syscall"

	wasi "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// modeDevice lets a module read and change the permissions of files, which WASI lacks. It works on the
// file of the module's last stat, so the C library has dealt with relative paths and descriptors already.
//
// A read gives "INODE MODE UID GID" in decimal, and a write of "INODE MODE" changes the mode. The inode
// shows that both sides mean one file, as a stat of stdin or of a file inside the module never gets here.
type modeDevice struct {
	tree *tree
	path string
	info fs.FileInfo
}

// stat returns the answer to a stat of a path in a tree, and remembers the file.
func (t *tree) stat(path string, info fs.FileInfo, err error) (sys.Stat_t, wasi.Errno) {
	if err == nil {
		*t.lastStat = modeDevice{t, path, info}
	}
	return statOf(info, err)
}

func (d *modeDevice) Read(p []byte) (int, error) {
	if d.info == nil {
		return 0, io.EOF
	}
	a := workspace.AttributesOf(d.info)
	return copy(p, fmt.Sprint(a.Inode, uint32(gnu.BitsOf(d.info.Mode())), a.UID, a.GID)), nil
}

func (d *modeDevice) Write(p []byte) (int, error) {
	var inode uint64
	var bits uint32
	if _, err := fmt.Sscan(string(p), &inode, &bits); err != nil {
		return 0, syscall.EINVAL
	}
	if d.info == nil {
		return 0, syscall.ENOTSUP
	}
	if d.tree.readOnly {
		return 0, syscall.EROFS
	}
	// An open file may have been moved or replaced.
	if now, err := d.tree.fs.Stat(d.path); err != nil || workspace.AttributesOf(now).Inode != inode {
		return 0, syscall.ENOTSUP
	}
	if err := d.tree.fs.Chmod(d.path, gnu.Bits(bits).Mode()); err != nil {
		return 0, err
	}
	return len(p), nil
}

// umaskDevice reads and writes a tree's umask, in decimal.
type umaskDevice struct{ tree *tree }

func (d umaskDevice) Read(p []byte) (int, error) {
	return copy(p, fmt.Sprint(uint32(d.tree.umask))), nil
}

func (d umaskDevice) Write(p []byte) (int, error) {
	var mask uint32
	if _, err := fmt.Sscan(string(p), &mask); err != nil {
		return 0, syscall.EINVAL
	}
	d.tree.umask = fs.FileMode(mask).Perm()
	return len(p), nil
}
