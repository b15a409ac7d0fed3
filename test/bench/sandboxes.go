package main

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"time"
)

// newSandbox creates a sandbox with a request's body, runs a command in it, and returns its id.
func (s *server) newSandbox(body, command string) (string, error) {
	var created struct {
		ID string `json:"id"`
	}
	if err := s.call(context.Background(), http.MethodPost, "/v1/sandboxes", body, &created); err != nil {
		return "", err
	}
	return created.ID, s.runIn(created.ID, command, "")
}

func (s *server) runIn(id, command, wantStdout string) error {
	return s.post(context.Background(), "/sandboxes/"+id+"/v1/bash/exec", fmt.Sprintf(`{"command":%q}`, command), wantStdout)
}

// teardownTime lets the kernel take namespaces apart after their last process has gone, which would slow the next side.
const teardownTime = 50 * time.Millisecond

// timeCreate returns a side that times a create and a first command.
func (s *server) timeCreate(body string) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		defer time.Sleep(teardownTime)
		began := time.Now()
		id, err := s.newSandbox(body, "true")
		if took := time.Since(began); err == nil {
			return took, s.call(context.Background(), http.MethodDelete, "/v1/sandboxes/"+id, "", nil)
		}
		return 0, err
	}
}

// timeProgram returns a side that times a program which makes namespaces.
func timeProgram(argv ...string) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		defer time.Sleep(teardownTime)
		began := time.Now()
		if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return 0, fmt.Errorf("%s: %w: %s", argv[0], err, output)
		}
		return time.Since(began), nil
	}
}

func createSandbox(b *bench) error {
	const work = "Create a `namespace` sandbox and run `true`"
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		skipped(work, "bubblewrap is not installed").print()
		return nil
	}
	ours, err := b.sandhost("namespace", "")
	if err != nil {
		skipped(work, err.Error()).print()
		return nil
	}
	times, err := interleaveTimed(5, 61, ours.timeCreate("{}"), timeProgram(bwrap, "--unshare-all", "--ro-bind", "/", "/", "true"))
	if err == nil {
		atMost(3, work, times[0], "`bwrap --unshare-all true`", times[1]).print()
	}
	return err
}

func manyNamespaces(b *bench) error { return manySandboxes(b, "namespace", 1000, 4e6) }

func manyVirtuals(b *bench) error { return manySandboxes(b, "virtual", 10000, 200e3) }

// manySandboxes keeps count of them running at once, each with a file of its own
// that it must still have when all are up.
func manySandboxes(b *bench, isolation string, count int, goal float64) error {
	work := fmt.Sprintf("%d `%s` sandboxes alive on one server", count, isolation)
	ours, err := b.sandhost(isolation, fmt.Sprintf("[sandboxes]\nmax_running = %d\n", count))
	if err != nil {
		skipped(work, err.Error()).print()
		return nil
	}
	if err := ours.echo(); err != nil {
		return err
	}
	ids := make([]string, count)
	grow := func(from, to int) error {
		return spread(2, to-from, func(i int) (err error) {
			ids[from+i], err = ours.newSandbox("{}", fmt.Sprintf("echo %d >mine", from+i))
			return err
		})
	}
	var costs [2]cost
	costs[0], err = ours.costOf(func() error { return grow(0, count/10) })
	if err != nil {
		return err
	}
	if costs[1], err = ours.costOf(func() error { return grow(count/10, count) }); err != nil {
		return err
	}
	costs[1].time += costs[0].time
	costs[1].megabytes += costs[0].megabytes
	if err := spread(2, count, func(i int) error { return ours.runIn(ids[i], "cat mine", fmt.Sprintln(i)) }); err != nil {
		return err
	}
	row{work: work, ours: "all answer; made in " + timeText(costs[1].time), goal: "that many"}.print()
	each := costs[1].megabytes * 1e6 / float64(count)
	row{work: "Memory of each, idle", ours: sizeText(each), goal: sizeText(goal), missed: each > goal}.print()
	scaled(fmt.Sprintf("Ten times the `%s` sandboxes, from %d", isolation, count/10), costs).print()
	return nil
}

func sizeText(bytes float64) string {
	if bytes < 1e6 {
		return fmt.Sprintf("%.0f kB", bytes/1e3)
	}
	return fmt.Sprintf("%.1f MB", bytes/1e6)
}
