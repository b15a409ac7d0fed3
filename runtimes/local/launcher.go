// Package local is the launcher of isolation "none": real processes as the
// server's user, confined by nothing.
//
// It follows each process tree with a cgroup where one is writable. Elsewhere
// it goes by session, parentage and an inherited environment variable, which a
// process can escape by shedding all three.
package local

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
)

// Options adjusts a [Launcher].
type Options struct {
	// NoCgroup follows trees without a cgroup even where one is writable.
	NoCgroup bool
}

// Launcher implements [runtimes.Launcher].
type Launcher struct {
	cgroups *cgroups // nil where there is none to use
	table   processTable
	null    *os.File
}

// New returns a launcher.
func New(opts Options) (*Launcher, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	l := &Launcher{null: null}
	if !opts.NoCgroup {
		l.cgroups = openCgroups()
	}
	return l, nil
}

// Isolation implements [runtimes.Launcher].
func (*Launcher) Isolation() string { return "none" }

// UsesCgroup reports whether no process can escape its tree.
func (l *Launcher) UsesCgroup() bool { return l.cgroups != nil }

// Close implements [runtimes.Launcher].
func (l *Launcher) Close() error {
	if l.cgroups != nil {
		l.cgroups.close()
	}
	return l.null.Close()
}

// Start implements [runtimes.Launcher].
func (l *Launcher) Start(spec runtimes.Spec) (runtimes.Process, error) {
	program, err := lookPath(spec.Argv[0], spec.Env)
	if err != nil {
		return nil, err
	}
	stdio, err := openStdio(spec, l.null)
	if err != nil {
		return nil, err
	}
	defer stdio.closeChildEnds()

	attr := &syscall.ProcAttr{Dir: spec.Dir, Env: spec.Env, Files: stdio.childFDs(), Sys: &syscall.SysProcAttr{
		Setsid: true, Setctty: spec.Terminal != nil,
	}}
	p := &process{stdio: stdio, done: make(chan struct{})}
	marked := &markedTree{table: &l.table, marker: treeVariable + "=" + rand.Text()}
	if l.cgroups != nil {
		p.tree = l.cgroups.enter(attr.Sys)
	}
	if p.tree == nil {
		p.tree, attr.Env = marked, append(slices.Clip(attr.Env), marked.marker)
	}

	p.child, err = startChild(program, spec.Argv, attr)
	if err != nil {
		p.tree.release()
		stdio.close()
		return nil, startError(program, spec.Dir, err)
	}
	marked.leader = p.child.pid
	stdio.startPumps(spec)
	go p.reap()
	return p, nil
}

func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, entry := range env {
		path, ok := strings.CutPrefix(entry, "PATH=")
		if !ok {
			continue
		}
		for _, dir := range filepath.SplitList(path) {
			file := filepath.Join(dir, name)
			if info, err := os.Stat(file); err == nil && filepath.IsAbs(dir) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				return file, nil
			}
		}
	}
	return "", fmt.Errorf("%s is not on the sandbox's PATH; install it: %w", name, os.ErrNotExist)
}

// startError says which of the folder and the program is at fault, since the
// kernel gives the same errno for both.
func startError(program, dir string, err error) error {
	if info, statErr := os.Stat(dir); statErr != nil || !info.IsDir() {
		return fmt.Errorf("cannot enter the working directory %s: %w", dir, err)
	}
	if errors.Is(err, syscall.E2BIG) {
		return fmt.Errorf("starting %s: an argument or environment variable is too long: %w", program, err)
	}
	return fmt.Errorf("starting %s: %w", program, err)
}
