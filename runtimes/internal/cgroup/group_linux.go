package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
)

// Group returns the folder of the group in which a controller limits the sandbox, or "".
func (g *Sandbox) Group(controller string) string { return g.limited[controller] }

// Display makes a version 2 group for the sandbox to look at, and returns its folder. The group
// has the sandbox's limits and one child, to mount on, and no process can enter it. Showing the
// real groups would let a process start children in them, out of reach of a kill.
//
// It needs the memory controller in version 2.
func (g *Sandbox) Display(memory int64, cores float64, processes int, child string) (string, error) {
	group := filepath.Join(filepath.Dir(g.Work), "display")
	// Linux keeps processes out of a group that hands the memory controller down.
	err := errors.Join(os.Mkdir(group, 0o755), os.Chmod(group, 0o755), Set(group, "cgroup.subtree_control", "+"+Memory), os.Mkdir(filepath.Join(group, child), 0o755))
	if memory > 0 {
		err = errors.Join(err, Set(group, "memory.max", strconv.FormatInt(memory, 10)))
		_ = Set(group, "memory.swap.max", "0") // a kernel that counts no swap has no such file
	}
	if g.limited[CPU] == g.Work {
		err = errors.Join(err, limitCPU(group, false, cores))
	}
	if processes > 0 {
		_ = Set(group, "pids.max", strconv.Itoa(processes)) // the server may lack that controller
	}
	return group, err
}
