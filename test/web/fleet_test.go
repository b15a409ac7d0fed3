package web_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// TestFleetWithAReplicaDown has 10,000 sandboxes on replica 0. Replica 1 never starts.
func TestFleetWithAReplicaDown(t *testing.T) {
	t.Parallel()
	addresses, dataDir := harness.ReplicaAddresses(t), filepath.Join(harness.TempDir(t), "data")
	harness.SeedStopped(t, dataDir, 0, 10_000)
	browseServer(t, "fleet.js", harness.Start(t, harness.Options{
		Isolation: harness.Namespace, Token: token, Args: []string{"--listen", harness.ReplicaAddress(addresses, 0), "--data-dir", dataDir},
		Config: fmt.Sprintf("[cluster]\npeer_url = \"http://%s\"\nreplicas = 2\nreplica = 0\n", addresses),
	}))
}
