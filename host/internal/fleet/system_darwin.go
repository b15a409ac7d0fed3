package fleet

import "syscall"

const openOnly = syscall.O_RDONLY
