package bytelog

import (
	"cmp"
	"errors"
	"io/fs"
	"syscall"
)

// The reasons for which a log drops bytes, beside a failure of the disk.
const (
	causeLimit = "the output outgrew limits.output_disk"
	causeShare = "the output outgrew this sandbox's share of limits.output_disk_total"
	causeFiles = "the output outgrew memory, and this sandbox's share of the server's open files is used up"
)

// DropCause says why the log has dropped bytes, if it has.
func (l *Log) DropCause() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.cause, causeLimit)
}

// diskCause describes a failure of a spill file, without its path.
func diskCause(err error) string {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return "the server's disk is full"
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return "the server's disk failed: " + err.Error()
}
