package pid1

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// refusedCalls change the system or its namespaces, or open large parts of the
// kernel that no ordinary program needs. Most also need a capability.
var refusedCalls = slices.Concat(mountCalls, riskyCalls)

// mountCalls are those of them that a container runtime needs.
var mountCalls = []uint32{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR, unix.SYS_SETNS,
}

var riskyCalls = []uint32{
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
	unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_SYSLOG, unix.SYS_VHANGUP,
	unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME,
}

// setIDCalls change who a process is.
var setIDCalls = []uint32{
	unix.SYS_SETUID, unix.SYS_SETGID, unix.SYS_SETREUID, unix.SYS_SETREGID, unix.SYS_SETRESUID, unix.SYS_SETRESGID, unix.SYS_SETGROUPS,
}

const newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// modeArgument says which argument of a call is a file's mode.
type modeArgument struct{ call, index uint32 }

// The offsets in struct seccomp_data. An argument's low half comes first.
const (
	callOffset, architectureOffset, argumentsOffset = 0, 4, 16
	// foreignCalls is where the numbers of x86's x32 interface begin.
	foreignCalls = 0x40000000
)

type program []unix.SockFilter

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func argument(index uint32) program { return load(argumentsOffset + 8*index) }

func argumentHighHalf(index uint32) program { return load(argumentsOffset + 8*index + 4) }

func verdict(action uint32) program { return program{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

func refuse(errno unix.Errno) program { return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// when runs body, which must end in a verdict, if what was loaded passes a test.
func (p program) when(test uint16, value uint32, body program) program {
	return append(append(p, unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(body))}), body...)
}

func (p program) then(rest program) program { return append(p, rest...) }

// filterRules are the parts of the filter that not every sandbox has.
type filterRules struct {
	// noSetID refuses set-id bits, and in an image changes of owner.
	noSetID bool
	// askForOwnersAndModes sends those calls to the [callServer] instead, and askForRenames every rename.
	askForOwnersAndModes, askForRenames bool
	// keepMark refuses to change the limit that marks a process tree.
	keepMark bool
	// image is set for processes that can be root.
	image *ImageSetup
}

// seccompFilter allows what it does not name. It cannot see the flags of clone3,
// which the limit of zero user namespaces stops instead.
func seccompFilter(rules filterRules) program {
	allow, deny := verdict(unix.SECCOMP_RET_ALLOW), refuse(unix.EPERM)
	p := load(callOffset).when(unix.BPF_JGE, foreignCalls, refuse(unix.ENOSYS))
	for _, call := range refusedCalls {
		p = p.when(unix.BPF_JEQ, call, deny)
	}
	for _, call := range []uint32{unix.SYS_CLONE, unix.SYS_UNSHARE} {
		p = p.when(unix.BPF_JEQ, call, argument(0).when(unix.BPF_JSET, newNamespaces, deny).then(allow))
	}
	p = p.when(unix.BPF_JEQ, unix.SYS_IOCTL, argument(1).when(unix.BPF_JEQ, unix.TIOCSTI, deny).when(unix.BPF_JEQ, unix.TIOCLINUX, deny).then(allow))

	// Other families are rarely needed, and some, like vsock, know no namespaces.
	families := argument(0)
	for _, family := range []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6} {
		families = families.when(unix.BPF_JEQ, family, allow)
	}
	families = families.when(unix.BPF_JEQ, unix.AF_NETLINK,
		argument(2).when(unix.BPF_JEQ, unix.NETLINK_ROUTE, allow).when(unix.BPF_JEQ, unix.NETLINK_SOCK_DIAG, allow).then(refuse(unix.EPROTONOSUPPORT)))
	families = families.then(refuse(unix.EAFNOSUPPORT))
	p = p.when(unix.BPF_JEQ, unix.SYS_SOCKET, families).when(unix.BPF_JEQ, unix.SYS_SOCKETPAIR, families)

	p = refuseClaims(p)

	pretend := refuse(0)
	each := func(calls []uint32, action program) {
		for _, call := range calls {
			p = p.when(unix.BPF_JEQ, call, action)
		}
	}
	if rules.askForRenames {
		each(RenameCalls, verdict(unix.SECCOMP_RET_USER_NOTIF))
	}
	chown := chownCalls()
	switch {
	case rules.image == nil:
		each([]uint32{unix.SYS_CHROOT}, deny)
	case !rules.image.ManyIDs: // packages' scripts stop when one of these fails
		each(chown, pretend)
		each(setIDCalls, pretend)
	case rules.askForOwnersAndModes:
		each(chown, verdict(unix.SECCOMP_RET_USER_NOTIF))
	case rules.noSetID:
		each(chown, deny)
	}

	if rules.keepMark {
		p = keepMark(p, unix.RLIMIT_LOCKS, rules.image, nil)
	}
	switch {
	case rules.noSetID && rules.askForOwnersAndModes:
		p = refuseSetID(p, verdict(unix.SECCOMP_RET_USER_NOTIF))
	case rules.noSetID:
		p = refuseSetID(p, deny)
	}
	return frame(p)
}

