package workspace

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
)

// Home is the user's folder in [Memory.AddUnixLayout].
const Home = "/home/user"

// WriteFiles writes files by absolute path, and makes the folders above them.
// A name that ends in a slash is a folder.
func WriteFiles[Content string | []byte](fsys FS, files map[string]Content) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		dir, base := path.Split(name)
		if err := fsys.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if base == "" {
			continue
		}
		f, err := fsys.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
		if err != nil {
			return err
		}
		_, err = f.Write([]byte(files[name]))
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

type lazyContent struct{ load func() ([]byte, error) }

// AddLazy adds a file, and the folders above it. Load is called at most once,
// even across clones, when the content or size is first needed, and never if
// the file is overwritten first. The bytes that it returns are not changed.
func (m *Memory) AddLazy(name string, perm fs.FileMode, load func() ([]byte, error)) error {
	if err := m.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	return m.change("create", name, func(p place) error {
		n := m.newNode(perm & modeBits)
		n.lazy = &lazyContent{sync.OnceValues(load)}
		return m.add(p, n)
	})
}

// fill runs the function without the lock, since it may be slow or use the filesystem.
func (f *memoryFile) fill(lazy *lazyContent) error {
	data, err := lazy.load()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.node.lazy == nil {
		return nil
	}
	if err == nil {
		err = f.room(int64(len(data)))
	}
	if err == nil {
		f.node.data, f.node.shared, f.node.lazy = data, true, nil
		f.bytes += int64(len(data))
	}
	return err
}

// deviceKind is 0 for what is no device.
type deviceKind uint8

const (
	deviceNull deviceKind = iota + 1
	deviceZero
	deviceFull
	deviceRandom
)

func (d deviceKind) read(p []byte) (int, error) {
	switch d {
	case deviceNull:
		return 0, io.EOF
	case deviceRandom:
		return rand.Read(p)
	}
	clear(p)
	return len(p), nil
}

// AddUnixLayout adds what is missing of [Home], /bin, /usr/bin, /tmp, and
// null, zero, full, random and urandom in /dev.
func (m *Memory) AddUnixLayout() error {
	for _, dir := range []string{Home, "/bin", "/usr/bin", "/dev"} {
		if err := m.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if err := m.MkdirAll("/tmp", fs.ModeSticky|0o777); err != nil {
		return err
	}
	return m.AddDevices("/dev")
}

// AddDevices adds what is missing of null, zero, full, random and urandom in a folder.
func (m *Memory) AddDevices(dir string) error {
	for _, d := range []struct {
		name string
		kind deviceKind
	}{{"null", deviceNull}, {"zero", deviceZero}, {"full", deviceFull}, {"random", deviceRandom}, {"urandom", deviceRandom}} {
		err := m.change("create", path.Join(dir, d.name), func(p place) error {
			n := m.newNode(fs.ModeDevice | fs.ModeCharDevice | 0o666)
			n.device = d.kind
			return m.add(p, n)
		})
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
