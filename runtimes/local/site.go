package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/creack/pty"

	"github.com/sandhost/sandhost/runtimes"
)

// Site is where a launcher's processes are born. They must be visible from this
// program, which follows and signals them by their ids.
type Site interface {
	// Spawn starts a process in a new session, on stdio, whose first entry is
	// nil for no input.
	Spawn(spec runtimes.Spec, stdio [3]*os.File, group Group) (Leader, error)
	OpenTerminal() (master, tty *os.File, err error)
	DialUnix(ctx context.Context, path string) (net.Conn, error)
}

// Group says how a new process joins its tree.
type Group struct {
	// Path and FD are an open version 2 cgroup, unless Path is "".
	Path string
	FD   int
	// Mark is for [ForkMarked]. It is 0 where there is a cgroup.
	Mark uint64
}

// Leader is a process that a [Site] has started.
type Leader struct {
	PID int
	// InnerPID is its id in its own PID namespace, if it has one.
	InnerPID int
	// Wait is called once, and reaps it.
	Wait func() syscall.WaitStatus
	// Foreground, if set, returns the foreground group of its terminal, or 0. gVisor does not tell the terminal's master.
	Foreground func() int
	// Helper, if not 0, is a process that the site keeps in its session. It is no part of the tree.
	Helper int
}

// hostSite is the [Site] of isolation "none".
type hostSite struct{ null *os.File }

func (m hostSite) Spawn(spec runtimes.Spec, stdio [3]*os.File, group Group) (Leader, error) {
	program, err := LookPath(spec, os.Stat)
	if err != nil {
		return Leader{}, err
	}
	if stdio[0] == nil {
		stdio[0] = m.null
	}
	c, err := startChild(program, spec.Argv, group, &syscall.ProcAttr{
		Dir: spec.Dir, Env: spec.Env, Files: []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: spec.Terminal != nil},
	})
	if err != nil {
		return Leader{}, StartError(program, spec.Dir, err, os.Stat)
	}
	return Leader{PID: c.pid, Wait: c.wait}, nil
}

func (hostSite) OpenTerminal() (master, tty *os.File, err error) { return pty.Open() }

func (hostSite) DialUnix(ctx context.Context, path string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

// LookPath finds a spec's program among the files that stat sees.
func LookPath(spec runtimes.Spec, stat func(string) (fs.FileInfo, error)) (string, error) {
	name := spec.Argv[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, entry := range spec.Env {
		path, ok := strings.CutPrefix(entry, "PATH=")
		if !ok {
			continue
		}
		for _, dir := range filepath.SplitList(path) {
			file := filepath.Join(dir, name)
			if info, err := stat(file); err == nil && filepath.IsAbs(dir) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				return file, nil
			}
		}
	}
	return "", fmt.Errorf("%s is not on the sandbox's PATH: %w", name, os.ErrNotExist)
}

// StartError says which of the folder and the program is at fault, since the
// kernel gives the same errno for both.
func StartError(program, dir string, err error, stat func(string) (fs.FileInfo, error)) error {
	if info, statErr := stat(dir); statErr != nil || !info.IsDir() {
		return fmt.Errorf("cannot enter the working directory %s: %w", dir, err)
	}
	if errors.Is(err, syscall.E2BIG) {
		return fmt.Errorf("starting %s: an argument or environment variable is too long: %w", program, err)
	}
	return fmt.Errorf("starting %s: %w", program, err)
}
