package process

import "golang.org/x/sys/unix"

// widenPipe fails for a terminal, and past the user's allowance, which only costs speed.
func widenPipe(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, bulkPipe) }
