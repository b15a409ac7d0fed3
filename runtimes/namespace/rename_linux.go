package namespace

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// renameOrLift calls rename. If the overlay refuses because the entry is a folder
// with a part in a lower layer, it has the init lift that folder, and calls rename again.
func (f files) renameOrLift(fromDir int, from string, toDir int, rename func() error) error {
	refused := rename()
	if !errors.Is(refused, unix.EXDEV) || !onOneMount(fromDir, toDir) {
		return refused
	}
	folder, err := f.openIn(fromDir, from, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0, unix.RESOLVE_BENEATH)
	if err != nil {
		return refused
	}
	defer wire.Close(folder)
	if err := f.sandbox.lift(folder); err != nil {
		return err
	}
	return rename()
}

func onOneMount(a, b int) bool {
	var x, y unix.Statx_t
	return unix.Statx(a, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &x) == nil && unix.Statx(b, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &y) == nil && x.Mnt_id == y.Mnt_id
}

// lift waits while the init copies an open folder into the upper layer. It gives up at the disk limit.
func (s *Sandbox) lift(folder int) error {
	ended, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ended.Close()
	_, _, err = s.init.call(pid1.Request{Lift: true}, folder, int(pipe.Fd()))
	for err = errors.Join(err, pipe.Close()); err == nil; err = s.disk.admitWrite(1) {
		_ = ended.SetReadDeadline(time.Now().Add(50 * time.Millisecond)) // a pipe has deadlines
		if _, err := ended.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
	}
	return err
}
