package sandboxes_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestMountPointsAreNoChangesWhoeverOwnsTheRoot(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true})
	s.ImportSystem(t, harness.BusyBox)
	b := create(t, s, J{"image": harness.BusyBox})
	b.runs(t, "chown 7 /")
	s.Get(t, b.record("/changes")).OK(J{"changes": []J{}})
}
