package fleet_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
)

func TestASandboxFromCreateToDelete(t *testing.T) {
	inWorld(t, "", func(w *world) {
		info := w.create(fleet.Request{Name: "a", Files: []fleet.File{{Path: "dir/file", Content: []byte("text")}}})
		w.equal([]string{info.Status, info.Isolation, w.IDOf("a"), w.SandboxOf(info.Token)}, []string{"running", "fake", info.ID, info.ID})
		first := w.machine("a")
		w.ok(errOf(w.Stop("a")))
		w.equal(w.told(), "[serve hooks end unserve]")
		w.equal(first.Closed.Load(), true)
		_, _, err := w.Use("a", true)
		w.refused(err, abi.CodeConflict, "is stopped")

		w.equal(w.read("a", "dir/file"), "text")
		w.ok(w.Delete("a"))
		w.equal([]any{w.status("a"), w.SandboxOf(info.Token), w.folders("sandboxes")}, []any{"gone", "", 0})
	})
}

func TestAFailedCreateLeavesNothing(t *testing.T) {
	inWorld(t, "[sandboxes]\nmax = 2\nmax_running = 1", func(w *world) {
		w.create(fleet.Request{Name: "source"})
		w.snapshot("source", "base")
		w.ok(w.Delete("source"))
		w.driver.FailBoots(syscall.ENOSPC)
		if _, full := errors.AsType[*stored.FullError](errOf(w.Create(w.t.Context(), fleet.Request{Name: "a", Snapshot: "base"}))); !full {
			w.t.Error("a full disk is not reported as one")
		}
		w.driver.FailBoots(nil)
		w.told()
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{Name: "a", Snapshot: "base", Files: []fleet.File{{Path: "f"}, {Path: "f/below"}}})), "", "cannot be written")
		w.equal(w.told(), "[serve end unserve]") // no hooks

		w.ok(w.Snapshots().Delete("base"))
		w.equal([]int{w.folders("sandboxes"), w.folders("snapshots")}, []int{0, 0})
		w.create(fleet.Request{Name: "a"}) // the name and the one place to run are free
	})
}

func TestLimitsOnSandboxes(t *testing.T) {
	inWorld(t, "[sandboxes]\nmax = 2\nmax_running = 1", func(w *world) {
		w.create(fleet.Request{Name: "a"})
		w.wake("default") // it counts towards neither
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{})), abi.CodeLimit, "sandboxes.max_running")
		w.ok(errOf(w.Stop("a")))
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{Name: "a"})), abi.CodeConflict, "belongs to")
		w.create(fleet.Request{Name: "b"})
		w.ok(errOf(w.Stop("b")))
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{})), abi.CodeLimit, "there are 2 sandboxes")
		w.ok(w.Delete("a"))
		w.Drain(true)
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{})), abi.CodeUnavailable, "draining")
		w.Drain(false)
		w.create(fleet.Request{})
	})
}

func TestConcurrentUsesBootOneMachine(t *testing.T) {
	inWorld(t, "", func(w *world) {
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { w.wake("default") })
		}
		wg.Wait()
		w.equal(len(w.driver.Machines()), 1)
	})
}

func TestOnlyAnIdleSandboxIsStopped(t *testing.T) {
	inWorld(t, "", func(w *world) {
		for reason, keepAwake := range map[string]func() (release func()){
			"a lease": func() func() {
				_, release, err := w.Use("a", false)
				w.ok(err)
				return release
			},
			"work": func() func() {
				w.working.Store(true)
				return func() { w.working.Store(false) }
			},
			"a daemon": func() func() {
				m := w.machine("a")
				m.Orphans.Store(true)
				return func() { m.Orphans.Store(false) }
			},
		} {
			w.create(fleet.Request{Name: "a", IdleStop: duration(time.Minute)})
			release := keepAwake()
			time.Sleep(time.Hour)
			w.equal(reason+" "+w.status("a"), reason+" running")
			release()
			time.Sleep(59 * time.Second)
			w.equal(reason+" "+w.status("a"), reason+" running")
			time.Sleep(time.Second)
			w.equal(reason+" "+w.status("a"), reason+" stopped")
			w.equal(w.told(), "[serve hooks end unserve]")
			w.ok(w.Delete("a"))
		}
	})
}

