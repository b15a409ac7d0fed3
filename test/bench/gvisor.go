package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// plainRunsc is runsc by itself, with the host's files and no network.
type plainRunsc struct{ program, dir string }

// runsc returns the peer of a server at isolation "gvisor". It fails where runsc cannot run by itself.
func (b *bench) runsc() (plainRunsc, error) {
	r := plainRunsc{filepath.Join(b.tools, "bin", "runsc"), filepath.Join(b.dir, "runsc")}
	if _, err := os.Stat(r.program); err != nil {
		return r, errors.New("runsc is not built")
	} else if os.Geteuid() != 0 {
		return r, errors.New("runsc by itself needs root")
	}
	return r, os.MkdirAll(r.dir, 0o700)
}

// argv returns the arguments of one of its commands.
func (r plainRunsc) argv(args ...string) []string {
	return slices.Concat([]string{r.program, "--root=" + filepath.Join(r.dir, "state"), "--network=none", "--ignore-cgroups", "--overlay2=root:memory"}, args)
}

// bundle writes one that runs a program, and returns the flag that names it.
func (r plainRunsc) bundle(name, program string, args ...string) (string, error) {
	dir, list := filepath.Join(r.dir, name), strconv.Quote(program)
	for _, arg := range args {
		list += ", " + strconv.Quote(arg)
	}
	spec := `{"ociVersion": "1.0.0", "root": {"path": "/"}, "process": {"cwd": "/", "env": ["PATH=/usr/bin:/bin", "LANG=C.UTF-8"], "args": [` + list + `]}}`
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	return "--bundle=" + dir, os.WriteFile(filepath.Join(dir, "config.json"), []byte(spec), 0o600)
}

// run runs a command that may leave a container running, and so can have no pipe for its output.
func (r plainRunsc) run(args ...string) error {
	argv := r.argv(args...)
	if err := exec.Command(argv[0], argv[1:]...).Run(); err != nil {
		return fmt.Errorf("runsc %s: %w", args[0], err)
	}
	return nil
}

// gvisor starts a server at that level, and its peer. The server is nil if the work cannot be measured.
func (b *bench) gvisor(work, config string) (*server, plainRunsc) {
	peer, err := b.runsc()
	var ours *server
	if err == nil {
		ours, err = b.sandhost("gvisor", fmt.Sprintf("sandbox.runsc = %q\n%s", peer.program, config))
	}
	if err != nil {
		skipped(work, err.Error()).print()
	}
	return ours, peer
}

func gvisorExec(b *bench) error {
	const work = "`echo hi` in a running `gvisor` sandbox"
	ours, peer := b.gvisor(work, "")
	if ours == nil {
		return nil
	}
	bundle, err := peer.bundle("idle", "sleep", "infinity")
	if err == nil {
		err = peer.run("run", "--detach", bundle, "idle")
	}
	if err != nil {
		return err
	}
	b.later(func() { _ = peer.run("delete", "--force", "idle") })
	times, err := interleave(10, 101, ours.echo, func() error { return peer.run("exec", "idle", "bash", "-c", "echo hi") })
	if err == nil {
		faster(3, work, times[0], "`runsc exec`", times[1]).print()
	}
	return err
}

// readyTime lets the server start the gVisor that it keeps ready, and so keeps that work out of the next side's time.
const readyTime = 600 * time.Millisecond

func gvisorCreate(b *bench) error {
	const work = "Create a `gvisor` sandbox and run `true`"
	ours, peer := b.gvisor(work, "")
	if ours == nil {
		return nil
	}
	bundle, err := peer.bundle("true", "bash", "-c", "true")
	if err != nil {
		return err
	}
	ready := func() (time.Duration, error) {
		defer time.Sleep(readyTime)
		return ours.timeCreate("{}")()
	}
	// A sandbox that has just been made has taken the one that was ready, and the next has not begun to start.
	cold := func() (time.Duration, error) {
		var first struct{ ID string }
		if err := ours.call(context.Background(), http.MethodPost, "/v1/sandboxes", "{}", &first); err != nil {
			return 0, err
		}
		took, err := ready()
		if err == nil {
			err = ours.call(context.Background(), http.MethodDelete, "/v1/sandboxes/"+first.ID, "", nil)
		}
		time.Sleep(teardownTime)
		return took, err
	}
	times, err := interleaveTimed(2, 15, ready, cold, timeProgram(peer.argv("run", bundle, "true")...))
	if err == nil {
		atMost(1.25, work, times[1], "`runsc run`", times[2]).print()
		atMost(0.2, "The same, with one kept ready", times[0], "`runsc run`", times[2]).print()
	}
	return err
}

func gvisorIdle(b *bench) error {
	const work, count = "Memory of an idle `gvisor` sandbox", 20
	ours, _ := b.gvisor(work, "")
	if ours == nil {
		return nil
	}
	grow := func(count int) error {
		return spread(1, count, func(int) error {
			_, err := ours.newSandbox("{}", "true")
			return err
		})
	}
	if err := grow(1); err != nil {
		return err
	}
	used, err := ours.costOf(func() error { return grow(count) })
	if err == nil {
		row{work: work, ours: sizeText(used.megabytes * 1e6 / count)}.print()
	}
	return err
}
