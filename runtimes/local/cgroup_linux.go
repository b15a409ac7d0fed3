package local

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupPrefix = "sandhost-"
	// spareCgroups bounds the empty groups kept for reuse, which saves each
	// short command a mkdir and an rmdir.
	spareCgroups = 32
)

// cgroups hands out version 2 groups below the server's own. It needs no
// controller, so it also works beside version 1 hierarchies.
type cgroups struct {
	root string
	lock *os.File // tells other servers that root is not left over

	mu    sync.Mutex
	spare []*cgroup
}

// openCgroups returns nil unless a process can be started straight into a new group.
func openCgroups() *cgroups {
	own := ownCgroup()
	if own == "" {
		return nil
	}
	removeLeftovers(own)
	root, err := os.MkdirTemp(own, cgroupPrefix)
	if err != nil {
		return nil
	}
	c := &cgroups{root: root}
	if c.lock, err = lockDir(root); err != nil {
		removeCgroup(root)
		return nil
	}
	// If the fork into the group works, what fails is the exec.
	sys := &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(c.lock.Fd())}
	if _, err := syscall.ForkExec("/dev/null/none", []string{"none"}, &syscall.ProcAttr{Sys: sys}); !errors.Is(err, syscall.ENOTDIR) {
		c.close()
		return nil
	}
	return c
}

func ownCgroup() string {
	memberships, _ := os.ReadFile("/proc/self/cgroup") // without it there is none
	for line := range strings.Lines(string(memberships)) {
		path, ok := strings.CutPrefix(strings.TrimSpace(line), "0::")
		if !ok {
			continue
		}
		for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
			var info unix.Statfs_t
			if unix.Statfs(mount, &info) == nil && info.Type == unix.CGROUP2_SUPER_MAGIC {
				return filepath.Join(mount, path)
			}
		}
	}
	return ""
}

func lockDir(path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = dir.Close()
		return nil, err
	}
	return dir, nil
}

// removeLeftovers ends what servers that were killed outright left running. A
// root with no group in it may belong to a server that is just starting.
func removeLeftovers(parent string) {
	roots, _ := filepath.Glob(filepath.Join(parent, cgroupPrefix+"*")) // the pattern is valid
	for _, root := range roots {
		if len(subgroups(root)) == 1 {
			continue
		}
		if lock, err := lockDir(root); err == nil {
			removeCgroup(root)
			_ = lock.Close()
		}
	}
}

// enter arranges for sys to start in a group of its own, if one can be made.
func (c *cgroups) enter(sys *syscall.SysProcAttr) tree {
	var g *cgroup
	c.mu.Lock()
	if last := len(c.spare) - 1; last >= 0 {
		g, c.spare = c.spare[last], c.spare[:last]
	}
	c.mu.Unlock()
	if g == nil {
		path, err := os.MkdirTemp(c.root, "")
		if err != nil {
			return nil
		}
		fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			removeCgroup(path)
			return nil
		}
		g = &cgroup{pool: c, path: path, fd: fd}
	}
	sys.UseCgroupFD, sys.CgroupFD = true, g.fd
	return g
}

func (c *cgroups) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.spare {
		_ = unix.Close(g.fd)
	}
	c.spare = nil
	removeCgroup(c.root)
	_ = c.lock.Close()
}

// cgroup is a [tree] that nothing can leave.
type cgroup struct {
	pool *cgroups
	path string
	fd   int
	// Some kernels kill whatever is later cloned into a group that was killed.
	killed bool
}

func (g *cgroup) members() []int {
	var pids []int
	for _, group := range subgroups(g.path) {
		data, _ := os.ReadFile(filepath.Join(group, "cgroup.procs")) // it may have just gone
		for field := range strings.FieldsSeq(string(data)) {
			if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// leaderGone gives up the descriptor of a group that is not empty, which may
// now be kept for as long as a session lasts.
func (g *cgroup) leaderGone() bool {
	if g.empty() {
		return true
	}
	_ = unix.Close(g.fd)
	g.fd = -1
	return false
}

func (g *cgroup) empty() bool {
	fd, err := unix.Openat(g.fd, "cgroup.events", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var buf [64]byte
	n, err := unix.Read(fd, buf[:])
	return err == nil && bytes.Contains(buf[:n], []byte("populated 0"))
}

func (g *cgroup) killAtomically() {
	g.killed = true
	killCgroup(g.path)
}

func (g *cgroup) release() {
	if !g.killed && g.fd >= 0 && g.empty() {
		g.pool.mu.Lock()
		keep := len(g.pool.spare) < spareCgroups
		if keep {
			g.pool.spare = append(g.pool.spare, g)
		}
		g.pool.mu.Unlock()
		if keep {
			return
		}
	}
	if g.fd >= 0 {
		_ = unix.Close(g.fd)
	}
	removeCgroup(g.path)
}

func killCgroup(path string) {
	_ = os.WriteFile(filepath.Join(path, "cgroup.kill"), []byte("1"), 0) // missing before Linux 5.14
}

// subgroups returns path and the groups below it, parents first.
func subgroups(path string) []string {
	var info unix.Stat_t
	if unix.Stat(path, &info) == nil && info.Nlink == 2 {
		return []string{path}
	}
	var groups []string
	_ = filepath.WalkDir(path, func(name string, d fs.DirEntry, err error) error { // never fails
		if err == nil && d.IsDir() {
			groups = append(groups, name)
		}
		return nil
	})
	return groups
}

func removeCgroup(path string) {
	for range 100 {
		var err error
		for _, group := range slices.Backward(subgroups(path)) {
			err = unix.Rmdir(group)
		}
		if !errors.Is(err, unix.EBUSY) {
			return
		}
		killCgroup(path)
		time.Sleep(5 * time.Millisecond)
	}
}
