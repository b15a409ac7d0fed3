package interp

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/stream"
	"github.com/sandhost/sandhost/workspace"
)

// maxDescriptors is "ulimit -n".
const maxDescriptors = 1024

// file is what a descriptor refers to: a file of the filesystem, or streams.
// It is closed when its last user lets go.
type file struct {
	users  atomic.Int32
	stored workspace.File
	// path is where stored was opened.
	path     string
	in       stream.Reader
	out      stream.Writer
	terminal bool
	// device is set for a stdin that stands for no input, which rg tells from a pipe.
	device atomic.Bool
	// counted is set where what is written leaves the shell.
	counted bool
	onClose func()
}

func (f *file) hold() *file {
	if f != nil {
		f.users.Add(1)
	}
	return f
}

func (f *file) drop() {
	if f == nil || f.users.Add(-1) > 0 {
		return
	}
	if f.stored != nil {
		_ = f.stored.Close() // as when a process ends, there is no one to tell
	}
	if f.onClose != nil {
		f.onClose()
	}
}

func newPipe() (in, out *file) {
	p := new(stream.Pipe)
	return &file{in: p, onClose: p.CloseRead}, &file{out: p, onClose: p.CloseWrite}
}

// document is the text of a here-document. Like a file, it can take back what was read ahead.
type document struct {
	mu   sync.Mutex
	text *strings.Reader
}

func newDocument(text string) *file { return &file{in: &document{text: strings.NewReader(text)}} }

func (d *document) ReadContext(_ context.Context, p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.text.Read(p)
}

func (d *document) Seek(offset int64, whence int) (int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.text.Seek(offset, whence)
}

func (f *file) read(ctx context.Context, p []byte) (int, error) {
	switch {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case f != nil && f.stored != nil:
		return f.stored.Read(p)
	case f != nil && f.in != nil:
		return f.in.ReadContext(ctx, p)
	}
	return 0, syscall.EBADF
}

func (f *file) seeker() io.Seeker {
	if f == nil {
		return nil
	} else if f.stored != nil {
		return f.stored
	}
	d, _ := f.in.(io.Seeker)
	return d
}

func (t *task) write(f *file, p []byte) (int, error) {
	switch {
	case t.ctx.Err() != nil:
		return 0, context.Cause(t.ctx)
	case f != nil && f.stored != nil:
		return f.stored.Write(p)
	case f == nil || f.out == nil:
		return 0, syscall.EBADF
	}
	if limit := t.meter.Limits.Output; f.counted && limit >= 0 {
		if total := t.meter.output.Add(int64(len(p))); total > limit {
			n, _ := f.out.WriteContext(t.ctx, p[:max(int64(len(p))-(total-limit), 0)]) // the limit is the error to report
			return n, t.meter.Check(total, limit, "Output", "bytes of output")
		}
	}
	return f.out.WriteContext(t.ctx, p)
}

// warn writes to stderr.
func (t *task) warn(text string) {
	_, _ = t.write(t.fds.get(2), []byte(text)) // there is nowhere else to say it
}

type descriptor struct {
	fd   int
	file *file
}

// descriptors is a process's table of open files.
type descriptors []descriptor

func (d descriptors) get(fd int) *file {
	for _, entry := range d {
		if entry.fd == fd {
			return entry.file
		}
	}
	return nil
}

// swap makes fd refer to f, which is held for it, and returns what it referred to.
func (d *descriptors) swap(fd int, f *file) *file {
	i := slices.IndexFunc(*d, func(entry descriptor) bool { return entry.fd == fd })
	if i < 0 {
		if f != nil {
			*d = append(*d, descriptor{fd, f})
		}
		return nil
	}
	old := (*d)[i].file
	if (*d)[i].file = f; f == nil {
		*d = slices.Delete(*d, i, i+1)
	}
	return old
}

// set makes fd refer to f, or with nil closes it.
func (d *descriptors) set(fd int, f *file) { d.swap(fd, f.hold()).drop() }

func (d descriptors) clone() descriptors {
	for _, entry := range d {
		entry.file.hold()
	}
	return slices.Clone(d)
}

func (d *descriptors) close() {
	for _, entry := range *d {
		entry.file.drop()
	}
	*d = nil
}

// free returns the first descriptor not in use, going from start by step, or -1.
func (d descriptors) free(start, step int) int {
	for fd := start; fd > 2 && fd < maxDescriptors; fd += step {
		if d.get(fd) == nil {
			return fd
		}
	}
	return -1
}

// port is an open file as a command sees it, which waits no longer than the command lives.
type port struct {
	task *task
	file *file
}

func (p *port) Read(b []byte) (int, error)  { return p.file.read(p.task.ctx, b) }
func (p *port) Write(b []byte) (int, error) { return p.task.write(p.file, b) }
func (p *port) Close() error                { return nil }
func (p *port) Chmod(fs.FileMode) error     { return nil }
func (p *port) Chown(int, int) error        { return nil }
func (p *port) Truncate(int64) error        { return syscall.EINVAL }

// ReadContext makes a port a [stream.Reader], for a command that gives up a read before it ends.
func (p *port) ReadContext(ctx context.Context, b []byte) (int, error) { return p.file.read(ctx, b) }

func (p *port) ReadAt([]byte, int64) (int, error)  { return 0, syscall.ESPIPE }
func (p *port) WriteAt([]byte, int64) (int, error) { return 0, syscall.ESPIPE }
func (p *port) ReadDir(int) ([]fs.DirEntry, error) { return nil, syscall.ENOTDIR }

func (p *port) Seek(offset int64, whence int) (int64, error) {
	if seeker := p.file.seeker(); seeker != nil {
		return seeker.Seek(offset, whence)
	}
	return 0, syscall.ESPIPE
}

func (p *port) Stat() (fs.FileInfo, error) {
	switch {
	case p.file == nil:
		return nil, syscall.EBADF
	case p.file.stored != nil:
		return p.file.stored.Stat()
	case p.file.terminal:
		return entry{name: "tty", mode: fs.ModeDevice | fs.ModeCharDevice | 0o620}, nil
	case p.file.device.Load():
		return entry{name: "null", mode: fs.ModeDevice | fs.ModeCharDevice | 0o666}, nil
	}
	return entry{name: "pipe", mode: fs.ModeNamedPipe | 0o600}, nil
}

// isDevice reports whether the host gives no stdin, or one such as /dev/null.
func isDevice(stdin io.Reader) bool {
	if f, ok := stdin.(interface{ Stat() (fs.FileInfo, error) }); ok {
		info, err := f.Stat()
		return err == nil && info.Mode()&fs.ModeCharDevice != 0
	}
	return stdin == nil
}

// lent is a reader or writer that a command lends to its child, and takes back.
type lent struct {
	mu       sync.Mutex
	in       io.Reader
	out      io.Writer
	returned atomic.Bool
}

func (l *lent) ReadContext(_ context.Context, p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.returned.Load() {
		return 0, io.EOF
	}
	return l.in.Read(p)
}

func (l *lent) WriteContext(_ context.Context, p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.returned.Load() {
		return 0, syscall.EPIPE
	}
	return l.out.Write(p)
}

func (f *file) isTerminal() bool { return f != nil && f.terminal }
