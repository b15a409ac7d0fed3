package cmdtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/workspace"
)

// machine runs real tools.
type machine struct {
	dir string
	// user is set where the tests run as root, whom no permission stops.
	user *syscall.Credential
}

func newMachine(t *testing.T) machine {
	t.Helper()
	if runtime.GOOS != "linux" {
		Missing(t, "the GNU tools of Linux")
	}
	syscall.Umask(0o022)
	// Unlike t.TempDir, this can be opened to another user, and its name is plain.
	dir, err := os.MkdirTemp("", "cmdtest")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	var m machine
	m.dir, err = filepath.EvalSymlinks(dir)
	must(t, err)
	if os.Getuid() == 0 {
		probe := exec.Command("/bin/true")
		probe.Dir, probe.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: workspace.UserID, Gid: workspace.UserID}}
		if probe.Run() == nil {
			m.user = probe.SysProcAttr.Credential
		}
	}
	return m
}

func (m machine) run(t *testing.T, c Case, dir string) Result {
	t.Helper()
	name := cmp.Or(c.Real, c.Args[0])
	program, err := exec.LookPath(filepath.Join("/usr/bin", name))
	if err != nil {
		program, err = exec.LookPath(name)
	}
	if err != nil {
		Missing(t, name)
	}
	c.populate(t, workspace.Disk(), dir)
	if m.user != nil {
		walk(t, workspace.Disk(), dir, ".", func(name string, info fs.FileInfo) {
			must(t, os.Lchown(filepath.Join(dir, name), workspace.UserID, workspace.UserID))
			if info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 { // which a change of owner clears
				must(t, os.Chmod(filepath.Join(dir, name), info.Mode()))
			}
		})
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, c.Args[1:]...)
	cmd.Args[0], cmd.Dir, cmd.Env, cmd.SysProcAttr = c.Args[0], dir, c.env(), &syscall.SysProcAttr{Credential: m.user}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	err = cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		must(t, err)
	}
	code := cmd.ProcessState.ExitCode()
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		code = 128 + int(status.Signal())
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: code, FS: workspace.Disk(), Dir: dir}
}
