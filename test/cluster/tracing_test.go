package cluster_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestARequestKeepsItsIDAcrossReplicas(t *testing.T) {
	t.Parallel()
	c := three(t, virtual, "[server]\naudit_log = \"audit.log\"")
	id, _ := c.create(0, J{})
	var named []string
	for _, s := range c.at {
		ids := run(t, s, id, "true").OK().Header["X-Request-Id"]
		equal(t, "the number of ids in a reply", len(ids), 1)
		named = append(named, ids...)
	}
	var audit []byte
	for _, s := range c.at {
		records, _ := os.ReadFile(filepath.Join(s.Dir, "audit.log"))
		audit = append(audit, records...)
	}
	harness.Contains(t, string(audit), named...)
}
