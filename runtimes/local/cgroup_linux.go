package local

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/internal/cgroup"
)

// spareCgroups bounds the empty groups kept for reuse, which saves each
// short command a mkdir and an rmdir.
const spareCgroups = 32

// cgroups hands out version 2 groups. It needs no controller, so it also works
// beside version 1 hierarchies.
type cgroups struct {
	root  string
	claim *cgroup.Claim // nil if root is someone else's to remove

	mu    sync.Mutex
	spare []*groupTree
	// A process may be reaped after its sandbox has closed, and its group must not be kept then.
	closed bool
}

// claimCgroups returns nil unless a process can be started straight into a new group.
func claimCgroups() *cgroups {
	claim, err := cgroup.NewClaim(cgroup.Own(""))
	if err != nil {
		return nil
	}
	if !claim.CanClone() {
		claim.Close()
		return nil
	}
	return &cgroups{root: claim.Path, claim: claim}
}

func cgroupsIn(root string) *cgroups {
	if root == "" {
		return nil
	}
	return &cgroups{root: root}
}

// take returns an empty group.
func (c *cgroups) take() (tree, Group, error) {
	var g *groupTree
	c.mu.Lock()
	if last := len(c.spare) - 1; last >= 0 {
		g, c.spare = c.spare[last], c.spare[:last]
	}
	c.mu.Unlock()
	if g == nil {
		path, err := os.MkdirTemp(c.root, "")
		if err != nil {
			return nil, Group{}, fmt.Errorf("making a cgroup: %w", err)
		}
		fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			cgroup.Remove(path)
			return nil, Group{}, fmt.Errorf("opening a cgroup: %w", err)
		}
		g = &groupTree{pool: c, path: path, fd: fd, events: -1}
	}
	return g, Group{Path: g.path, FD: g.fd}, nil
}

func (c *cgroups) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.spare {
		g.closeFiles()
	}
	if c.spare, c.closed = nil, true; c.claim != nil {
		c.claim.Close()
	}
}

// groupTree is a [tree] that nothing can leave.
type groupTree struct {
	pool *cgroups
	path string
	// fd is the folder and events its file of that name, or -1.
	fd, events int
	drained    bool // it was found empty, so nothing can be in it
	// Some kernels kill whatever is later cloned into a group that was killed.
	killed bool
}

func (g *groupTree) members() []int {
	var pids []int
	for _, group := range cgroup.Tree(g.path) {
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
func (g *groupTree) leaderGone() bool {
	if g.drained = g.empty(); !g.drained {
		g.closeFiles()
	}
	return g.drained
}

func (g *groupTree) closeFiles() {
	for _, fd := range []*int{&g.fd, &g.events} {
		if *fd >= 0 {
			_ = unix.Close(*fd)
			*fd = -1
		}
	}
}

func (g *groupTree) empty() bool {
	if g.events < 0 {
		g.events, _ = unix.Openat(g.fd, "cgroup.events", unix.O_RDONLY|unix.O_CLOEXEC, 0) // then the read fails
	}
	var buf [64]byte
	n, err := unix.Pread(g.events, buf[:], 0)
	return err == nil && bytes.Contains(buf[:n], []byte("populated 0"))
}

func (g *groupTree) killAtomically() {
	g.killed = true
	cgroup.Kill(g.path)
}

func (g *groupTree) release() {
	if !g.killed && g.fd >= 0 && (g.drained || g.empty()) {
		g.drained = false
		g.pool.mu.Lock()
		keep := !g.pool.closed && len(g.pool.spare) < spareCgroups
		if keep {
			g.pool.spare = append(g.pool.spare, g)
		}
		g.pool.mu.Unlock()
		if keep {
			return
		}
	}
	g.closeFiles()
	cgroup.Remove(g.path)
}
