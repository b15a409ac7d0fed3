package layer

import "golang.org/x/sys/unix"

// openOnly opens a folder whatever its mode, for a job that has more rights.
const openOnly = unix.O_PATH
