package ops

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/workspace"
)

var errNoBody = abi.Errorf(abi.CodeInvalid, `this task has no streamed body left; its route needs a "body" key in plugin.toml`)

// withBody takes the request's streamed body, and makes an operation pending that writes it to files.
func withBody[Out any](c *broker.Call, use func(body io.Reader) (Out, error)) (none Out, _ error) {
	body := c.TakeBodyLocked()
	if body == nil {
		return none, errNoBody
	}
	// Without the delay, a draft would be left behind.
	done, err := c.Scope.DelayShutdown()
	if err != nil {
		return none, err
	}
	return broker.Later(c, func() (Out, error) {
		defer done()
		return use(body)
	})
}

func fsReceive(c *broker.Call, args abi.PathArgs) (abi.FileInfo, error) {
	return fsReceiveAs(c, abi.FileChange{Path: args.Path})
}

func fsReceiveAs(c *broker.Call, args abi.FileChange) (abi.FileInfo, error) {
	if err := checkAttributePrefix(args.Prefix, args.Attributes); err != nil {
		return abi.FileInfo{}, err
	}
	return withBody(c, func(body io.Reader) (abi.FileInfo, error) {
		info, err := receive(c, body, args)
		auditChange(c, "write", args.Path, err)
		return info, err
	})
}

func receive(c *broker.Call, body io.Reader, args abi.FileChange) (abi.FileInfo, error) {
	return useFile(c, args.Path, writing, func(fsys workspace.FS, name string) (abi.FileInfo, error) {
		if err := fsys.MkdirAll(path.Dir(name), 0o755); err != nil {
			return abi.FileInfo{}, err
		}
		guarded, err := guardMasked(c, fsys, name, body)
		if err != nil {
			return abi.FileInfo{}, err
		}
		counted := &countingReader{r: guarded}
		change := func(file string) error { return applyChange(c, fsys, file, args) }
		if !args.Exclusive {
			err = c.Scope.Sandbox.Writers.ReplaceAndChange(fsys, name, counted, 0o644, change)
		} else if err = c.Scope.Sandbox.Writers.Create(fsys, name, counted, 0o644); err == nil {
			err = change(name)
		}
		if err != nil {
			return abi.FileInfo{}, classify(err)
		}
		info := abi.FileInfo{Path: name, Type: abi.TypeFile}
		if now, err := fsys.Lstat(name); err == nil { // a command may have taken it already
			info = describeFile(name, now)
		}
		info.Size = counted.n
		return info, nil
	})
}

type countingReader struct {
	r io.Reader
	n int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.n += int64(n)
	return n, err
}

// download is an open file on its way to a client.
type download struct {
	file      workspace.File
	info      fs.FileInfo
	unchanged bool
	masks     *mask.Set
	content   io.ReadSeeker
}

// ReadAt looks at the file after each read, so that no byte of a newer content is given out.
func (d *download) ReadAt(p []byte, offset int64) (int, error) {
	n, err := d.masks.ReaderAt(d.file).ReadAt(p, offset)
	if d.unchanged {
		if now, err := d.file.Stat(); err != nil || !workspace.Unchanged(d.info, now) {
			return 0, fmt.Errorf("%s: %w", d.info.Name(), workspace.ErrChanged)
		}
	}
	return n, err
}

// prepare finds a failure while it can still be told.
func (d *download) prepare() error {
	d.content = io.NewSectionReader(d, 0, d.info.Size())
	if d.info.Size() > 0 {
		_, err := d.ReadAt(make([]byte, 1), 0)
		return err
	}
	// The files of /proc claim to be empty.
	data, err := io.ReadAll(io.NewSectionReader(d, 0, maxRead+1))
	if d.content = bytes.NewReader(data); len(data) > maxRead {
		return abi.Errorf(abi.CodeLimit, "%s has no size, and more than %d bytes", d.info.Name(), maxRead)
	}
	return err
}

// kernelFile is content that the kernel can send by itself. It ends where the file did when it was opened.
type kernelFile struct {
	io.ReadSeeker
	syscall.Conn
	size int64
}

func (f kernelFile) Seek(offset int64, whence int) (int64, error) {
	if whence == io.SeekEnd {
		offset, whence = f.size+offset, io.SeekStart
	}
	return f.ReadSeeker.Seek(offset, whence)
}

// Serve implements [broker.Content].
func (d *download) Serve(_ context.Context, client broker.Client, status int, headers map[string]string) error {
	defer d.file.Close()
	if ranged, ok := client.(broker.FileClient); ok {
		tag := fmt.Sprintf("%x-%x-%x", workspace.Inode(d.info), d.info.Size(), d.info.ModTime().UnixNano())
		if conn, ok := d.file.(syscall.Conn); ok && !d.unchanged && d.masks == nil && d.info.Size() > 0 {
			d.content = kernelFile{d.file, conn, d.info.Size()}
		}
		ranged.ReplyFile(headers, d.info.ModTime(), tag, d.content)
		return nil
	}
	client.Reply(status, headers, func(w io.Writer) error {
		_, err := io.Copy(w, d.content)
		return err
	})
	return nil
}

func replyFile(c *broker.Call, args abi.FileReplyArgs) (abi.None, error) {
	status, err := checkHead(0, args.Headers)
	if err != nil {
		return abi.None{}, err
	}
	return withFile(c, args.Path, reading, func(fsys workspace.FS, name string) (abi.None, error) {
		f, info, err := workspace.OpenRegular(fsys, name, os.O_RDONLY, 0)
		if err != nil {
			return abi.None{}, err
		}
		d := &download{file: f, info: info, unchanged: args.Unchanged, masks: c.Masks()}
		if err = d.prepare(); err == nil {
			err = c.ReplyWith(status, args.Headers, d)
		}
		if err != nil {
			_ = f.Close() // it was only read
		}
		return abi.None{}, classify(err)
	})
}
