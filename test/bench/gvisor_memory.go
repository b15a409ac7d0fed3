package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// holdMemory is Python that keeps 100 MB which no compression shrinks, and adds one to each number that it reads.
const holdMemory = `import os, sys
held = os.urandom(100_000_000)
open("/tmp/ready", "w").close()
for line in sys.stdin: print(int(line) + 1, flush=True)`

const noSpareKernel = "[plugins.jupyter.config]\nspare = false\n"

// cell runs Python in a sandbox's session "main", and checks what it prints.
func (s *server) cell(id, code, want string) error {
	var got struct{ Outputs []struct{ Text string } }
	err := s.call(context.Background(), http.MethodPost, "/sandboxes/"+id+"/v1/jupyter/execute", fmt.Sprintf(`{"session_id":"main","code":%q,"timeout":120}`, code), &got)
	if err == nil && (len(got.Outputs) != 1 || got.Outputs[0].Text != want) {
		err = fmt.Errorf("%s printed %v, want %q", code, got.Outputs, want)
	}
	return err
}

// timeFirstResult returns a side that times a request which makes a sandbox, and a first use of that.
func (s *server) timeFirstResult(path, body string, use func(id string) error) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		defer time.Sleep(readyTime)
		began := time.Now()
		var made struct{ ID string }
		err := s.call(context.Background(), http.MethodPost, path, body, &made)
		if err == nil {
			err = use(made.ID)
		}
		if took := time.Since(began); err == nil {
			return took, s.call(context.Background(), http.MethodDelete, "/v1/sandboxes/"+made.ID, "", nil)
		}
		return 0, err
	}
}

func gvisorFork(b *bench) error {
	const work = "A live fork with 100 MB, to its first result"
	const awaitReady = "until [ -e /tmp/ready ]; do sleep 0.1; done"
	ours, peer := b.gvisor(work, noSpareKernel)
	if ours == nil {
		return nil
	}
	// On both sides the program reads a FIFO, and answers in another.
	script := "mkfifo /tmp/in /tmp/out; python3 -c '" + holdMemory + "' <>/tmp/in 1<>/tmp/out 2>/dev/null"
	source, err := ours.newSandbox("{}", "PATH=/usr/bin:/bin; "+script+" & "+awaitReady)
	if err != nil {
		return err
	}
	bundle, err := peer.bundle("source", "bash", "-c", script)
	if err == nil {
		err = peer.run("run", "--detach", bundle, "source")
	}
	if err != nil {
		return err
	}
	b.later(func() { _ = peer.run("delete", "--force", "source") })
	if err := peer.run("exec", "source", "bash", "-c", awaitReady); err != nil {
		return err
	}
	const ask = "echo 41 >/tmp/in; read -r n </tmp/out; [ $n = 42 ]"
	image := filepath.Join(peer.dir, "image")
	theirs := func() (time.Duration, error) {
		defer time.Sleep(readyTime)
		defer os.RemoveAll(image)
		began := time.Now()
		for _, args := range [][]string{
			{"checkpoint", "--leave-running", "--image-path=" + image, "source"},
			{"restore", "--detach", "--image-path=" + image, bundle, "copy"},
			{"exec", "copy", "bash", "-c", ask},
		} {
			if err := peer.run(args...); err != nil {
				return 0, err
			}
		}
		took := time.Since(began)
		return took, peer.run("delete", "--force", "copy")
	}
	fork := ours.timeFirstResult("/v1/sandboxes/"+source+"/fork", "{}", func(id string) error { return ours.runIn(id, ask, "") })
	times, err := interleaveTimed(1, 9, fork, theirs)
	if err == nil {
		atMost(1.25, work, times[0], "`runsc checkpoint`, `restore` and `exec`", times[1]).print()
	}
	return err
}

func gvisorWarm(b *bench) error {
	const work = "First result from a warm template with pandas imported"
	ours, _ := b.gvisor(work, noSpareKernel+`[templates.warm]
warm = '''curl -sf $SANDBOX_BASE_URL/v1/jupyter/execute -d '{"session_id": "main", "code": "import pandas as pd", "timeout": 120}' '''
`)
	if ours == nil {
		return nil
	}
	sum := func(first string) func(string) error {
		return func(id string) error { return ours.cell(id, first+"print(pd.Series([1, 2]).sum())", "3\n") }
	}
	times, err := interleaveTimed(1, 7,
		ours.timeFirstResult("/v1/sandboxes", `{"template":"warm"}`, sum("")),
		ours.timeFirstResult("/v1/sandboxes", "{}", sum("import pandas as pd; ")))
	if err == nil {
		faster(3, work, times[0], "A cold kernel that imports it", times[1]).print()
	}
	return err
}

func gvisorPaused(b *bench) error {
	const work, count = "Memory of a paused `gvisor` sandbox", 100
	ours, _ := b.gvisor(work, noSpareKernel)
	if ours == nil {
		return nil
	}
	grow := func(count int) error {
		return spread(1, count, func(int) error {
			id, err := ours.newSandbox("{}", "sleep 1000 &")
			if err != nil {
				return err
			}
			return ours.call(context.Background(), http.MethodPost, "/v1/sandboxes/"+id+"/pause", "{}", nil)
		})
	}
	// The server's heap first grows to the size that this work needs.
	if err := grow(count / 4); err != nil {
		return err
	}
	used, err := ours.costOf(func() error { return grow(count) })
	if each := used.megabytes * 1e6 / count; err == nil {
		row{work: work, ours: sizeText(each), goal: "under 100 kB", missed: each >= 100e3}.print()
	}
	return err
}
