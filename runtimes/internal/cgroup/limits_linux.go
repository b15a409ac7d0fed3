package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// The controllers that limit a sandbox.
const (
	Memory = "memory"
	CPU    = "cpu"
)

const cpuPeriod = 100_000 // microseconds

// Sandbox is the groups of one sandbox. Its init stays outside the limits, so
// that no hog can take it down.
type Sandbox struct {
	// Init and Work are version 2 groups, or "". Each process tree goes below Work.
	Init, Work string
	// Tasks are the version 1 files by which the thread that forks joins the limits.
	Tasks []*os.File

	made    []string
	limited map[string]string // the group of each controller
	hasPids bool              // Work has that controller
	events  *os.File          // counts the kills for memory
}

// NewSandbox makes a sandbox's groups, between which the user uid may move processes.
func (s *Server) NewSandbox(uid int) (_ *Sandbox, err error) {
	g := &Sandbox{limited: map[string]string{}}
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	if s.unified != nil {
		if err := g.makeUnified(s, uid); err != nil {
			return nil, err
		}
	}
	for _, controller := range []string{Memory, CPU} {
		if claim := s.legacy[controller]; claim != nil {
			if g.limited[controller], err = g.makeLegacy(claim); err != nil {
				return nil, err
			}
		} else if s.Lacks[controller] == nil {
			g.limited[controller] = g.Work
		}
	}
	return g, nil
}

// Limit sets those of the limits that can be enforced. Zero is none.
func (g *Sandbox) Limit(memory int64, cores float64) (err error) {
	for controller, group := range g.limited {
		if controller == Memory {
			err = g.limitMemory(group, group != g.Work, memory)
		} else {
			err = limitCPU(group, group != g.Work, cores)
		}
		if err != nil {
			return fmt.Errorf("setting the %s limit: %w", controller, err)
		}
	}
	return nil
}

// LimitProcesses bounds the processes and threads in Work, if it has the pids controller. Zero is no limit.
func (g *Sandbox) LimitProcesses(limit int) error {
	if !g.hasPids || limit == 0 {
		return nil
	}
	if err := Set(g.Work, "pids.max", strconv.Itoa(limit)); err != nil {
		return fmt.Errorf("setting the limit on processes: %w", err)
	}
	return nil
}

func (g *Sandbox) makeUnified(s *Server, uid int) error {
	top, err := os.MkdirTemp(s.unified.Path, "")
	if err != nil {
		return err
	}
	g.made, g.Init, g.Work = append(g.made, top), filepath.Join(top, "init"), filepath.Join(top, "work")
	for _, controller := range []string{Memory, CPU} {
		if s.Lacks[controller] == nil && s.legacy[controller] == nil {
			err = errors.Join(err, Set(top, "cgroup.subtree_control", "+"+controller))
		}
	}
	if s.hasPids {
		g.hasPids = true
		err = errors.Join(err, Set(top, "cgroup.subtree_control", "+pids"))
	}
	return errors.Join(err, os.Mkdir(g.Init, 0o755), os.Mkdir(g.Work, 0o755), os.Chmod(g.Work, 0o755), os.Chown(filepath.Join(top, "cgroup.procs"), uid, -1))
}

func (g *Sandbox) makeLegacy(claim *Claim) (string, error) {
	group, err := os.MkdirTemp(claim.Path, "")
	if err != nil {
		return "", err
	}
	g.made = append(g.made, group)
	tasks, err := os.OpenFile(filepath.Join(group, "tasks"), os.O_WRONLY, 0)
	if err == nil {
		g.Tasks = append(g.Tasks, tasks)
	}
	return group, err
}

func (g *Sandbox) limitMemory(group string, legacy bool, limit int64) (err error) {
	if limit == 0 {
		return nil
	}
	value := strconv.FormatInt(limit, 10)
	limitFile, swapFile, swap, events := "memory.max", "memory.swap.max", "0", "memory.events"
	if legacy {
		limitFile, swapFile, swap, events = "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", value, "memory.oom_control"
	}
	if err := Set(group, limitFile, value); err != nil {
		return err
	}
	_ = Set(group, swapFile, swap) // a kernel that counts no swap has no such file
	g.events, err = os.Open(filepath.Join(group, events))
	return err
}

func limitCPU(group string, legacy bool, cores float64) error {
	quota := strconv.Itoa(int(cores * cpuPeriod))
	switch {
	case cores == 0:
		return nil
	case legacy:
		return Set(group, "cpu.cfs_quota_us", quota)
	}
	return Set(group, "cpu.max", quota+" "+strconv.Itoa(cpuPeriod))
}

// MemoryKills counts the processes that were killed for the memory limit.
func (g *Sandbox) MemoryKills() (kills int) {
	if g.events == nil {
		return 0
	}
	var buf [256]byte
	n, _ := g.events.ReadAt(buf[:], 0) // it ends before the buffer does
	if _, rest, ok := bytes.Cut(buf[:n], []byte("\noom_kill ")); ok {
		count, _, _ := bytes.Cut(rest, []byte("\n"))
		kills, _ = strconv.Atoi(string(count))
	}
	return kills
}

// Freeze freezes the processes in the version 2 group. Those that are busy in the kernel freeze when they leave it.
func (g *Sandbox) Freeze() (thaw func(), err error) {
	if err := Set(g.Work, "cgroup.freeze", "1"); err != nil {
		return nil, err
	}
	return func() { _ = Set(g.Work, "cgroup.freeze", "0") }, nil // it may have been removed
}

// AwaitFrozen waits up to patience until every process has frozen.
func (g *Sandbox) AwaitFrozen(patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		events, err := os.ReadFile(filepath.Join(g.Work, "cgroup.events"))
		if bytes.Contains(events, []byte("frozen 1")) {
			return nil
		} else if err != nil || time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("a process has not frozen within %v", patience), err)
		}
	}
}

// Joined closes [Sandbox.Tasks].
func (g *Sandbox) Joined() {
	for _, f := range g.Tasks {
		_ = f.Close()
	}
	g.Tasks = nil
}

// Close removes the groups.
func (g *Sandbox) Close() {
	if g.Joined(); g.events != nil {
		_ = g.events.Close()
	}
	for _, group := range g.made {
		Remove(group)
	}
}
