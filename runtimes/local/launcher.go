// Package local runs real processes, with their pipes, terminals and trees. By
// itself it is the driver of isolation "none", which confines nothing; a
// [Site] has the processes born somewhere else.
//
// It follows each process tree with a cgroup where one is writable. Elsewhere
// it goes by session, parentage and a mark that each process inherits; see [ForkMarked].
package local

import (
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/sandhost/sandhost/runtimes"
)

// Options adjusts a [Launcher].
type Options struct {
	// NoCgroup follows trees without a cgroup even where one is writable.
	NoCgroup bool
	// Owner, if set, is text that no other launcher on the machine has at the
	// same time. [New] then kills what a launcher of that owner left behind in a crash.
	Owner string
}

// Launcher starts the processes of one sandbox.
type Launcher struct {
	site    Site
	cgroups *cgroups // nil where there is none to use
	table   *ProcessTable
	// prefix and serial make the marks of its trees.
	prefix uint64
	serial atomic.Uint64
}

// New returns a launcher of processes that run as this program's user.
func New(opts Options) (*Launcher, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	l := &Launcher{site: hostSite{null}, table: &ProcessTable{}, prefix: markPrefix(opts.Owner)}
	if !opts.NoCgroup {
		l.cgroups = claimCgroups()
	}
	if opts.Owner != "" && l.cgroups == nil {
		l.killMarked()
	}
	return l, nil
}

// At returns a launcher whose processes a site starts. It keeps their trees
// below the version 2 group in the folder cgroup or, if that is "", finds them in table.
func At(site Site, cgroup string, table *ProcessTable) *Launcher {
	return &Launcher{site: site, cgroups: cgroupsIn(cgroup), table: table, prefix: markPrefix("")}
}

// UsesCgroup reports whether trees are followed by cgroup.
func (l *Launcher) UsesCgroup() bool { return l.cgroups != nil }

// Close frees the launcher. Its processes must be closed first.
func (l *Launcher) Close() error {
	if l.cgroups != nil {
		l.cgroups.close()
	}
	if m, ok := l.site.(hostSite); ok {
		return m.null.Close()
	}
	return nil
}

// Start starts a process in a session and a tree of its own.
func (l *Launcher) Start(spec runtimes.Spec) (runtimes.Process, error) {
	stdio, err := openStdio(spec, l.site)
	if err != nil {
		return nil, err
	}
	defer stdio.closeChildEnds()

	p := &process{site: l.site, stdio: stdio, done: make(chan struct{})}
	marked := &markedTree{table: l.table, mark: l.nextMark()}
	var group Group
	if l.cgroups == nil {
		p.tree, group.Mark, marked.began = marked, marked.mark, now()
		spec.Env = append(slices.Clip(spec.Env), treeVariable+"="+strconv.FormatUint(marked.mark, 10))
	} else if p.tree, group, err = l.cgroups.take(); err != nil {
		stdio.close()
		return nil, err
	}
	if p.leader, err = l.site.Spawn(spec, stdio.child, group); err != nil {
		p.tree.release()
		stdio.close()
		return nil, err
	}
	marked.leader = p.leader.PID
	stdio.startPumps(spec)
	go p.reap()
	return p, nil
}
