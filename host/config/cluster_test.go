package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestClusterSettings(t *testing.T) {
	const pattern, list = "peer_url = \"http://s-{n}.peers:8080\"\nreplicas = 3\n", "peers = [\"http://a\", \"\", \"https://c:1/\"]\n"
	for _, c := range []struct{ file, env, want string }{
		{pattern, "SANDHOST_REPLICA=my-release-2", "2 of 3 at http://s-2.peers:8080 with t"},
		{pattern + "replica = 0", "SANDHOST_REPLICA=11 SANDHOST_CLUSTER_SECRET=s", "11 of 12 at http://s-11.peers:8080 with s"},
		{list + "replica = 2\nsecret = \"f\"", "", "2 of 3 at https://c:1/ with f"},
		{list + "replica = 1", "SANDHOST_PEERS=http://e{n} SANDHOST_REPLICAS=5", "1 of 5 at http://e1 with t"},
		{pattern + "replica = 1", "SANDHOST_PEERS=http://a,http://b", "1 of 2 at http://b with t"},
		{"", "SANDHOST_REPLICA=sandhost-0", "single"},

		{pattern, "", "cluster.replica: is required"},
		{pattern, "SANDHOST_REPLICA=sandhost", `SANDHOST_REPLICA: "sandhost" is not a number`},
		{pattern, "SANDHOST_REPLICA=-1", `SANDHOST_REPLICA: "-1" is not a number`},
		{pattern + "replica = 0", "AUTH_TOKEN=", "cluster.secret: is required"},
		{pattern + list, "", ":2: cluster.peer_url: cannot be set together with peers"},
		{list + "replica = 1", "", ":2: cluster.peers: has no address for replica 1"},
		{"replicas = 3", "", ":2: cluster.replicas: needs peer_url"},
		{`peer_url = "http://s-{n}"`, "", "cluster.replicas: is required"},
		{`peer_url = "http://s"`, "", `:2: cluster.peer_url: "http://s" is not an address with {n}`},
		{`peers = ["a:8080"]`, "", `"a:8080" is not a replica's address`},
		{`peers = ["http://a/api"]`, "", "is not a replica's address"},
		{`peers = ["http://a", "http://a"]`, "", "listed twice"},
		{"", "SANDHOST_PEERS=nowhere", "SANDHOST_PEERS: "},
		{"draining = [128]", "", "cluster.draining: must be between 0 and 127"},
	} {
		got := "single"
		cfg, err := load(t, "[cluster]\n"+c.file, Flags{}, strings.Fields("AUTH_TOKEN=t "+c.env)...)
		if err == nil {
			err = cfg.CheckReplica()
		}
		if err != nil {
			got = err.Error()
		} else if k := cfg.Cluster; k.Replica != nil {
			got = fmt.Sprintf("%d of %d at %s with %s", *k.Replica, k.Size(), k.Address(*k.Replica), k.Secret)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q with %q:\n got %s\nwant %s", c.file, c.env, got, c.want)
		}
	}
}
