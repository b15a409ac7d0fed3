package layer

import "syscall"

const openOnly = syscall.O_RDONLY
