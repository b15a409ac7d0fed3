package client

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestExecSaysThatAStopEndedItsCommand(t *testing.T) {
	t.Parallel()
	scenario(t, startServer(t, ""), "by a request", func(t *testing.T, u *user) {
		p := u.command("exec", "-c", "echo ready; sleep 600").start()
		harness.Eventually(t, "the client shows the output", func() bool { return p.stdout.String() != "" })
		u.server.Post(t, "/v1/sandboxes/default/stop", harness.J{}).OK()
		harness.Contains(t, p.exits(143).stderr.String(), "stopped by a request")
	})
}
