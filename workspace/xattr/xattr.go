// Package xattr reads and replaces the extended attributes of a file whose names have a prefix.
package xattr

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// largest is Linux's limit on a value, and on a list of names.
const largest = 64 << 10

// Descriptor returns a path of an open file.
func Descriptor(fd int) string { return "/dev/fd/" + strconv.Itoa(fd) }

// Read returns the attributes, by their names without the prefix. A file system that has none is no error.
func Read(path, prefix string) (map[string]string, error) {
	if size, err := unix.Listxattr(path, nil); errors.Is(err, unix.ENOTSUP) || err == nil && size == 0 {
		return nil, nil
	}
	buf := make([]byte, largest)
	size, err := unix.Listxattr(path, buf)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for name := range strings.SplitSeq(string(buf[:size]), "\x00") {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			if size, err = unix.Getxattr(path, name, buf); err != nil {
				return nil, err
			}
			values[rest] = string(buf[:size])
		}
	}
	return values, nil
}

// Replace makes values the attributes, with the prefix before each name.
func Replace(path, prefix string, values map[string]string) error {
	old, err := Read(path, prefix)
	if err != nil {
		return err
	}
	for name := range old {
		if err := unix.Removexattr(path, prefix+name); err != nil {
			return err
		}
	}
	for name, value := range values {
		if err := unix.Setxattr(path, prefix+name, []byte(value), 0); err != nil {
			return err
		}
	}
	return nil
}
