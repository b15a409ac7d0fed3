package cluster_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestAHeldCommandIsListedAndApprovedThroughAnyReplica(t *testing.T) {
	c := three(t, "virtual", "[plugins.policy.config]\nhold = ['deploy']\n")
	id, _ := c.create(1, J{})
	for _, sandbox := range []string{id, "default"} {
		reply := make(chan harness.Reply, 1)
		go func() { reply <- run(t, c.at[0], sandbox, "echo deploy") }()
		var hold string
		harness.Eventually(t, "another replica lists it", func() bool {
			hold = c.at[2].Get(t, "/v1/holds").Text("data.holds.0.id")
			return hold != ""
		})
		c.at[2].Post(t, "/v1/holds/"+hold+"/approve", nil).OK()
		(<-reply).OK(J{"stdout": "deploy\n"})
	}
}
