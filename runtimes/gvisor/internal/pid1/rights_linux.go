package pid1

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// rootCapabilities are the most that a process of the sandbox can have: enough to manage users, files and processes.
const rootCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_KILL |
	1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_NET_RAW |
	1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_AUDIT_WRITE | 1<<unix.CAP_SETFCAP

// limitChildren leaves the calling thread, and all that it forks, no capability beyond [rootCapabilities].
func limitChildren() (err error) {
	for capability := uintptr(0); err == nil; capability++ {
		if uint64(rootCapabilities)&(1<<capability) == 0 {
			err = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		}
	}
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if errors.Is(err, unix.EINVAL) { // the loop has passed the last capability
		err = unix.Capget(&header, &sets[0])
	}
	if err == nil {
		// The last frees this thread from the limit on processes. An exec drops it.
		keep := sets[0].Permitted & (rootCapabilities | 1<<unix.CAP_SYS_RESOURCE)
		sets = [2]unix.CapUserData{{Effective: keep, Permitted: keep}}
		err = unix.Capset(&header, &sets[0])
	}
	if err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return nil
}

func groupsOf(user *wire.User) []uint32 {
	groups := make([]uint32, len(user.Groups))
	for i, group := range user.Groups {
		groups[i] = uint32(group)
	}
	return groups
}

// as calls do with a user's rights. gVisor has no setfsuid, so the calling thread changes its effective ids.
func as[Result any](user *wire.User, do func() (Result, error)) (result Result, err error) {
	if user == nil {
		return do()
	}
	runtime.LockOSThread()
	if err = errors.Join(unix.Setgroups(user.Groups), setEffective(unix.SYS_SETRESGID, user.GID), setEffective(unix.SYS_SETRESUID, user.UID)); err == nil {
		result, err = do()
	} else {
		err = fmt.Errorf("becoming user %d: %w", user.UID, err)
	}
	// A thread that cannot become root again stays locked, and so ends with its goroutine.
	if errors.Join(setEffective(unix.SYS_SETRESUID, 0), setEffective(unix.SYS_SETRESGID, 0), unix.Setgroups(nil)) == nil {
		runtime.UnlockOSThread()
	}
	hideMemory()
	return result, err
}

// setEffective changes an id of the calling thread alone, which Go's own functions do not.
func setEffective(call uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
