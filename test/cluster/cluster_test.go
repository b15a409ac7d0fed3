// Package cluster_test runs real servers on loopback as the replicas of one cluster.
package cluster_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const (
	token = "the-token-of-the-cluster-tests"
	// virtual is the level for tests that need no real process, as it starts fastest.
	virtual = "virtual"
)

type cluster struct {
	t testing.TB
	// settings follows [cluster] in sandbox.toml, so it starts with keys of that table.
	settings, isolation      string
	addresses, portAddresses string
	at                       []*harness.Server
}

func newCluster(t testing.TB, isolation, settings string) *cluster {
	return &cluster{t: t, settings: settings, isolation: isolation, addresses: harness.ReplicaAddresses(t), portAddresses: harness.ReplicaAddresses(t), at: make([]*harness.Server, 10)}
}

// three starts three replicas, and returns when each has heard from all.
func three(t testing.TB, isolation, settings string) *cluster {
	c := newCluster(t, isolation, settings)
	for n := range 3 {
		c.start(n, 3)
	}
	for n := range 3 {
		c.await(n, "ready ready ready")
	}
	c.at = c.at[:3]
	return c
}

func (c *cluster) config(count int) string {
	return fmt.Sprintf("[limits]\nkill_grace = \"100ms\"\n[cluster]\npeer_url = \"http://%s\"\nreplicas = %d\n%s", c.addresses, count, c.settings)
}

// ports gives a replica of real sandboxes a second listener.
func (c *cluster) ports(n int) string {
	if c.isolation == virtual {
		return ""
	}
	return fmt.Sprintf("\n[ports]\npublic_url = \"http://*.ports.example\"\nlisten = %q", harness.ReplicaAddress(c.portAddresses, n))
}

// start starts a replica, on the data that it had before.
func (c *cluster) start(n, count int, env ...string) *harness.Server {
	args, dataDir := []string{"--listen", harness.ReplicaAddress(c.addresses, n)}, ""
	if c.at[n] != nil {
		dataDir = c.at[n].DataDir
		args = append(args, "--data-dir", dataDir)
	}
	s := harness.Start(c.t, harness.Options{
		Config: c.config(count) + c.ports(n), Token: token, Isolation: c.isolation, Args: args, OwnPythons: true,
		Env: append([]string{fmt.Sprintf("SANDHOST_REPLICA=my-sandhost-%d", n)}, env...),
	})
	s.DataDir, c.at[n] = cmp.Or(dataDir, s.DataDir), s
	return s
}

// await waits until a replica sees the replicas in these states.
func (c *cluster) await(n int, states string) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprintf("replica %d sees %s", n, states), func() bool {
		return column(c.at[n].Get(c.t, "/v1/cluster"), "data.replicas", "status") == states
	})
}

// create makes a sandbox through a replica, and returns its id and its token.
func (c *cluster) create(n int, request J) (id, token string) {
	c.t.Helper()
	reply := c.at[n].Post(c.t, "/v1/sandboxes", request).OK()
	return reply.Text("data.id"), reply.Text("data.token")
}

// column joins one field of each entry in a list.
func column(reply harness.Reply, list, field string) string {
	values := make([]string, reply.Len(list))
	for i := range values {
		values[i] = fmt.Sprint(reply.At(fmt.Sprintf("%s.%d.%s", list, i, field)))
	}
	return strings.Join(values, " ")
}

func run(t *testing.T, s *harness.Server, sandbox, command string, headers ...string) harness.Reply {
	t.Helper()
	return s.Do(t, "POST", "/sandboxes/"+sandbox+"/v1/bash/exec", J{"command": command}, headers...)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func awaitReady(t *testing.T, s *harness.Server) {
	t.Helper()
	harness.Eventually(t, "the server is ready", func() bool { return s.Get(t, "/readyz").Status == http.StatusOK })
}
