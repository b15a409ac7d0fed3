package dockerfile

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"os"
	"path"
	"syscall"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

// layerTree is the [tree] of an overlay's layers. The server may lack the right
// to read them, so a job does that, from the first use until close.
type layerTree struct {
	// start starts the job.
	start func() (*layer.Browser, error)
	stop  func()
	// withMarks lists the marks of deletion too, as character devices.
	withMarks bool

	browser *layer.Browser
	lists   map[string][]*node
	entries int
}

// newLayerTree takes the folders of layers, the top one first. The end of ctx ends the job.
func newLayerTree(ctx context.Context, jobs runtimes.Layers, folders []string) *layerTree {
	t := &layerTree{lists: map[string][]*node{}, stop: func() {}}
	t.start = func() (*layer.Browser, error) {
		view, closeView, err := openView(folders)
		if err != nil {
			return nil, err
		}
		ours, theirs, err := socketPair()
		if err != nil {
			closeView()
			return nil, err
		}
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			defer closeView()
			defer theirs.Close()
			_, _ = jobs.Run(ctx, &layer.Job{Kind: layer.Browse, Source: view, Stream: layer.FD(theirs.Fd())}) // the browser reports an early end
		}()
		t.stop = func() {
			_ = ours.Close() // it is a socket
			<-ended
		}
		return layer.NewBrowser(ours), nil
	}
	return t
}

func socketPair() (a, b *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "browser"), os.NewFile(uintptr(ends[1]), "job"), nil
}

// openView opens folders for a job.
func openView(folders []string) (view layer.View, closeAll func(), err error) {
	var opened []layer.FD
	closeAll = func() {
		for _, fd := range opened {
			_ = syscall.Close(int(fd)) // it is a folder
		}
	}
	for _, folder := range folders {
		fd, err := layer.Open(folder)
		if err != nil {
			closeAll()
			return view, nil, err
		}
		opened = append(opened, fd)
	}
	return layer.View{Layers: opened}, closeAll, nil
}

func errUnreadable(err error) error {
	return abi.Errorf(abi.CodeIO, "reading the image's files: %v", err)
}

var tarKinds = map[uint32]byte{syscall.S_IFREG: tar.TypeReg, syscall.S_IFDIR: tar.TypeDir, syscall.S_IFLNK: tar.TypeSymlink, syscall.S_IFIFO: tar.TypeFifo}

func (t *layerTree) list(dir string) (nodes []*node, err error) {
	if nodes, ok := t.lists[dir]; ok {
		return nodes, nil
	}
	if t.browser == nil {
		if t.browser, err = t.start(); err != nil {
			return nil, errUnreadable(err)
		}
	}
	entries, err := t.browser.List(dir)
	if err != nil {
		return nil, errUnreadable(err)
	}
	t.entries += len(entries)
	if t.entries > 2*maxEntries {
		return nil, errTooManyEntries
	}
	for _, e := range entries {
		kind := tarKinds[e.Mode&syscall.S_IFMT]
		if (e.Deleted || kind == 0) && !t.withMarks {
			continue
		}
		n := &node{
			name: string(e.Name), kind: cmp.Or(kind, tar.TypeChar), mode: int64(e.Mode & 0o7777), uid: int(e.UID), gid: int(e.GID),
			size: e.Size, modified: e.ModTime(), target: string(e.Target),
		}
		if kind == tar.TypeReg {
			n.content = layerFile{t.browser, path.Join(dir, n.name)}
		}
		if e.Identity != [2]uint64{} {
			n.inode = e.Identity
		}
		nodes = append(nodes, n)
	}
	t.lists[dir] = nodes
	return nodes, nil
}

// layerFile is the [content] of a file in a [layerTree].
type layerFile struct {
	browser *layer.Browser
	path    string
}

func (f layerFile) open() (io.Reader, map[string]string, error) {
	data, xattrs, err := f.browser.Open(f.path)
	if err != nil {
		return nil, nil, errUnreadable(err)
	}
	return data, xattrs, nil
}

func (f layerFile) digest() (string, error) {
	data, xattrs, err := f.open()
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, data); err != nil {
		return "", errUnreadable(err)
	}
	return contentDigest(hash.Sum(nil), xattrs), nil
}
