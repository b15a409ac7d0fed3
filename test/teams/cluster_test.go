package teams_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTeamsAcrossReplicas(t *testing.T) {
	t.Parallel()
	addresses := harness.ReplicaAddresses(t)
	config := fmt.Sprintf("[auth]\nkeys_file = %q\n[cluster]\npeer_url = \"http://%s\"\nreplicas = 2\n[teams.red]\n[teams.blue]\n[teams.one]\nmax_sandboxes = 1\n"+
		"[teams.running]\nmax_running = 1\n[teams.memory]\nmax_memory = \"100 MiB\"\n",
		filepath.Join(harness.TempDir(t), "keys.json"), addresses)
	var at [2]*harness.Server
	for n := range at {
		at[n] = harness.Start(t, harness.Options{
			Config: config, Token: token, Isolation: virtual, Args: []string{"--listen", harness.ReplicaAddress(addresses, n)}, Env: []string{fmt.Sprint("SANDHOST_REPLICA=", n)},
		})
	}
	for n, s := range at {
		harness.Eventually(t, "the replicas have met", func() bool {
			return s.Get(t, "/v1/cluster").Text(fmt.Sprintf("data.replicas.%d.status", 1-n)) == "ready"
		})
	}
	joinBoth := func(team string) [2]*harness.Server {
		key := keyOf(t, at[0], team)
		harness.Eventually(t, "both know the key", func() bool { return at[1].As(key).Get(t, "/auth").Status == 200 })
		return [2]*harness.Server{at[0].As(key), at[1].As(key)}
	}
	red, blue, one := joinBoth("red"), joinBoth("blue"), joinBoth("one")

	made := red[0].Post(t, "/v1/sandboxes", J{"name": "dev"}).OK(J{"replica": 0})
	redDev, blueDev := made.Text("data.id"), create(t, blue[1], J{"name": "dev"})
	red[1].Post(t, "/v1/sandboxes", J{"name": "dev"}).Fails(409)
	snapshot := takeSnapshot(t, red[1], "dev", "saved")
	for n := range at {
		equal(t, run(t, red[n], "dev", "echo $SANDBOX_ID")+" "+run(t, blue[n], "dev", "echo $SANDBOX_ID"), redDev+" "+blueDev)
		equal(t, run(t, at[n].As(made.Text("data.token")), "dev", "echo $SANDBOX_ID"), redDev)
		equal(t, listed(t, red[n], "sandboxes")+" "+listed(t, red[n], "snapshots"), "red/dev red/saved")
		equal(t, listed(t, blue[n], "sandboxes")+" "+listed(t, blue[n], "snapshots"), "blue/dev ")
		equal(t, listed(t, at[n], "sandboxes"), "red/dev blue/dev")
		at[n].Get(t, "/v1/sandboxes/dev").Fails(404)
		at[n].Do(t, "GET", "/v1/sandboxes/dev", nil, "Sandhost-Team", "red").OK(J{"id": redDev})
		blue[n].Get(t, "/v1/sandboxes/"+redDev).Fails(404)
		blue[n].Get(t, "/sandboxes/"+redDev+"/v1/sandbox").Fails(404)
		blue[n].Post(t, "/v1/sandboxes", J{"snapshot": snapshot}).Fails(404)
		blue[n].Post(t, "/v1/sandboxes", J{"snapshot": "saved"}).Fails(404)
	}
	at[1].Post(t, "/v1/sandboxes", J{"team": "red", "snapshot": "saved"}).OK(J{"team": "red", "replica": 0})

	// Each replica has a default sandbox for the team, which the other finds by its id.
	own := run(t, red[0], "default", "echo $SANDBOX_ID")
	if other := run(t, red[1], "default", "echo $SANDBOX_ID"); other == own || run(t, red[1], own, "echo $SANDBOX_ID") != own {
		t.Errorf("the default sandboxes are %s and %s", own, other)
	}

	t.Run("quotas count all replicas", func(t *testing.T) {
		for key, team := range map[string][2]*harness.Server{"one.max_sandboxes": one, "running.max_running": joinBoth("running"), "memory.max_memory": joinBoth("memory")} {
			race(t, 1, key, func(i int) harness.Reply {
				return team[i%2].Post(t, "/v1/sandboxes", J{"limits": J{"memory": "60 MiB"}})
			})
			id := team[0].Get(t, "/v1/sandboxes").Text("data.sandboxes.0.id")
			for n := range at {
				team[n].Get(t, "/v1/teams").OK(J{"teams.0.sandboxes.used": 1, "teams.0.running.used": 1, "teams.0.memory.used": 60 << 20})
				team[n].Post(t, "/v1/sandboxes/"+id+"/fork", J{}).Fails(429, key)
			}
			team[0].Do(t, "DELETE", "/v1/sandboxes/"+id, nil).OK()
		}
	})

	t.Run("a replica that is down counts with what it last had", func(t *testing.T) {
		one[1].Post(t, "/v1/sandboxes", J{}).OK(J{"replica": 1})
		one[0].Post(t, "/v1/sandboxes", J{}).Fails(429, "teams.one.max_sandboxes")
		at[1].Kill(t)
		one[0].Post(t, "/v1/sandboxes", J{}).Fails(429, "teams.one.max_sandboxes")
		create(t, blue[0], J{})
	})
}
