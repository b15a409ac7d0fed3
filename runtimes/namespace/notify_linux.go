package namespace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/workspace"
)

const watchedEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_MOVE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF

// notifier uses inotify itself, as the libraries find a folder by its path on the host.
type notifier struct {
	files  files
	events *os.File

	mu      sync.Mutex
	folders map[int]string
	watches map[string]int
}

// inotifyShare returns a sandbox's limit on inotify "instances" or "watches": a quarter of the
// server's, which all sandboxes draw on. It returns 0 on a kernel that has none.
func inotifyShare(kind string) int {
	whole := math.MaxInt32
	for _, name := range []string{"/proc/sys/fs/inotify/max_user_", "/proc/sys/user/max_inotify_"} {
		text, _ := os.ReadFile(name + kind) // an unreadable file fails the parse below
		limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return 0
		}
		whole = min(whole, limit)
	}
	return max(whole/4, 1)
}

// Notify has the init make the instance, so that it counts towards the sandbox's share.
func (f files) Notify(hint func(workspace.Hint)) (workspace.Notifier, error) {
	fd, err := f.sandbox.openInside(pid1.Request{Inotify: true})
	if errors.Is(err, unix.EMFILE) {
		return nil, fmt.Errorf("%w: the sandbox has used its share of inotify instances; stop a watcher, or raise fs.inotify.max_user_instances", workspace.ErrWatchLimit)
	} else if err != nil {
		return nil, err
	}
	n := &notifier{files: f, events: os.NewFile(uintptr(fd), "inotify"), folders: map[int]string{}, watches: map[string]int{}}
	go n.read(hint)
	return n, nil
}

func (n *notifier) read(hint func(workspace.Hint)) {
	buf := make([]byte, 16<<10)
	for {
		size, err := n.events.Read(buf)
		if err != nil {
			return
		}
		for rest := buf[:size]; len(rest) >= unix.SizeofInotifyEvent; {
			watch, mask := int(int32(binary.NativeEndian.Uint32(rest))), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end])
			rest = rest[end:]
			n.mu.Lock()
			folder, known := n.folders[watch]
			if mask&unix.IN_IGNORED != 0 {
				n.forget(watch)
			}
			n.mu.Unlock()
			if mask&unix.IN_Q_OVERFLOW != 0 {
				hint(workspace.Hint{})
			} else if known {
				hint(workspace.Hint{Path: path.Join(folder, name), Wrote: mask&unix.IN_MODIFY != 0})
			}
		}
	}
}

// forget needs n.mu.
func (n *notifier) forget(watch int) {
	if folder := n.folders[watch]; n.watches[folder] == watch {
		delete(n.watches, folder)
	}
	delete(n.folders, watch)
}

func (n *notifier) control(do func(fd int)) {
	if conn, err := n.events.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { do(int(fd)) }) // it is closed, and watches nothing
	}
}

func (n *notifier) Add(dir string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	var watch int
	err := n.files.at("watch", dir, func(folder int) (err error) {
		var added filecall.Result
		n.control(func(fd int) {
			added, err = n.files.call(filecall.Call{Op: filecall.Watch, Mode: watchedEvents}, folder, fd)
		})
		watch = added.Watch
		return err
	})
	if errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("%w: the sandbox has used its share of inotify watches; exclude some, or raise fs.inotify.max_user_watches", workspace.ErrWatchLimit)
	} else if err == nil {
		n.forget(watch) // a folder that was moved keeps its watch
		n.folders[watch], n.watches[dir] = dir, watch
	}
	return err
}

func (n *notifier) Remove(dir string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if watch, ok := n.watches[dir]; ok {
		n.forget(watch)
		n.control(func(fd int) { _, _ = unix.InotifyRmWatch(fd, uint32(watch)) }) // the system drops a deleted folder by itself
	}
}

func (n *notifier) Close() { _ = n.events.Close() } // nothing can be done about a failure
