package fleet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/snapshot"
)

const lasting = "[templates.default]\nisolation = \"lasting\"\n[templates.plain]\n"

// restores returns how the tenant has been asked to restore, since it was last asked what it was told.
func (w *world) restores() (all []string) {
	for _, event := range w.told() {
		if event == "restore copy=true" || event == "restore copy=false" || event == "hooks" {
			all = append(all, event)
		}
	}
	return all
}

func (w *world) hint(name string) string {
	info, err := w.Get(name)
	w.ok(err)
	return info.Hint
}

func (w *world) images() int {
	found, err := filepath.Glob(w.path("*", "*", "memory*"))
	w.ok(err)
	return len(found)
}

func TestAPauseToDiskFreesItsPlaceAndIsUsedOnce(t *testing.T) {
	inWorld(t, "[sandboxes]\nmax_running = 1\n"+lasting, func(w *world) {
		w.create(fleet.Request{Name: "a"})
		w.ok(errOf(w.Pause(w.t.Context(), "a")))
		w.create(fleet.Request{Name: "b"})
		_, _, err := w.Use("a", false)
		w.refused(err, abi.CodeLimit, "max_running")
		_, _, err = w.Use("a", true)
		w.refused(err, abi.CodeConflict, "paused")
		w.equal(w.status("a"), "paused")

		w.ok(w.Delete("b"))
		w.told()
		w.wake("a")
		w.equal(w.restores(), []string{"restore copy=false"})
		w.equal(w.images(), 0)
	})
}

func TestIdlingAndAShutdownPauseWithoutHooks(t *testing.T) {
	inWorld(t, lasting, func(w *world) {
		w.create(fleet.Request{Name: "idle", IdleStop: duration(time.Minute)})
		w.create(fleet.Request{Name: "busy"})
		time.Sleep(2 * time.Minute)
		w.equal(w.status("idle"), "paused")
		w.restart(lasting)
		w.equal(w.status("busy"), "paused")
		w.equal(len(w.restores()), 0)
	})
}

func TestAPauseThatFailsLeavesTheSandboxRunning(t *testing.T) {
	inWorld(t, lasting, func(w *world) {
		w.create(fleet.Request{Name: "a", IdleStop: duration(time.Minute)})
		before := w.wake("a")
		w.diskFull.Store(true)
		w.refused(errOf(w.Pause(w.t.Context(), "a")), "", "disk is full")
		time.Sleep(5 * time.Minute)
		w.equal(w.wake("a") == before, true)
		w.equal(w.images(), 0)

		w.restart(lasting)
		w.equal(w.status("a"), "stopped")
		w.equal(w.hint("a") != "", true)
	})
}

func TestAStopOfAPausedSandboxResumesItOnlyForHooks(t *testing.T) {
	inWorld(t, lasting, func(w *world) {
		for _, want := range [][]string{nil, {"restore copy=false", "hooks"}} {
			id := w.create(fleet.Request{}).ID
			w.hooked.Store(want != nil)
			w.ok(errOf(w.Pause(w.t.Context(), id)))
			w.told()
			w.ok(errOf(w.Stop(id)))
			w.equal(w.restores(), want)
			w.equal(w.status(id), "stopped")
			w.equal(w.images(), 0)
		}
	})
}

func TestAnImageOfALaterFormatGivesTheFilesAndAHint(t *testing.T) {
	inWorld(t, lasting, func(w *world) {
		id := w.create(fleet.Request{}).ID
		w.write(id, "note", "kept")
		w.Close()
		w.ok(os.WriteFile(w.path("sandboxes", id, "memory", "memory.json"), []byte(`{"format": 2}`), 0o600))
		w.open(lasting)
		w.equal(w.read(id, "note"), "kept")
		w.equal(w.hint(id) != "", true)
		w.equal(len(w.restores()), 0)
	})
}

