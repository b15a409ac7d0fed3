package wasicmd

import (
	"io"
	"io/fs"

	wasi "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"
)

// devicePath is where a module finds [Run.devices].
const devicePath = "/.host"

// deviceFolder is a [wasi.FS] of devices.
type deviceFolder struct {
	wasi.UnimplementedFS
	devices map[string]io.ReadWriter
	open    int
}

func (d *deviceFolder) OpenFile(name string, _ wasi.Oflag, _ fs.FileMode) (wasi.File, wasi.Errno) {
	stream := d.devices[name]
	if stream == nil && name != "." {
		return nil, wasi.ENOENT
	} else if d.open >= maxOpenFiles {
		return nil, wasi.EAGAIN
	}
	d.open++
	return &device{folder: d, stream: stream}, 0
}

// device is a [wasi.File]. With no stream, it is the folder itself.
type device struct {
	wasi.UnimplementedFile
	folder *deviceFolder
	stream io.ReadWriter
}

func (d *device) IsDir() (bool, wasi.Errno) { return d.stream == nil, 0 }

func (d *device) Stat() (sys.Stat_t, wasi.Errno) {
	if d.stream == nil {
		return sys.Stat_t{Mode: fs.ModeDir | 0o555, Nlink: 1}, 0
	}
	return sys.Stat_t{Mode: fs.ModeDevice | 0o666, Nlink: 1}, 0
}

func (d *device) Read(p []byte) (int, wasi.Errno) {
	if d.stream == nil {
		return 0, wasi.EISDIR
	}
	return counted(d.stream.Read(p))
}

func (d *device) Write(p []byte) (int, wasi.Errno) {
	if d.stream == nil {
		return 0, wasi.EISDIR
	}
	return counted(d.stream.Write(p))
}

func (d *device) Close() wasi.Errno {
	d.folder.open--
	return 0
}
