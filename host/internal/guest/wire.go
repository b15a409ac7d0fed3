package guest

import (
	"io/fs"
	"path"
	"time"

	"github.com/sandhost/sandhost/abi"
)

// wire is the only filesystem that a guest has: a folder with [abi.WirePath] in it.
type wire struct {
	opened  bool
	unread  []byte // the event or result that the guest is to read
	written []byte // the call that the guest is making
}

// take returns what the guest has written. Past the limit that is one byte too
// many, so that the call is refused rather than cut short.
func (w *wire) take() []byte {
	frame := w.written
	w.written = nil
	return frame
}

// Open implements [fs.FS].
func (w *wire) Open(name string) (fs.File, error) {
	switch name {
	case ".":
		return wireFile{wire: w, dir: true}, nil
	case path.Base(abi.WirePath):
		if w.opened {
			return nil, fs.ErrExist // one descriptor is all that a guest needs
		}
		w.opened = true
		return wireFile{wire: w}, nil
	}
	return nil, fs.ErrNotExist
}

// wireFile is the folder or the file, and its own [fs.FileInfo].
type wireFile struct {
	wire *wire
	dir  bool
}

func (f wireFile) Read(p []byte) (int, error) {
	n := copy(p, f.wire.unread)
	f.wire.unread = f.wire.unread[n:]
	return n, nil
}

func (f wireFile) Write(p []byte) (int, error) {
	f.wire.written = append(f.wire.written, p[:min(len(p), abi.MaxFrame+1-len(f.wire.written))]...)
	return len(p), nil
}

func (f wireFile) Mode() fs.FileMode {
	if f.dir {
		return fs.ModeDir | 0o500
	}
	return 0o600
}

func (f wireFile) Stat() (fs.FileInfo, error) { return f, nil }
func (f wireFile) IsDir() bool                { return f.dir }
func (wireFile) Close() error                 { return nil }
func (wireFile) Name() string                 { return path.Base(abi.WirePath) }
func (wireFile) Size() int64                  { return 0 }
func (wireFile) ModTime() time.Time           { return time.Time{} }
func (wireFile) Sys() any                     { return nil }
