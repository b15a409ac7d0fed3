package client

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestPauseSaysWhatItKept(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{Token: token, Isolation: harness.GVisor})
	scenario(t, server, "running, and then stopped", func(_ *testing.T, u *user) {
		u.says("sandbox create --name nap")
		u.says("sandbox pause nap", "^Paused nap$")
		u.says("sandbox get nap", `^Saved memory +[\d.]+ [KM]iB$`)
		u.says("snapshot create nap")
		u.says("snapshot list", " MEMORY$")
		u.says("sandbox stop nap")
		u.says("sandbox pause nap", "^nap is stopped, so there is nothing to pause$")
	})
}
