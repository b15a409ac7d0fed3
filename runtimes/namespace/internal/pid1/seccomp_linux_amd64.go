package pid1

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_X86_64

// The calls with a mode that newer architectures do without.
var (
	oldChmodCalls  = []modeArgument{{unix.SYS_CHMOD, 1}}
	oldCreateCalls = []modeArgument{{unix.SYS_OPEN, 2}, {unix.SYS_CREAT, 1}, {unix.SYS_MKNOD, 1}}
)

// oldChownCalls has, for each, the flags of the fchownat that does the same.
var oldChownCalls = map[uint32]uint64{unix.SYS_CHOWN: 0, unix.SYS_LCHOWN: unix.AT_SYMLINK_NOFOLLOW}

var oldRenameCalls = []uint32{unix.SYS_RENAME}
