package fleet_test

import (
	"os"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/fleet"
)

func TestAForgottenPauseGivesUpItsPlace(t *testing.T) {
	inWorld(t, "[sandboxes]\nmax_running = 1", func(w *world) {
		w.create(fleet.Request{Name: "a", Suspension: &fleet.Suspension{}})
		w.ok(errOf(w.Pause(w.t.Context(), "a")))
		time.Sleep(23 * time.Hour)
		w.equal(w.status("a"), "paused")
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{})), abi.CodeLimit, "the 1 that are paused")
		time.Sleep(2 * time.Hour)
		w.equal(w.status("a"), "stopped")
		w.create(fleet.Request{})
	})
}

func TestAPauseThatCannotBeSavedIsUndone(t *testing.T) {
	inWorld(t, "", func(w *world) {
		info := w.create(fleet.Request{Name: "a", Suspension: &fleet.Suspension{}})
		record := w.path("sandboxes", info.ID, "sandbox.json")
		w.ok(os.Remove(record))
		w.ok(os.Mkdir(record, 0o700)) // no file can replace it
		w.equal(errOf(w.Pause(w.t.Context(), "a")) != nil, true)
		w.equal(w.status("a"), "running")
	})
}
