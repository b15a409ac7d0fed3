package fleet_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/workspace/layer"
)

func TestAForkAndItsSourceGoTheirOwnWays(t *testing.T) {
	inWorld(t, "", func(w *world) {
		for _, source := range []string{w.create(fleet.Request{}).ID, "default"} {
			w.write(source, "file", "shared")
			w.ok(errOf(w.Fork(w.t.Context(), source, fleet.Request{Name: "fork"})))
			w.write(source, "file", "source")
			w.equal(w.read("fork", "file"), "shared")
			w.write("fork", "file", "fork")
			w.equal(w.read(source, "file"), "source")
			w.equal([]int{len(w.Snapshots().List()), w.folders("snapshots")}, []int{0, 1})
			w.ok(w.Delete("fork"))
			w.equal(w.folders("snapshots"), 0)
		}
	})
}

func TestADeletedSnapshotStaysWhileItIsBuiltOn(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.create(fleet.Request{Name: "a"})
		w.write("a", "one", "1")
		lower := w.snapshot("a", "lower")
		w.equal(w.create(fleet.Request{Name: "b", Snapshot: "lower"}).Snapshot, lower.ID)
		w.write("b", "two", "2")
		w.snapshot("b", "upper")
		w.create(fleet.Request{Name: "c", Snapshot: "upper"})
		w.ok(errors.Join(w.Delete("a"), w.Delete("b"), w.Snapshots().Delete("lower"), w.Snapshots().Delete("upper")))
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{Snapshot: lower.ID})), abi.CodeNotFound, "no snapshot")

		w.restart("") // the uses are counted again
		w.equal([]any{w.read("c", "one"), w.read("c", "two"), w.List()[0].Snapshot, w.folders("snapshots")}, []any{"1", "2", "", 2})
		w.ok(w.Delete("c"))
		w.equal(w.folders("snapshots"), 0)
	})
}

func TestAMissingSnapshotStopsTheStart(t *testing.T) {
	inWorld(t, "", func(w *world) {
		id := w.snapshot("default", "base").ID
		w.create(fleet.Request{Snapshot: "base"})
		w.Close()
		w.ok(os.RemoveAll(w.path("snapshots", id)))
		w.refused(errOf(w.tryOpen("")), "", "is built on the snapshot "+id)
	})
}

func TestRefusedSnapshotsLeaveNothing(t *testing.T) {
	inWorld(t, "sandboxes.max_snapshots = 1", func(w *world) {
		gone, cancel := context.WithCancel(w.t.Context())
		cancel()
		w.refused(errOf(w.Snapshot(gone, "default", snapshot.Request{Name: "one"})), "", "canceled")
		w.write("default", "file", "it is not left frozen")
		w.snapshot("default", "one")
		w.refused(errOf(w.Snapshot(w.t.Context(), "default", snapshot.Request{Name: "one"})), abi.CodeConflict, "belongs to")
		w.refused(errOf(w.Snapshot(w.t.Context(), "default", snapshot.Request{})), abi.CodeLimit, "max_snapshots")
		w.equal(w.folders("snapshots"), 1)
		w.ok(errOf(w.Fork(w.t.Context(), "default", fleet.Request{}))) // its snapshot does not count
	})
}

func TestALongLineOfForksHasFewLayers(t *testing.T) {
	inWorld(t, "", func(w *world) {
		id := w.create(fleet.Request{}).ID
		for i := range 18 {
			w.write(id, strconv.Itoa(i), "text")
			fork, err := w.Fork(w.t.Context(), id, fleet.Request{})
			w.ok(errors.Join(err, w.Delete(id)))
			id = fork.ID
		}
		w.equal([]any{len(w.machine(id).Spec.Layers), w.folders("snapshots"), w.read(id, "0"), w.read(id, "17")}, []any{2, 2, "text", "text"})
	})
}

func TestChangesAndRestore(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.create(fleet.Request{Name: "a"})
		w.write("a", "old", "before")
		before := w.snapshot("a", "before")
		w.write("a", "new", "after")
		changes, err := w.Changes(w.t.Context(), "a", "", 10)
		w.ok(err)
		w.equal(changes, snapshot.Changes{Since: before.ID, Changes: []layer.Change{{Path: "/workspace/new", Kind: "added", Type: "file", Size: 5}}})

		restore := fleet.Change{Restore: new("before")}
		w.refused(errOf(w.Update("a", restore)), abi.CodeConflict, "is running")
		w.ok(errOf(w.Stop("a")))
		w.ok(errOf(w.Update("a", restore)))
		w.ok(w.Snapshots().Delete("before"))
		w.equal([]string{w.read("a", "old"), w.read("a", "new")}, "[before missing]")
		w.ok(w.Delete("a"))
		w.equal(w.folders("snapshots"), 0)
	})
}

func TestAnExportImportsAtALevelThatSeesItsFiles(t *testing.T) {
	inWorld(t, "templates.narrow.isolation = 'narrow'", func(w *world) {
		w.create(fleet.Request{Name: "a", Workspace: "/app"})
		w.write("a", "file", "text")
		w.write("a", "/data/stray", "text")
		var archive bytes.Buffer
		w.ok(w.Export(w.t.Context(), "a", func(string) io.Writer { return &archive }))
		w.equal(w.folders("snapshots"), 0)
		w.ok(errOf(w.Snapshots().Import(w.t.Context(), &archive, snapshot.Request{Name: "copy"}, snapshot.Destination{})))

		w.equal(w.create(fleet.Request{Name: "b", Snapshot: "copy"}).Workspace, "/app")
		w.equal([]string{w.read("b", "file"), w.read("b", "/data/stray")}, "[text text]")
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{Snapshot: "copy", Template: "narrow"})), "", `would not see "/data/stray"`)
	})
}
