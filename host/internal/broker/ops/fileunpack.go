package ops

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"syscall"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/workspace/layer"
)

const maxMembers = 100_000

func fsUnpack(c *broker.Call, args abi.PathArgs) (abi.Unpacked, error) {
	return withBody(c, func(body io.Reader) (abi.Unpacked, error) { return unpack(c, body, c.Scope.Sandbox.Abs(args.Path)) })
}

func unpack(c *broker.Call, body io.Reader, folder string) (done abi.Unpacked, err error) {
	buffered := bufio.NewReaderSize(body, 128<<10)
	body = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // the next read reports a failure
		if body, err = gzip.NewReader(buffered); err != nil {
			return done, badArchive(err)
		}
	}
	limit := c.Broker.MaxUnpack
	// Headers and padding count too, as they compress without bound.
	bounded := &io.LimitedReader{R: body, N: limit + 1}
	tooLarge := fmt.Errorf("%w: the archive unpacks to more than %d bytes, which is limits.upload", syscall.EFBIG, limit)
	for archive := layer.NewTarReader(bounded); ; done.Members++ {
		member, err := archive.Next()
		switch {
		case bounded.N == 0, member != nil && member.Size > limit-done.Size:
			return done, tooLarge
		case errors.Is(err, io.EOF):
			return done, nil
		case err != nil:
			return done, badArchive(err)
		case done.Members == maxMembers:
			return done, abi.Errorf(abi.CodeLimit, "an archive may have at most %d members", maxMembers)
		}
		name := path.Join(folder, member.Name)
		err = unpackMember(c, name, member, archiveReader{archive})
		c.Audit("write", err, "path", broker.AuditText(name))
		if err != nil {
			return done, err
		}
		done.Size += member.Size
	}
}

func unpackMember(c *broker.Call, name string, member *tar.Header, content io.Reader) error {
	switch member.Typeflag {
	case tar.TypeReg, tar.TypeDir:
	case tar.TypeXGlobalHeader:
		return nil
	default:
		return abi.Errorf(abi.CodeInvalid, "%.200q in the archive is neither a regular file nor a folder", member.Name)
	}
	fsys, name, err := resolve(c, name, writing)
	if err != nil {
		return err
	}
	if member.Typeflag == tar.TypeDir {
		return fsys.MkdirAll(name, 0o755)
	}
	if err := fsys.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if content, err = guardMasked(c, fsys, name, content); err != nil {
		return err
	}
	perm := fs.FileMode(member.Mode & 0o777)
	if err := c.Scope.Sandbox.Writers.Replace(fsys, name, content, perm); err != nil {
		return classify(err)
	}
	// A file that is replaced keeps its mode, and a new one's is cut by the umask.
	if info, err := fsys.Lstat(name); err != nil || info.Mode().Perm() == perm {
		return nil //nolint:nilerr // a command may have taken it already
	}
	return fsys.Chmod(name, perm)
}

// archiveReader tells a damaged archive from a failure of the disk.
type archiveReader struct{ io.Reader }

func (r archiveReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err == io.EOF {
		return n, err
	}
	return n, badArchive(err)
}

func badArchive(err error) error {
	if err == nil || abi.CodeOf(err) != "" || errors.Is(err, syscall.EFBIG) {
		return err
	}
	return abi.Errorf(abi.CodeInvalid, "the body is not a whole tar archive: %v", err)
}
