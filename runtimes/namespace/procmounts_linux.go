package namespace

import (
	"crypto/rand"
	"fmt"

	"github.com/sandhost/sandhost/runtimes"
)

// procMounts returns the files of /proc that a sandbox sees in place of the kernel's.
func procMounts() (mounts []runtimes.Mount) {
	// Programs tell by this that the pids and locks in their files are of an earlier start.
	mounts = append(mounts, runtimes.Mount{Path: "/proc/sys/kernel/random/boot_id", Text: newBootID()})
	if _, legacy := hostCgroupPaths(); !legacy {
		// Since Linux 6.12 this table may leave controllers out, and older JVMs then ignore all limits.
		table := "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"
		for _, name := range legacyControllers {
			table += fmt.Sprintf("%s\t0\t1\t1\n", name)
		}
		mounts = append(mounts, runtimes.Mount{Path: "/proc/cgroups", Text: table})
	}
	return mounts
}

// newBootID returns a random UUID, as a line.
func newBootID() string {
	b := make([]byte, 16)
	_, _ = rand.Read(b) // it never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x\n", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
