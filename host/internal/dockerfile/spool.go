package dockerfile

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/stored"
)

// spool holds the bytes of a build's context, downloads and unpacked archives, one after another.
// It is a file with no name, so no path of a caller's is ever made on the host, and a crash leaves nothing.
type spool struct {
	file        *os.File
	used, limit int64
	// take counts bytes towards the limit of all images, before they are written.
	take func(bytes int64) error
}

func newSpool(dir string, limit int64, take func(bytes int64) error) (*spool, error) {
	file, err := os.CreateTemp(dir, ".build-")
	if err != nil {
		return nil, stored.Explain("storing the build's context", err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &spool{file: file, limit: limit, take: take}, nil
}

// Write implements [io.Writer].
func (s *spool) Write(p []byte) (int, error) {
	if s.used+int64(len(p)) > s.limit {
		return 0, abi.Errorf(abi.CodeLimit, "the build's context, downloads and archives take more than %s; list what it does not need in .dockerignore, or raise images.max_size", humanize.IBytes(uint64(s.limit)))
	}
	if err := s.take(int64(len(p))); err != nil {
		return 0, err
	}
	s.used += int64(len(p))
	n, err := s.file.Write(p)
	if err != nil {
		return n, internal(stored.Explain("storing the build's context", err))
	}
	return n, nil
}

// add stores what a reader has, and returns it as a regular file of root's.
func (s *spool) add(name string, mode int64, r io.Reader, xattrs map[string]string) (*node, error) {
	start, hash := s.used, sha256.New()
	size, err := io.Copy(io.MultiWriter(s, hash), r)
	if err != nil {
		return nil, err
	}
	c := &spooled{file: s.file, start: start, size: size, xattrs: xattrs}
	hash.Sum(c.sum[:0])
	return &node{name: name, kind: tar.TypeReg, mode: mode, size: size, modified: time.Now(), content: c}, nil
}

// spooled is the content of one file in a spool.
type spooled struct {
	file        *os.File
	start, size int64
	sum         [sha256.Size]byte
	xattrs      map[string]string
}

func (c *spooled) open() (io.Reader, map[string]string, error) {
	return io.NewSectionReader(c.file, c.start, c.size), c.xattrs, nil
}

func (c *spooled) digest() (string, error) { return contentDigest(c.sum[:], c.xattrs), nil }

func contentDigest(sum []byte, xattrs map[string]string) string {
	return fmt.Sprintf("%x %q", sum, xattrs) // package fmt sorts a map
}
