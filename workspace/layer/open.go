package layer

import (
	"io/fs"
	"syscall"
)

// Open opens a folder for a [Job].
func Open(dir string) (FD, error) {
	fd, err := syscall.Open(dir, openOnly|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	return FD(fd), nil
}
