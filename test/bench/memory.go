package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http/httptrace"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/plugins/bundle"
)

// settleTime is how long a server is left alone before it counts as idle.
const settleTime = 3 * time.Second

// residentMB returns the server's resident memory.
func (s *server) residentMB() (float64, error) {
	text, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(s.cmd.Process.Pid)).Output()
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	return kib * 1024 / 1e6, err
}

// descendantsMB returns the proportional memory of all below a process, which
// only root may read of a sandbox's init.
func descendantsMB(parent string) (total float64, err error) {
	lists, _ := filepath.Glob("/proc/" + parent + "/task/*/children") // the pattern is valid
	for _, list := range lists {
		pids, _ := os.ReadFile(list) // the thread may have ended
		for pid := range strings.FieldsSeq(string(pids)) {
			rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
			if err != nil {
				return 0, err
			}
			var kib float64
			_, rest, _ := strings.Cut(string(rollup), "\nPss:")
			if _, err := fmt.Sscan(rest, &kib); err != nil {
				return 0, err
			}
			below, err := descendantsMB(pid)
			if err != nil {
				return 0, err
			}
			total += kib*1024/1e6 + below
		}
	}
	return total, nil
}

// idleMemory measures a server that has loaded every bundled plugin.
func idleMemory(b *bench) error {
	config := "[plugins.jupyter.config]\nspare = false\n"
	bundled, err := fs.ReadDir(bundle.FS(), ".")
	if err != nil {
		return err
	}
	plugins := 0
	for _, folder := range bundled {
		if folder.IsDir() {
			plugins++
			config = fmt.Sprintf("[plugins.%s]\npreload = true\n%s", folder.Name(), config)
		}
	}
	var ours *server
	for range 2 { // the first fills the cache
		if ours != nil {
			ours.stop()
		}
		if ours, err = b.sandhost("none", config); err != nil {
			return err
		}
		if err := ours.awaitInstances(plugins); err != nil {
			return err
		}
	}
	if err := ours.echo(); err != nil {
		return err
	}
	time.Sleep(settleTime)
	used, err := ours.residentMB()
	row{
		work: fmt.Sprintf("Memory of the idle server, with all %d plugins loaded", plugins), ours: fmt.Sprintf("%.0f MB", used), goal: "150 MB", missed: used > 150,
	}.print()
	return err
}

// awaitInstances returns once so many plugins are running.
func (s *server) awaitInstances(plugins int) error {
	running := regexp.MustCompile(`(?m)^sandhost_plugin_instances{.*} [1-9]`)
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		response, err := s.client.Get(s.url + "/metrics")
		if err != nil {
			return err
		}
		text, err := io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || len(running.FindAll(text, -1)) == plugins {
			return err
		}
	}
	return errors.New("not every plugin has loaded")
}

// longPolls measures what waiting polls add to the server, and then checks
// that every one of them was indeed waiting.
func longPolls(b *bench) error {
	const polls = 1000
	ours, err := b.sandhost("none", "")
	if err != nil {
		return err
	}
	ctx := context.Background()
	if err := ours.post(ctx, "/v1/bash/exec", `{"session_id":"polls","command":"head -n1","async_mode":true}`, ""); err != nil {
		return err
	}
	before, err := ours.residentMB()
	if err != nil {
		return err
	}
	failures := make([]error, polls+2)
	var sent, answered sync.WaitGroup
	sent.Add(polls)
	for i := range polls {
		answered.Go(func() {
			markSent := sync.OnceFunc(sent.Done)
			defer markSent()
			traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { markSent() }})
			failures[i] = ours.post(traced, "/v1/bash/output", `{"session_id":"polls","wait":true,"wait_timeout":60}`, "wake\n")
		})
	}
	sent.Wait()
	time.Sleep(2 * time.Second) // for the server to take them all in
	var during float64
	during, failures[polls] = ours.residentMB()
	failures[polls+1] = ours.post(ctx, "/v1/bash/write", `{"session_id":"polls","input":"wake\n"}`, "")
	answered.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	row{work: "Memory of 1,000 waiting long polls", ours: fmt.Sprintf("%+.0f MB", during-before), goal: "under 100 MB", missed: during-before >= 100}.print()
	return nil
}
