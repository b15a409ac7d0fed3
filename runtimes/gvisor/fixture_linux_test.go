package gvisor_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor"
	"github.com/sandhost/sandhost/workspace/layer"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need skips a test for want of something, or fails it in CI.
func need(t *testing.T, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	check(t, err)
}

// open returns a driver with its data in dir. runsc may be "".
func open(t *testing.T, dir, runsc string) runtimes.Driver {
	t.Helper()
	driver, err := gvisor.Level().Open(t.Context(), runtimes.Settings{Log: slog.New(slog.DiscardHandler), Dir: dir, HostID: 65530, Runsc: runsc})
	need(t, err)
	t.Cleanup(func() { check(t, driver.Close()) })
	if verdict := driver.Doctor(t.Context())[0]; !verdict.OK {
		need(t, errors.New(verdict.Detail))
	}
	return driver
}

// newSpec describes an empty sandbox without an image.
func newSpec(t *testing.T, hostname string, mounts ...runtimes.Mount) runtimes.BootSpec {
	return runtimes.BootSpec{
		Hostname: hostname, Store: filepath.Join(t.TempDir(), "store"), Home: "/home/user", Workspace: "/workspace", Port: 8080,
		Mounts: func(bool) []runtimes.Mount { return mounts },
	}
}

func boot(t *testing.T, driver runtimes.Driver, spec runtimes.BootSpec) runtimes.Machine {
	t.Helper()
	m, err := driver.Boot(t.Context(), spec)
	check(t, err)
	t.Cleanup(func() { check(t, m.Close()) })
	return m
}

func restore(t *testing.T, driver runtimes.Driver, spec runtimes.BootSpec, dir string) runtimes.Restored {
	t.Helper()
	m, err := driver.(runtimes.Restorer).Restore(t.Context(), spec, dir)
	check(t, err)
	t.Cleanup(func() { check(t, m.Close()) })
	return m
}

// save returns a checkpoint, and a layer with the files of its moment. The machine runs on.
func save(t *testing.T, driver runtimes.Driver, m runtimes.Machine, spec runtimes.BootSpec) (memory, files string) {
	t.Helper()
	release, err := m.(runtimes.Checkpointer).Hold(t.Context())
	check(t, err)
	defer release()
	memory, files = t.TempDir(), filepath.Join(t.TempDir(), "layer")
	frozen, err := m.(runtimes.Checkpointer).Checkpoint(t.Context(), memory)
	check(t, err)
	defer frozen.Release()

	check(t, errors.Join(os.Mkdir(files, 0o755), driver.Layers().Give(files)))
	index, err := os.Create(files + ".index")
	check(t, err)
	defer index.Close()
	job := layer.Job{Kind: layer.Capture, Index: layer.FD(index.Fd())}
	job.Source.Layers, job.Source.Skip = make([]layer.FD, 1), frozen.MountPoints
	for folder, fd := range map[string]*layer.FD{files: &job.Target, filepath.Join(spec.Store, runtimes.FilesDir): &job.Source.Layers[0]} {
		*fd, err = layer.Open(folder)
		check(t, err)
		defer syscall.Close(int(*fd))
	}
	_, err = driver.Layers().Run(t.Context(), &job)
	check(t, err)
	return memory, files
}

// python is an interpreter that prints the value of each line that it is sent.
type python struct {
	runtimes.Process
	t     *testing.T
	lines *bufio.Reader
}

const interpreter = `
import mmap, os, socket, subprocess, sys
for line in sys.stdin:
    try: print(eval(line), flush=True)
    except OSError as e: print(type(e).__name__, e.errno, flush=True)
`

// attach gives a process its outputs.
func attach(t *testing.T, get func(stdout, stderr io.WriteCloser) (runtimes.Process, error)) python {
	t.Helper()
	lines, stdout, err := os.Pipe()
	check(t, err)
	p, err := get(stdout, stdout)
	check(t, err)
	t.Cleanup(func() {
		p.Close()
		lines.Close()
	})
	return python{p, t, bufio.NewReader(lines)}
}

func startPython(t *testing.T, m runtimes.Machine) python {
	t.Helper()
	_, err := os.Stat("/usr/bin/python3")
	need(t, err)
	return attach(t, func(stdout, stderr io.WriteCloser) (runtimes.Process, error) {
		return m.Start(t.Context(), runtimes.Spec{Argv: []string{"/usr/bin/python3", "-c", interpreter}, Dir: "/workspace", Stdin: true, Stdout: stdout, Stderr: stderr})
	})
}

// in returns the interpreter as a restored machine has it.
func (p python) in(t *testing.T, m runtimes.Restored) python {
	t.Helper()
	return attach(t, func(stdout, stderr io.WriteCloser) (runtimes.Process, error) {
		return m.TakeProcess(runtimes.IDOf(p.Process), stdout, stderr)
	})
}

func (p python) eval(format string, args ...any) string {
	p.t.Helper()
	_, err := fmt.Fprintf(p.Input(), format+"\n", args...)
	check(p.t, err)
	line, err := p.lines.ReadString('\n')
	check(p.t, err)
	return strings.TrimSpace(line)
}

// do evaluates each expression, none of which may fail.
func (p python) do(expressions ...string) {
	p.t.Helper()
	for _, e := range expressions {
		p.expect("done", "[%s, 'done'][-1]", e)
	}
}

func (p python) expect(want, format string, args ...any) {
	p.t.Helper()
	if got := p.eval(format, args...); got != want {
		p.t.Errorf("%s is %q, want %q", fmt.Sprintf(format, args...), got, want)
	}
}
