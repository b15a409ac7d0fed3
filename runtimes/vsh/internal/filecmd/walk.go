package filecmd

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func isLink(info fs.FileInfo) bool { return info.Mode()&fs.ModeSymlink != 0 }

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func isFolder(r *gnu.Run, name string) bool {
	info, err := r.FS.Stat(r.Path(name))
	return err == nil && info.IsDir()
}

func statFile(r *gnu.Run, name string, follow bool) (fs.FileInfo, error) {
	if follow {
		return r.FS.Stat(r.Path(name))
	}
	return r.FS.Lstat(r.Path(name))
}

// join keeps the folder as it was written.
func join(dir, name string) string {
	if strings.HasSuffix(dir, "/") {
		return dir + name
	}
	return dir + "/" + name
}

// readFolder lists a folder, and counts that as memory until release is called.
// Walks recurse, which the limit on a path's length bounds.
func readFolder(r *gnu.Run, name string) (entries []fs.DirEntry, release func(), err error) {
	const entryCost = 200
	if err := r.Err(); err != nil {
		return nil, func() {}, err
	}
	entries, err = workspace.ReadDir(r.FS, r.Path(name))
	cost := int64(len(entries)) * entryCost
	if err == nil {
		err = r.Reserve(cost)
	}
	if err != nil {
		return nil, func() {}, err
	}
	return entries, func() { r.Release(cost) }, nil
}

// eachEntry calls visit with the path of each entry of a folder.
func eachEntry(r *gnu.Run, dir string, visit func(name string, entry fs.DirEntry)) error {
	entries, release, err := readFolder(r, dir)
	defer release()
	for _, entry := range entries {
		if err := r.Err(); err != nil {
			return err
		}
		visit(join(dir, entry.Name()), entry)
	}
	return err
}

type fileID struct{ device, inode uint64 }

func idOf(info fs.FileInfo) fileID {
	a := workspace.AttributesOf(info)
	return fileID{a.Device, a.Inode}
}

// ancestry holds the folders that a walk is in, which a symlink may lead back to.
type ancestry struct {
	info  fs.FileInfo
	above *ancestry
}

func (a *ancestry) has(info fs.FileInfo) bool {
	for ; a != nil; a = a.above {
		if workspace.SameFile(a.info, info) {
			return true
		}
	}
	return false
}

// diskUse is what a file would take on a disk with blocks of 4096 bytes.
func diskUse(info fs.FileInfo) int64 {
	const block, inlineLink = 4096, 60
	if isLink(info) && info.Size() < inlineLink {
		return 0
	}
	return gnu.CeilDiv(info.Size(), block) * block
}

// fileKind has the ways in which the tools name a type of file.
type fileKind struct {
	// ls and find are their letters for it.
	ls, find string
	words    string
	bits     uint32
}

func kindOf(mode fs.FileMode) fileKind {
	switch {
	case mode.IsDir():
		return fileKind{"d", "d", "directory", syscall.S_IFDIR}
	case mode&fs.ModeSymlink != 0:
		return fileKind{"l", "l", "symbolic link", syscall.S_IFLNK}
	case mode&fs.ModeCharDevice != 0:
		return fileKind{"c", "c", "character special file", syscall.S_IFCHR}
	case mode&fs.ModeDevice != 0:
		return fileKind{"b", "b", "block special file", syscall.S_IFBLK}
	case mode&fs.ModeNamedPipe != 0:
		return fileKind{"p", "p", "fifo", syscall.S_IFIFO}
	case mode&fs.ModeSocket != 0:
		return fileKind{"s", "s", "socket", syscall.S_IFSOCK}
	}
	return fileKind{"-", "f", "regular file", syscall.S_IFREG}
}

func modeString(mode fs.FileMode) string { return kindOf(mode).ls + gnu.BitsOf(mode).String() }

// sizeStyle is how ls and du write a size.
type sizeStyle struct {
	unit, base int64
	suffix     string
}

func (s sizeStyle) format(n int64) string {
	if s.base != 0 {
		return gnu.Human(n, s.base)
	}
	return fmt.Sprint(gnu.CeilDiv(n, s.unit), s.suffix)
}

// sizeStyleOf applies the last of -h, --si and --block-size, or of the further flags that stand for a unit.
func sizeStyleOf(r *gnu.Run, unit int64, units map[string]int64) (sizeStyle, error) {
	style := sizeStyle{unit: unit}
	for _, flag := range r.List {
		switch {
		case flag.Name == "h":
			style = sizeStyle{base: 1024}
		case flag.Name == "si":
			style = sizeStyle{base: 1000}
		case flag.Name == "block-size":
			n, ok := gnu.ParseSize(flag.Value)
			if !ok || n == 0 {
				return style, fmt.Errorf("invalid --block-size argument '%s'", flag.Value)
			}
			if style = (sizeStyle{unit: n}); gnu.Span(flag.Value, gnu.Digits) == 0 {
				style.suffix = strings.Replace(strings.ToUpper(flag.Value[:1])+flag.Value[1:], "KB", "kB", 1)
			}
		case units[flag.Name] != 0:
			style = sizeStyle{unit: units[flag.Name]}
		}
	}
	return style, nil
}
