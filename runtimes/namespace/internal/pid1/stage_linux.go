package pid1

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// stageFiles enters the stage, and mounts the sandbox's files there as "merged".
// Without layers there is no overlay, and so none of its quirks.
func stageFiles(trees []int, image bool) error {
	defer wire.Close(trees...)
	if err := errors.Join(unix.Mount("tmpfs", stage, "tmpfs", 0, "mode=700"), unix.Chdir(stage), os.Mkdir("merged", 0o700)); err != nil {
		return fmt.Errorf("mounting a tmpfs: %w", err)
	}
	names := make([]string, len(trees))
	for i, tree := range trees {
		names[i] = strconv.Itoa(i)
		if err := errors.Join(os.Mkdir(names[i], 0o700), unix.MoveMount(tree, "", unix.AT_FDCWD, names[i], unix.MOVE_MOUNT_F_EMPTY_PATH)); err != nil {
			return fmt.Errorf("mounting the sandbox's files: %w", err)
		}
	}
	attributes := uintptr(unix.MS_NOSUID | unix.MS_NODEV)
	if image {
		attributes = unix.MS_NODEV
	}
	if len(trees) == 1 && !image {
		return unix.Mount("0/"+filesDir, "merged", "", unix.MS_BIND, "")
	} else if len(trees) == 1 { // an image with no layers, in which set-id programs must work too
		if err := os.Mkdir("empty", 0o700); err != nil {
			return err
		}
		names = append(names, "empty")
	}
	if err := os.MkdirAll("0/"+WorkDir, 0o700); err != nil {
		return err
	}
	if err := checkRoom("0/" + WorkDir); err != nil {
		return fmt.Errorf("making room for an overlay: %w", err)
	}
	options := "userxattr,upperdir=0/" + filesDir + ",workdir=0/" + WorkDir + ",lowerdir=" + strings.Join(names[1:], ":")
	if err := unix.Mount("overlay", "merged", "overlay", attributes, options); err != nil {
		return fmt.Errorf("mounting an overlay, which needs the data directory on a filesystem such as ext4, XFS or Btrfs: %w", err)
	}
	// Linux makes an overlay read-only, and reports no error, if it cannot make its work folder.
	var merged unix.Statfs_t
	if err := unix.Statfs("merged", &merged); err != nil {
		return err
	} else if merged.Flags&unix.ST_RDONLY != 0 {
		return fmt.Errorf("the overlay could not make its work folder: %w", unix.ENOSPC)
	}
	return nil
}

// checkRoom checks that there is space for an overlay's feature probes. If the probes
// fail for lack of space, Linux still mounts the overlay, but without those features.
func checkRoom(dir string) error {
	const trialFiles = 4
	trial := path.Join(dir, "trial")
	defer os.RemoveAll(trial)
	if err := os.MkdirAll(trial, 0o700); err != nil {
		return err
	}
	for i := range trialFiles {
		if err := os.WriteFile(path.Join(trial, strconv.Itoa(i)), []byte{0}, 0o600); err != nil {
			return err
		}
	}
	return nil
}
