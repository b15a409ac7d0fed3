package cluster_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestALostReplicaFailsOnlyItsOwnSandboxes(t *testing.T) {
	t.Parallel()
	c := three(t, virtual, "")
	kept, _ := c.create(1, J{"name": "kept"})
	lost, own := c.create(2, J{"name": "lost", "files": J{"f": "still here"}})
	first := c.at[0]

	c.at[2].Kill(t)
	for _, name := range []string{lost, "lost"} {
		run(t, first, name, "true").Fails(503, "is on replica 2, which cannot be reached")
	}
	run(t, first, lost, "true", "Authorization", "Bearer "+own).Fails(503, "replica 2 cannot be reached")
	first.Get(t, "/v1/sandboxes/kept").OK(J{"id": kept})
	first.Get(t, "/v1/sandboxes/absent").Fails(404)
	first.Post(t, "/v1/sandboxes", J{"name": "lost"}).Fails(409, "on replica 2")
	c.create(0, J{"name": "new"})
	list := first.Get(t, "/v1/sandboxes").OK(J{"unreachable.0.replica": 2}).Has("data.unreachable.0.error", "connection refused")
	equal(t, "the list", column(list, "data.sandboxes", "name"), "kept new")
	first.Get(t, "/v1/snapshots").OK(J{"unreachable.0.replica": 2})
	first.Get(t, "/readyz").OK()
	cli := harness.Command(t, first.Dir, "sandbox", "list", "--url", first.URL)
	cli.Env = append(cli.Env, "AUTH_TOKEN="+token)
	if output, err := cli.CombinedOutput(); err == nil || !strings.Contains(string(output), kept) || !strings.Contains(string(output), "leaves out replica 2") {
		t.Errorf("sandhost sandbox list: %v\n%s", err, output)
	}

	misplaced := harness.Start(t, harness.Options{
		Isolation: virtual, Token: token, OwnPythons: true, Args: []string{"--data-dir", c.at[2].DataDir},
		Config: "[cluster]\nreplica = 0\npeers = [\"http://127.0.0.1\"]",
	})
	misplaced.AwaitLog(t, "the data directory was another replica's")
	misplaced.Stop(t)

	awaitReady(t, c.start(2, 3))
	run(t, first, "lost", "cat f", "Authorization", "Bearer "+own).OK(J{"stdout": "still here"})

	// A frozen replica accepts connections and never answers, like a machine that is cut off.
	first.Reload(t, c.config(3)+`lost_after = "500ms"`)
	c.at[2].Freeze(t)
	defer c.at[2].Signal(t, syscall.SIGCONT)
	run(t, first, lost, "true").Fails(503, "replica 2", "has not answered")
	if reply := run(t, first, lost, "true").Fails(503, "has not answered"); strings.Contains(reply.Text("message"), "may have been carried out") {
		t.Errorf("a request was sent to a replica that is known to be lost: %s", reply.Body)
	}
	c.at[2].Signal(t, syscall.SIGCONT)
	harness.Eventually(t, "the replica is back", func() bool { return first.Get(t, "/v1/sandboxes/"+lost).Status == 200 })
}