func TestAMachineThatEndsIsBootedAgain(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.create(fleet.Request{Name: "a"})
		w.write("a", "file", "text")
		old := w.wake("a")
		w.machine("a").Crash()
		w.equal(w.told(), "[serve end unserve]") // no hooks
		w.equal(w.status("a"), "stopped")
		w.refused(errOf(old.Start(runtimes.Spec{Argv: []string{"pwd"}})), abi.CodeUnavailable, "init process ended")
		w.equal(w.read("a", "file"), "text")
	})
}

func TestTheEndOfALifetime(t *testing.T) {
	inWorld(t, "", func(w *world) {
		for _, action := range []string{fleet.Delete, fleet.Stop, fleet.Discard} {
			w.create(fleet.Request{Name: action, OnExpiry: action, Lifetime: duration(time.Minute)})
			w.write(action, "file", "text")
		}
		w.create(fleet.Request{Name: "extended", Lifetime: duration(time.Minute)})
		w.ok(errOf(w.Update("extended", fleet.Change{Extend: config.Duration(time.Minute)})))
		time.Sleep(time.Minute)
		w.equal([]string{w.status("delete"), w.status("stop"), w.status("discard"), w.status("extended")}, "[gone stopped stopped running]")
		w.equal(w.read("stop", "file"), "text")
		if _, err := os.Stat(w.path("sandboxes", w.IDOf("discard"), "store/files/workspace/file")); err == nil {
			w.t.Error("a discarded file is still there")
		}

		w.restart("") // the timers are set again
		time.Sleep(24 * time.Hour)
		w.equal([]string{w.status("stop"), w.status("discard"), w.status("extended")}, "[stopped gone gone]")
	})
}

func TestAStartFindsWholeSandboxesAndClearsTheRest(t *testing.T) {
	inWorld(t, "", func(w *world) {
		info := w.create(fleet.Request{Name: "a", Labels: map[string]string{"k": "v"}})
		w.write("a", "file", "named")
		w.write("default", "/home/user/file", "default")
		w.Close()
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{})), abi.CodeUnavailable, "shutting down")
		for _, m := range w.driver.Machines() {
			w.equal(m.Closed.Load(), true)
		}
		w.ok(errors.Join(os.Mkdir(w.path("sandboxes", "sb-unfinished"), 0o700), os.Mkdir(w.path("snapshots", "snap-unfinished"), 0o700)))

		w.open("")
		w.equal([]any{w.status("a"), w.List()[0].Labels, w.SandboxOf(info.Token)}, []any{"stopped", info.Labels, info.ID})
		w.equal([]string{w.read("a", "file"), w.read("default", "/home/user/file")}, "[named default]")
		w.equal([]int{w.folders("sandboxes"), w.folders("snapshots")}, []int{2, 0})

		w.Close()
		w.ok(os.WriteFile(w.path("sandboxes", info.ID, "sandbox.json"), []byte(`{"format": 99}`), 0o600))
		w.refused(errOf(w.tryOpen("")), "", "has format 99")
	})
}

func TestTheDefaultSandbox(t *testing.T) {
	inWorld(t, "", func(w *world) {
		spec := w.machine("default").Spec
		folder, err := filepath.EvalSymlinks(w.path("workspace"))
		w.ok(err)
		w.equal([]any{spec.Hostname, spec.Workspace, spec.Shared, spec.CountShared}, []any{"sandbox", "/workspace", folder, true})
		w.equal([]int{len(w.List()), len(w.Aliases())}, []int{0, 0})
		w.refused(w.Delete("default"), abi.CodeConflict, "set up by sandbox.toml")
		w.refused(errOf(w.Update("default", fleet.Change{})), abi.CodeConflict, "set up by sandbox.toml")
		time.Sleep(1000 * time.Hour)
		w.equal(w.status("default"), "running")

		// An operator's folder keeps its path, and is another project.
		before, project := w.PluginDir("default"), filepath.Join(filepath.Dir(filepath.Dir(folder)), "project")
		w.restart(fmt.Sprintf("[sandbox]\nworkspace = %q", project))
		spec = w.machine("default").Spec
		w.equal([]any{spec.Workspace, spec.Shared, spec.CountShared, w.PluginDir("default") == before}, []any{project, project, false, false})
	})
}
