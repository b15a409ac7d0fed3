package ops

import (
	"io"
	"os"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/workspace"
)

// maxOverwriteScan is how much of a file is searched for masked strings before it is replaced.
const maxOverwriteScan = 256 << 20

// guardMasked returns content for a file, as a reader that fails at its end if it would put stars in the place of a masked string.
func guardMasked(c *broker.Call, fsys workspace.FS, name string, content io.Reader) (io.Reader, error) {
	masks := c.Masks()
	if _, scratch := c.Scope.ScratchOf(name); masks == nil || scratch != nil {
		return content, nil
	}
	old, _, err := workspace.OpenRegular(fsys, name, os.O_RDONLY, 0)
	if err != nil {
		return content, nil //nolint:nilerr // no client can have read it, and the write reports its own failure
	}
	defer old.Close()
	return masks.CheckOverwrite(io.LimitReader(old, maxOverwriteScan), content)
}
