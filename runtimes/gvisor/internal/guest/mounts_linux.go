package guest

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Files is where the sandbox's files appear in the root with which gVisor boots.
const Files = "/files"

const cgroupFolder = "/sys/fs/cgroup"

// Enter describes what a sandbox has beside its files.
type Enter struct {
	// InMemory are folders that lie in gVisor's own memory, and so in its checkpoints.
	InMemory []MemoryFolder
	// Filter is a seccomp filter for all processes.
	Filter []unix.SockFilter
}

// MemoryFolder is a tmpfs. Options are those of mount(8).
type MemoryFolder struct{ Path, Options string }

// mounts is the state of the init's mounts.
var mounts struct {
	sync.Mutex
	// covered has the folder of the sandbox's files that lies under each of gVisor's own filesystems.
	covered map[string]int
}

func bind(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

// keepCovered opens a folder before something is mounted over it. mounts must be locked.
func keepCovered(prefix, folder string) (err error) {
	if mounts.covered[folder], err = unix.Open(prefix+folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return fmt.Errorf("opening %s: %w", folder, err)
	}
	return nil
}

func (e *Enter) do() error {
	mounts.Lock()
	defer mounts.Unlock()
	mounts.covered = map[string]int{}
	if err := errors.Join(bind(Files, Files), bind(Files+cgroupFolder, cgroupFolder), keepCovered(Files, "/dev")); err != nil {
		return err
	}
	for _, folder := range []string{"/proc", "/sys", "/dev"} {
		if err := bind(folder, Files+folder); err != nil {
			return err
		}
	}
	if err := errors.Join(unix.Chdir(Files), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")); err != nil {
		return fmt.Errorf("changing the root: %w", err)
	}
	for _, folder := range e.InMemory {
		if !strings.HasPrefix(folder.Path, "/dev/") {
			if err := keepCovered("", folder.Path); err != nil {
				return err
			}
		}
		if err := unix.Mount("tmpfs", folder.Path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, folder.Options); err != nil {
			return fmt.Errorf("mounting %s: %w", folder.Path, err)
		}
	}
	program := unix.SockFprog{Len: uint16(len(e.Filter)), Filter: &e.Filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("installing a seccomp filter: %w", errno)
	}
	return nil
}

// pin mounts each path on itself, unless it is a mount point already.
//
// gVisor sees the sandbox's files as one filesystem, and Linux guards a mount point only against its
// own mount namespace, which gVisor is not in. Without a pin, a process could rename or remove one.
func pin(paths []string) error {
	mounts.Lock()
	defer mounts.Unlock()
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return err
	}
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	for _, name := range paths {
		if strings.Contains(string(table), " "+escape.Replace(name)+" r") { // "ro" or "rw" follows a mount point
			continue
		}
		// What the sandbox cannot reach needs no pin.
		if failed := pinOne(name); !errors.Is(failed, unix.ENOENT) && !errors.Is(failed, unix.EACCES) && !errors.Is(failed, unix.ENOTDIR) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// pinOne also mounts a path that lies under one of gVisor's own filesystems, such as /run, onto that filesystem. mounts must be locked.
func pinOne(name string) error {
	source := name
	for folder, fd := range mounts.covered {
		if rest, ok := strings.CutPrefix(name, folder+"/"); ok {
			source = "/proc/self/fd/" + strconv.Itoa(fd) + "/" + rest
		}
	}
	info, err := os.Lstat(source)
	if err != nil {
		return err
	}
	isLink := info.Mode()&os.ModeSymlink != 0
	if source != name {
		// What fails here makes the mount fail, or was there before.
		_ = os.MkdirAll(path.Dir(name), 0o755)
		switch target, _ := os.Readlink(source); {
		case isLink:
			_ = os.Symlink(target, name)
		case info.IsDir():
			_ = os.Mkdir(name, 0o755)
		default:
			_ = unix.Mknod(name, unix.S_IFREG|0o644, 0)
		}
	}
	if isLink { // gVisor would follow it
		return nil
	}
	return bind(source, name)
}
