package command

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/workspace"
)

// Path makes name absolute. It keeps ".." and a final slash, whose meaning
// depends on symlinks.
func (c *Call) Path(name string) string {
	if name == "" || name[0] == '/' {
		return name
	}
	return strings.TrimSuffix(c.Dir, "/") + "/" + name
}

// OpenFile opens a file under the umask. An error has the name as it was given.
func (c *Call) OpenFile(name string, flag int) (workspace.File, error) {
	f, err := c.FS.OpenFile(c.Path(name), flag, 0o666&^c.Umask)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, &fs.PathError{Op: failure.Op, Path: name, Err: failure.Err}
	}
	return f, err
}

// Open opens a file for reading. "-" is stdin, which closing leaves open.
func (c *Call) Open(name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(c.Stdin), nil
	}
	return c.OpenFile(name, os.O_RDONLY)
}

// Create opens a file for writing, and empties it.
func (c *Call) Create(name string) (workspace.File, error) {
	return c.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
}

// ReadAll reads all of r into memory that it reserves.
func (c *Call) ReadAll(r io.Reader) ([]byte, error) {
	var data []byte
	for c.Err() == nil {
		if len(data) == cap(data) {
			more := max(len(data)/2, 4<<10)
			if err := c.Reserve(int64(more)); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, len(data)+more), data...)
		}
		n, err := r.Read(data[len(data):cap(data)])
		if data = data[:len(data)+n]; errors.Is(err, io.EOF) {
			return data, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, c.Err()
}

// ReadFile is [Call.ReadAll] for a file, or "-".
func (c *Call) ReadFile(name string) ([]byte, error) {
	f, err := c.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return c.ReadAll(f)
}

// Reason returns the cause of an error as the C library words it, such as
// "No such file or directory".
func Reason(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	} else if failure, ok := errors.AsType[*os.LinkError](err); ok {
		err = failure.Err
	}
	text := err.Error()
	if errno, ok := errors.AsType[syscall.Errno](err); ok && text == errno.Error() {
		return strings.ToUpper(text[:1]) + text[1:]
	}
	return text
}

// Describe is [Reason], after the file's name where the error is about one.
func Describe(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Error() == err.Error() {
		return failure.Path + ": " + Reason(err)
	}
	return err.Error()
}
