package cluster_test

import (
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestFullReplicasPassOnNewSandboxes(t *testing.T) {
	t.Parallel()
	c := three(t, virtual, "[sandboxes]\nmax_running = 2")
	first := c.at[0]
	id, _ := c.create(0, nil)
	c.create(0, nil)
	first.Get(t, "/readyz").Fails(503, "full", "sandboxes.max_running")
	first.Get(t, "/healthz").OK()
	c.at[1].Get(t, "/v1/sandboxes/"+id).OK(J{"replica": 0})

	// A burst takes every place that there is, whatever the replicas last heard of each other.
	replies := make([]harness.Reply, 6)
	var wg sync.WaitGroup
	for i := range replies {
		wg.Go(func() { replies[i] = c.at[i%2].Post(t, "/v1/sandboxes", nil) })
	}
	wg.Wait()
	refused := slices.DeleteFunc(replies, func(r harness.Reply) bool { return r.Status == 200 })
	equal(t, "the refusals", len(refused), 2)
	for _, reply := range refused {
		reply.Fails(429, "sandboxes.max_running")
	}

	// With no room anywhere they are ready again, or nothing would reach the sandboxes that they have.
	awaitReady(t, first)
	first.Get(t, "/readyz").OK(J{"status": "full"})
	c.at[2].Post(t, "/v1/sandboxes/"+id+"/stop", nil).OK()
	c.at[2].Post(t, "/v1/sandboxes", nil).OK(J{"replica": 0})
}

func TestDraining(t *testing.T) {
	t.Parallel()
	c := three(t, virtual, `drain_timeout = "1h"`)
	first := c.at[0]
	operate := func(want string, args ...string) {
		t.Helper()
		if output, err := harness.Command(t, first.Workspace, append(args, "--data-dir", first.DataDir)...).CombinedOutput(); !strings.Contains(string(output), want) {
			t.Errorf("sandhost %s: %s (%v)", args, output, err)
		}
	}
	id, _ := c.create(0, nil)
	operate("draining: 1 sandboxes", "drain")
	first.Get(t, "/readyz").Fails(503, "draining")
	c.await(1, "draining ready ready")
	first.Post(t, "/v1/sandboxes", nil).OK(J{"replica": 1})
	first.Post(t, "/v1/sandboxes/"+id+"/fork", nil).Fails(503, "draining", "export")
	c.at[1].Post(t, "/v1/sandboxes/"+id+"/stop", nil).OK()
	run(t, c.at[1], id, "echo awake").OK(J{"stdout": "awake\n"})

	var waiting sync.WaitGroup
	waiting.Go(func() { operate("draining: 0 sandboxes", "drain", "--wait") })
	c.at[2].Do(t, "DELETE", "/v1/sandboxes/"+id, nil).OK()
	waiting.Wait()
	operate("takes new sandboxes", "drain", "--undo")
	first.Reload(t, c.config(3)+"\ndraining = [0]")
	operate("cluster.draining lists it", "drain", "--undo")
	first.Reload(t, c.config(3))
	first.Get(t, "/readyz").OK(J{"status": "ready"})

	// After SIGTERM a replica serves until its commands have ended.
	id, _ = c.create(0, nil)
	bash := "/sandboxes/" + id + "/v1/bash/"
	session := c.at[1].Post(t, bash+"exec", J{"command": "read line; echo $line > f", "async_mode": true}).OK().Text("data.session_id")
	first.Signal(t, syscall.SIGTERM)
	c.await(1, "draining ready ready")
	first.Get(t, "/readyz").Fails(503, "draining")
	first.Post(t, "/v1/sandboxes", nil).OK()
	c.at[1].Post(t, bash+"write", J{"session_id": session, "input": "finished\n"}).OK()
	first.AwaitLog(t, "shutting down")
	first.Stop(t)
	awaitReady(t, c.start(0, 3))
	run(t, c.at[1], id, "cat f").OK(J{"stdout": "finished\n"})
}

func TestASingleServerSaysWhenItIsFull(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: virtual, Config: "[sandboxes]\nmax = 1", OwnPythons: true})
	s.Get(t, "/readyz").OK(J{"status": "ready"})
	s.Get(t, "/v1/cluster").OK(J{"replica": nil, "replicas": []J{}})
	s.Post(t, "/v1/sandboxes", nil).OK()
	s.Get(t, "/readyz").Fails(503, "full")
}
