package fleet_test

import (
	"os"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/fleet"
)

func TestADiscardedSandboxKeepsNothingAndSleepsUntilItGetsALifetime(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.create(fleet.Request{Name: "a"})
		w.write("a", "old", "kept")
		w.snapshot("a", "base")
		id := w.create(fleet.Request{Name: "b", Snapshot: "base"}).ID
		w.ok(w.Snapshots().Delete("base"))
		w.write("b", "new", "dropped")
		journals := w.PluginDir(id)
		w.ok(os.MkdirAll(journals, 0o700))
		w.ok(errOf(w.Stop("b")))
		w.ok(errOf(w.Update("b", fleet.Change{Restore: new("")})))
		if _, err := os.Stat(journals); err == nil {
			w.t.Error("what the plugins kept is still there")
		}

		w.restart("")
		_, _, err := w.Use("b", false)
		w.refused(err, abi.CodeConflict, "discarded")
		w.ok(errOf(w.Update("b", fleet.Change{Lifetime: duration(time.Hour)})))
		w.equal([]string{w.read("b", "old"), w.read("b", "new")}, "[kept missing]")
	})
}

func TestARestoreKeepsHardLinksJoined(t *testing.T) {
	inWorld(t, "", func(w *world) {
		id := w.create(fleet.Request{Name: "a"}).ID
		w.write("a", "one", "text")
		files := w.path("sandboxes", id, "store/files/workspace")
		w.ok(os.Link(files+"/one", files+"/two"))
		w.snapshot("a", "linked")
		w.ok(errOf(w.Stop("a")))
		for _, name := range []string{"linked", ""} {
			w.ok(errOf(w.Update("a", fleet.Change{Restore: &name})))
			one, err := os.Stat(files + "/one")
			w.ok(err)
			two, err := os.Stat(files + "/two")
			w.ok(err)
			w.equal(os.SameFile(one, two), true)
		}
	})
}

func TestARestoreRefusesFilesThatWouldBeOutOfSight(t *testing.T) {
	inWorld(t, "templates.narrow.isolation = 'narrow'", func(w *world) {
		w.create(fleet.Request{Name: "wide"})
		w.write("wide", "/data/stray", "text")
		w.snapshot("wide", "strays")
		w.create(fleet.Request{Name: "a", Template: "narrow"})
		w.write("a", "file", "kept")
		w.ok(errOf(w.Stop("a")))
		w.refused(errOf(w.Update("a", fleet.Change{Restore: new("strays")})), "", "/data/stray")
		w.equal(w.read("a", "file"), "kept")
	})
}

func TestACrashLeavesARestoreDoneOrUndone(t *testing.T) {
	inWorld(t, "", func(w *world) {
		id := w.create(fleet.Request{Name: "a"}).ID
		w.write("a", "file", "first")
		w.snapshot("a", "first")
		w.write("a", "file", "second")
		w.ok(errOf(w.Stop("a")))
		store, staged := w.path("sandboxes", id, "store"), w.path("sandboxes", id, "staged-1")

		w.ok(os.MkdirAll(staged+"/files", 0o755)) // the record was not saved
		w.restart("")
		w.equal(w.read("a", "file"), "second")

		w.ok(errOf(w.Stop("a")))
		w.ok(os.CopyFS(w.path("old"), os.DirFS(store)))
		w.ok(errOf(w.Update("a", fleet.Change{Restore: new("first")})))
		w.ok(os.Rename(store, staged)) // the record was saved, and no more
		w.ok(os.Rename(w.path("old"), store))
		w.restart("")
		w.equal(w.read("a", "file"), "first")
	})
}