func TestASnapshotsMemoryGoesOnlyWhereItFits(t *testing.T) {
	inWorld(t, lasting+"[teams.red]\n", func(w *world) {
		id := w.create(fleet.Request{Team: "red"}).ID
		taken := w.snapshot(id, "").ID
		for name, r := range map[string]fleet.Request{
			"another team": {Snapshot: taken},
			"less memory":  {Snapshot: taken, Team: "red", Limits: config.Resources{Memory: new(config.Size(32 << 20))}},
		} {
			if info := w.create(r); info.Hint == "" || len(w.restores()) > 0 {
				w.t.Errorf("with %s it was restored", name)
			}
		}
		w.equal(w.create(fleet.Request{Snapshot: taken, Team: "red"}).Hint, "")
		w.equal(w.restores(), []string{"restore copy=true"})

		plain := w.create(fleet.Request{Template: "plain"}).ID
		w.refused(errOf(w.Snapshot(w.t.Context(), plain, snapshot.Request{Memory: new(true)})), abi.CodeUnsupported, `"lasting"`)
	})
}

func TestARefusedRollbackEndsNothing(t *testing.T) {
	inWorld(t, lasting, func(w *world) {
		w.create(fleet.Request{Name: "a"})
		before := w.wake("a")
		w.snapshot(w.create(fleet.Request{Workspace: "/elsewhere"}).ID, "other")
		w.refused(errOf(w.Rollback("a", "other", nil)), abi.CodeInvalid, "another workspace")
		w.ok(errOf(w.Snapshot(w.t.Context(), "a", snapshot.Request{Name: "files", Memory: new(false)})))
		w.refused(errOf(w.Rollback("a", "files", new(true))), abi.CodeConflict, "has memory")
		w.refused(errOf(w.Rollback("a", "missing", nil)), abi.CodeNotFound, "no snapshot")
		w.equal(w.wake("a") == before, true)
	})
}

func TestSavedMemoryCountsTowardsATeamsDisk(t *testing.T) {
	inWorld(t, lasting+"[teams.red]\n", func(w *world) {
		used := func() int64 { return w.Teams(principal.Server())[0].Disk.Used }
		id := w.create(fleet.Request{Team: "red"}).ID
		w.ok(errOf(w.Stop(id)))
		stopped := used()
		w.wake(id)
		paused, err := w.Pause(w.t.Context(), id)
		w.ok(err)
		w.equal(paused.MemoryBytes > 0, true)
		w.equal(used(), stopped+paused.MemoryBytes)
		taken := w.snapshot(id, "")
		w.equal(used(), stopped+2*paused.MemoryBytes+taken.Bytes)
	})
}

func TestAPassingFailureToResumeKeepsTheMemory(t *testing.T) {
	inWorld(t, lasting, func(w *world) {
		id := w.create(fleet.Request{}).ID
		w.ok(errOf(w.Pause(w.t.Context(), id)))
		// A folder in place of a file cannot be read, and is not missing.
		unreadable := w.path("sandboxes", id, "memory", "authority")
		w.ok(os.Mkdir(unreadable, 0o700))
		_, _, err := w.Use(id, false)
		w.refused(err, "", "starting the sandbox")
		w.equal(w.status(id), "paused")

		w.ok(os.Remove(unreadable))
		w.wake(id)
		w.equal(w.restores(), []string{"restore copy=false"})
	})
}

func TestAWarmCommandNeedsALevelThatSavesMemory(t *testing.T) {
	inWorld(t, "[templates.default]\nwarm = \"true\"\n", func(w *world) {
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{})), abi.CodeConflict, `needs isolation "lasting"`)
	})
}

func TestTheDefaultSandboxResumesOnlyOverTheFilesThatItLeft(t *testing.T) {
	const config = "[sandbox]\nisolation = \"lasting\"\n"
	for name, c := range map[string]struct {
		meanwhile func(w *world)
		hint      string
	}{
		"an edit in the workspace": {func(w *world) { w.ok(os.WriteFile(w.path("workspace", "new"), nil, 0o600)) }, ""},
		"an older server": {func(w *world) {
			w.ok(os.WriteFile(w.path("sandboxes", "default", "store", "files", "tmp", "note"), []byte("newer"), 0o600))
		}, "files have changed"},
		"another level": {func(w *world) {
			w.open("")
			w.wake("default")
			w.Close()
		}, "isolation"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, config, func(w *world) {
				w.write("default", "/tmp/note", "old")
				w.Close()
				c.meanwhile(w)
				w.open(config)
				w.wake("default")
				w.equal(len(w.restores()) > 0 && w.hint("default") == "", c.hint == "")
				if hint := w.hint("default"); !strings.Contains(hint, c.hint) {
					t.Errorf("the hint is %q", hint)
				}
			})
		})
	}
}
