package pid1

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_AARCH64

var oldChmodCalls, oldCreateCalls []modeArgument

var oldChownCalls map[uint32]uint64

var oldRenameCalls []uint32
