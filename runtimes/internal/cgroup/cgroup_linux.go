// Package cgroup makes and removes the control groups that follow process trees
// and limit sandboxes.
//
// The libraries for this bring eBPF with them, and know neither groups that are
// entered by a clone nor a single thread in a version 1 group.
package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	mountPoint = "/sys/fs/cgroup"
	prefix     = "sandhost-"
)

// Own returns the folder of this program's group in the version 1 hierarchy of
// a controller, or for "" in version 2. It returns "" if there is none.
func Own(controller string) string {
	mounts, magic := []string{mountPoint + "/" + controller}, int64(unix.CGROUP_SUPER_MAGIC)
	if controller == "" {
		mounts, magic = []string{mountPoint, mountPoint + "/unified"}, unix.CGROUP2_SUPER_MAGIC
	}
	memberships, _ := os.ReadFile("/proc/self/cgroup") // without it there is none
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || !slices.Contains(strings.Split(fields[1], ","), controller) {
			continue
		}
		for _, mount := range mounts {
			var info unix.Statfs_t
			if unix.Statfs(mount, &info) == nil && int64(info.Type) == magic { //nolint:unconvert // the type differs between architectures
				return filepath.Join(mount, fields[2])
			}
		}
	}
	return ""
}

// Claim is a group that belongs to this program for as long as it runs.
type Claim struct {
	Path string
	lock *os.File // tells other servers that the group is not left over
}

// NewClaim makes a group below parent. It first ends what servers that were
// killed outright left there.
func NewClaim(parent string) (*Claim, error) {
	if parent == "" {
		return nil, errors.New("no such cgroup hierarchy is mounted")
	}
	// Servers that start at once take turns, so that none takes another's new group for a leftover.
	turn, err := lock(parent, 0)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	leftovers, _ := filepath.Glob(filepath.Join(parent, prefix+"*")) // the pattern is valid
	for _, path := range leftovers {
		if strings.Trim(strings.TrimPrefix(filepath.Base(path), prefix), "0123456789") != "" {
			continue // no server made it: it may be a container's or a unit's
		}
		if held, err := lock(path, unix.LOCK_NB); err == nil {
			Remove(path)
			_ = held.Close()
		}
	}
	c := &Claim{}
	if c.Path, err = os.MkdirTemp(parent, prefix); err != nil {
		return nil, err
	}
	if c.lock, err = lock(c.Path, unix.LOCK_NB); err != nil {
		Remove(c.Path)
		return nil, err
	}
	return c, nil
}

// CanClone reports whether a process can be started straight into the group.
func (c *Claim) CanClone() bool {
	// If the fork into the group works, what fails is the exec.
	sys := &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(c.lock.Fd())}
	_, err := syscall.ForkExec("/dev/null/none", []string{"none"}, &syscall.ProcAttr{Sys: sys})
	return errors.Is(err, syscall.ENOTDIR)
}

// Close removes the group.
func (c *Claim) Close() {
	Remove(c.Path)
	_ = c.lock.Close()
}

func lock(path string, flags int) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|flags); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// Set writes one of a group's files.
func Set(group, name, value string) error {
	f, err := os.OpenFile(filepath.Join(group, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// Kill kills a version 2 group's processes faster than they can fork.
func Kill(path string) {
	_ = Set(path, "cgroup.kill", "1") // missing before Linux 5.14
}

// Tree returns path and the groups below it, parents first.
func Tree(path string) []string {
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

// Remove removes a group and those below it, and kills what is in the way.
func Remove(path string) {
	for range 100 {
		var err error
		for _, group := range slices.Backward(Tree(path)) {
			err = unix.Rmdir(group)
		}
		if !errors.Is(err, unix.EBUSY) {
			return
		}
		Kill(path)
		time.Sleep(5 * time.Millisecond)
	}
}
