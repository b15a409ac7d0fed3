package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// MaxReplicas bounds a cluster, in which each replica calls on every other once a second.
const MaxReplicas = 128

// replicaSlot is where a replica's number goes in [Cluster.PeerURL].
const replicaSlot = "{n}"

// Cluster is the [cluster] table.
type Cluster struct {
	// Replica is this server's number. It is nil unless there are peers.
	Replica *int `toml:"replica"`
	// Peers has the address of each replica at its number, or "" where there is none.
	Peers []string `toml:"peers"`
	// PeerURL and Replicas stand in for Peers.
	PeerURL  string `toml:"peer_url"`
	Replicas int    `toml:"replicas"`
	Secret   string `toml:"secret"`
	// Draining lists the replicas that take no new sandboxes.
	Draining     []int    `toml:"draining"`
	LostAfter    Duration `toml:"lost_after"`
	DrainDelay   Duration `toml:"drain_delay"`
	DrainTimeout Duration `toml:"drain_timeout"`
}

// Address returns the URL of a replica, or "" if it can have none. A pattern
// has one for every number, also beyond Replicas.
func (c Cluster) Address(replica int) string {
	switch {
	case replica < 0 || replica >= MaxReplicas:
		return ""
	case c.PeerURL != "":
		return strings.ReplaceAll(c.PeerURL, replicaSlot, strconv.Itoa(replica))
	case replica < len(c.Peers):
		return c.Peers[replica]
	}
	return ""
}

// Size returns one more than the highest number that a replica is known to have.
// While a cluster is being scaled, a replica may well read a count that leaves it out.
func (c Cluster) Size() int {
	switch {
	case c.Replica == nil:
		return 0
	case c.PeerURL != "":
		return max(c.Replicas, *c.Replica+1)
	}
	return len(c.Peers)
}

func checkPeer(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.TrimSuffix(address, "/") != u.Scheme+"://"+u.Host {
		return fmt.Errorf(`%q is not a replica's address, such as "http://10.0.0.1:8080"`, address)
	}
	return nil
}

func checkPeers(peers []string) error {
	if len(peers) > MaxReplicas {
		return fmt.Errorf("may list at most %d replicas", MaxReplicas)
	}
	seen := map[string]bool{}
	for _, address := range peers {
		if address == "" {
			continue
		} else if seen[address] {
			return fmt.Errorf("%q is listed twice", address)
		} else if err := checkPeer(address); err != nil {
			return err
		}
		seen[address] = true
	}
	return nil
}

func checkPeerURL(pattern string) error {
	if pattern != "" && (!strings.Contains(pattern, replicaSlot) || checkPeer(strings.ReplaceAll(pattern, replicaSlot, "0")) != nil) {
		return fmt.Errorf(`%q is not an address with %s for a replica's number, such as "http://sandhost-%[2]s.sandhost-peers:8080"`, pattern, replicaSlot)
	}
	return nil
}

func checkReplicas(numbers ...int) (err error) {
	for _, n := range numbers {
		err = cmp.Or(err, between(n, 0, MaxReplicas-1))
	}
	return err
}

func (c *Config) checkCluster() error {
	t := c.Cluster
	return c.firstBroken([]string{"cluster"},
		rule{"replica", checkReplicas(*cmp.Or(t.Replica, new(0)))},
		rule{"peers", checkPeers(t.Peers)},
		rule{"peer_url", checkPeerURL(t.PeerURL)},
		rule{"replicas", between(t.Replicas, 0, MaxReplicas)},
		rule{"draining", checkReplicas(t.Draining...)},
		rule{"lost_after", between(t.LostAfter, Duration(200*time.Millisecond), Duration(time.Hour))},
		rule{"drain_delay", between(t.DrainDelay, 0, Duration(time.Hour))},
		rule{"drain_timeout", between(t.DrainTimeout, 0, Duration(24*time.Hour))},
	)
}

// applyClusterEnvironment needs the token, which is the secret unless there is another.
func (c *Config) applyClusterEnvironment() error {
	t := &c.Cluster
	if name := strings.TrimSpace(c.Getenv("SANDHOST_REPLICA")); name != "" {
		n, err := strconv.Atoi(name[strings.LastIndex(name, "-")+1:])
		if err != nil || name[0] == '-' || checkReplicas(n) != nil {
			return fmt.Errorf(`SANDHOST_REPLICA: %q is not a number below %d, or a name that ends in one, such as "sandhost-2"`, name, MaxReplicas)
		}
		t.Replica = &n
	}
	if count := strings.TrimSpace(c.Getenv("SANDHOST_REPLICAS")); count != "" {
		var err error
		if t.Replicas, err = strconv.Atoi(count); err != nil || between(t.Replicas, 1, MaxReplicas) != nil {
			return fmt.Errorf("SANDHOST_REPLICAS: %q is not a number from 1 to %d", count, MaxReplicas)
		}
	}
	// One variable takes both forms, and replaces either in the file.
	if peers := strings.Join(strings.Fields(c.Getenv("SANDHOST_PEERS")), ""); peers != "" {
		if t.Peers, t.PeerURL = strings.Split(peers, ","), ""; strings.Contains(peers, replicaSlot) {
			t.Peers, t.PeerURL = nil, peers
		}
		if err := cmp.Or(checkPeers(t.Peers), checkPeerURL(t.PeerURL)); err != nil {
			return fmt.Errorf("SANDHOST_PEERS: %w", err)
		}
	}
	t.Secret = cmp.Or(strings.TrimSpace(cmp.Or(c.Getenv("SANDHOST_CLUSTER_SECRET"), t.Secret)), c.Auth.Token)
	if len(t.Peers) == 0 && t.PeerURL == "" {
		t.Replica = nil
	}
	return nil
}

// CheckReplica checks that [cluster] has all that a server needs. [Load] does not,
// as a command such as "sandhost reload" may run without the server's environment.
func (c *Config) CheckReplica() error {
	if key, err := c.Cluster.complete(); err != nil {
		return c.Errorf([]string{"cluster", key}, "%w", err)
	}
	return nil
}

// complete checks that the keys fit together, and names the one at fault.
func (c Cluster) complete() (key string, _ error) {
	switch {
	case len(c.Peers) == 0 && c.PeerURL == "" && c.Replicas > 1:
		return "replicas", errors.New("needs peer_url (SANDHOST_PEERS), to say where they are")
	case len(c.Peers) == 0 && c.PeerURL == "": // a single server
	case len(c.Peers) > 0 && c.PeerURL != "":
		return "peer_url", errors.New("cannot be set together with peers")
	case c.PeerURL != "" && c.Replicas == 0:
		return "replicas", errors.New("is required with peer_url; or set SANDHOST_REPLICAS")
	case c.Replica == nil:
		return "replica", errors.New("is required, to say which of the peers this server is; or set SANDHOST_REPLICA")
	case c.Address(*c.Replica) == "":
		return "peers", fmt.Errorf("has no address for replica %d, which is this server; the first is replica 0", *c.Replica)
	case c.Secret == "":
		return "secret", errors.New("is required, for replicas to know each other by; set SANDHOST_CLUSTER_SECRET or AUTH_TOKEN")
	}
	return "", nil
}
