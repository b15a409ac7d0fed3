package namespace

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/workspace"
)

// editPatience bounds the wait for processes to stop for an edit. It is short
// because commands' timeouts keep counting, unlike during a snapshot.
const editPatience = 2 * time.Second

// PauseWriters implements [workspace.Pauser].
func (f *file) PauseWriters(do func(workspace.File) error) error {
	held, err := f.files.sandbox.hold(editPatience)
	if err != nil {
		return fmt.Errorf("%w: the sandbox's processes could not be paused to shorten the file; try again", unix.EBUSY)
	}
	defer held.Release()
	uncounted := *f
	uncounted.counted, uncounted.held = false, true
	return do(&uncounted)
}