// keepMark refuses to change the limit that marks a process tree, unless exempt allows that call of prlimit.
func keepMark(p program, limit uint32, image *ImageSetup, exempt program) program {
	const anyBit = 1<<32 - 1
	allow, deny := verdict(unix.SECCOMP_RET_ALLOW), refuse(unix.EPERM)
	if image != nil { // su and sudo set every limit again, and give up if one is refused
		deny = refuse(0)
	}
	ifNewLimit := exempt.then(argument(2)).when(unix.BPF_JSET, anyBit, deny).then(argumentHighHalf(2)).when(unix.BPF_JSET, anyBit, deny).then(allow)
	p = p.when(unix.BPF_JEQ, unix.SYS_PRLIMIT64, argument(1).when(unix.BPF_JEQ, limit, ifNewLimit).then(allow))
	return p.when(unix.BPF_JEQ, unix.SYS_SETRLIMIT, argument(0).when(unix.BPF_JEQ, limit, deny).then(allow))
}

// frame refuses the calls of other architectures, and allows those that p lets through.
func frame(p program) program {
	native := append(load(architectureOffset), unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: architecture, Jt: 1})
	return native.then(refuse(unix.ENOSYS)).then(p).then(verdict(unix.SECCOMP_RET_ALLOW))
}

// refuseSetID refuses to create a file with set-id bits. A chmod that would set one gets the verdict chmod.
func refuseSetID(p, chmod program) program {
	ifSetID := func(calls []modeArgument, action program) {
		for _, m := range calls {
			p = p.when(unix.BPF_JEQ, m.call, argument(m.index).when(unix.BPF_JSET, unix.S_ISUID|unix.S_ISGID, action).then(verdict(unix.SECCOMP_RET_ALLOW)))
		}
	}
	ifSetID(append([]modeArgument{{unix.SYS_FCHMOD, 1}, {unix.SYS_FCHMODAT, 2}, {unix.SYS_FCHMODAT2, 2}}, oldChmodCalls...), chmod)
	ifSetID(append([]modeArgument{{unix.SYS_OPENAT, 3}, {unix.SYS_MKNODAT, 2}}, oldCreateCalls...), refuse(unix.EPERM))
	return p.when(unix.BPF_JEQ, unix.SYS_OPENAT2, refuse(unix.ENOSYS))
}

// refuseClaims refuses to claim space in one call, which would outrun the watch on the disk limit.
// The C library then writes it instead.
func refuseClaims(p program) program {
	return p.when(unix.BPF_JEQ, unix.SYS_FALLOCATE, argument(1).when(unix.BPF_JSET, unix.FALLOC_FL_PUNCH_HOLE, verdict(unix.SECCOMP_RET_ALLOW)).then(refuse(unix.EOPNOTSUPP)))
}

// GuestFilter returns the part of the filter that a cell's guest kernel must apply itself. Image is nil without one.
func GuestFilter(image *ImageSetup, noSetID bool) []unix.SockFilter {
	// The guest's init is under this filter too. It sets each mark on itself, by its process id.
	byInit := argument(0).when(unix.BPF_JEQ, 1, verdict(unix.SECCOMP_RET_ALLOW))
	p := keepMark(refuseClaims(load(callOffset)), unix.RLIMIT_RSS, image, byInit)
	// In a user namespace, a process could make mounts of its own, which lack the pins. The flags of clone3 cannot be seen.
	for _, call := range []uint32{unix.SYS_CLONE, unix.SYS_UNSHARE} {
		p = p.when(unix.BPF_JEQ, call, argument(0).when(unix.BPF_JSET, newNamespaces, refuse(unix.EPERM)).then(verdict(unix.SECCOMP_RET_ALLOW)))
	}
	p = p.when(unix.BPF_JEQ, unix.SYS_CLONE3, refuse(unix.ENOSYS))
	if noSetID { // the runner refuses these too, but gVisor would not report that of a chmod
		p = refuseSetID(p, refuse(unix.EPERM))
	}
	if image != nil && !image.ManyIDs {
		for _, call := range slices.Concat(chownCalls(), setIDCalls) {
			p = p.when(unix.BPF_JEQ, call, refuse(0))
		}
	}
	return frame(p)
}

func chownCalls() []uint32 {
	return slices.AppendSeq([]uint32{unix.SYS_FCHOWN, unix.SYS_FCHOWNAT}, maps.Keys(oldChownCalls))
}
