package workspace

import (
	"errors"
	"fmt"
	"path"
	"syscall"

	"github.com/fsnotify/fsnotify"
)

// Notifier says where in some folders to look for changes.
type Notifier interface {
	Add(dir string) error
	Remove(dir string)
	Close()
}

// Hint says that a path may have changed. Without a path, anything may have.
type Hint struct {
	Path string
	// Wrote says that its content was written, which its size and time may not show.
	Wrote bool
}

// diskNotifier goes by name, so a swapped symlink could lead it out of its
// view. That tells nothing: a hint only makes a watch look, through the view.
type diskNotifier struct{ watcher *fsnotify.Watcher }

func (disk) Notify(hint func(Hint)) (Notifier, error) {
	watcher, err := fsnotify.NewWatcher()
	if errors.Is(err, syscall.EMFILE) {
		return nil, fmt.Errorf("%w: the system allows no more watches; stop one, or raise fs.inotify.max_user_instances", ErrWatchLimit)
	} else if err != nil {
		return nil, err
	}
	go func() {
		for {
			select {
			case event, open := <-watcher.Events:
				if !open {
					return
				}
				hint(Hint{Path: path.Clean(event.Name), Wrote: event.Has(fsnotify.Write)})
			case err := <-watcher.Errors:
				if errors.Is(err, fsnotify.ErrEventOverflow) {
					hint(Hint{})
				}
			}
		}
	}()
	return diskNotifier{watcher}, nil
}

func (n diskNotifier) Add(dir string) error {
	err := n.watcher.Add(dir)
	if errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("%w: the system watches no more folders; exclude some, or raise fs.inotify.max_user_watches", ErrWatchLimit)
	}
	return err
}

func (n diskNotifier) Remove(dir string) {
	_ = n.watcher.Remove(dir) // the system drops a deleted folder by itself
}

func (n diskNotifier) Close() {
	_ = n.watcher.Close() // nothing can be done about a failure
}
