package filecmd

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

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
	flags := r.List
	if size := cmp.Or(r.Getenv(strings.ToUpper(path.Base(r.Args[0]))+"_BLOCK_SIZE"), r.Getenv("BLOCK_SIZE")); size != "" {
		name := cmp.Or(map[string]string{"human-readable": "h", "si": "si"}[size], "block-size")
		flags = append([]command.Flag{{Name: name, Value: size}}, flags...)
	} else if unit > 1 && r.Getenv("POSIXLY_CORRECT") != "" && !r.Has("k") {
		style.unit = 512
	}
	for _, flag := range flags {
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
