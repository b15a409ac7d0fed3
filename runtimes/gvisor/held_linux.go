package gvisor

import (
	"os"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
)

// The host can change its workspace while a sandbox is paused. A process that has a file there open or mapped
// would then go on with the offsets, locks and cached pages of other content. So a checkpoint stamps those files.

// stampHeld fills in the stamps of held, and takes out what is no regular file in the host's folder.
func stampHeld(folder string, held map[string]guest.Stamp) error {
	if len(held) == 0 {
		return nil
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for name := range held {
		if info, err := root.Lstat(name); err == nil && info.Mode().IsRegular() {
			held[name] = stampOf(info, nil)
		} else {
			delete(held, name)
		}
	}
	return nil
}

// checkHeld refuses a restore if one of the files has changed. A copy has no folder of the host, and its own files.
func checkHeld(folder string, held map[string]guest.Stamp) error {
	if folder == "" || len(held) == 0 {
		return nil
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	if name := firstChanged(held, root.Lstat); name != "" {
		return cannotRestore("a process had the workspace's %q open, which has changed since", name)
	}
	return nil
}
