package cluster_test

import (
	"bytes"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestE2BRequestsReachTheirReplica(t *testing.T) {
	c := three(t, harness.Namespace, "")
	id := c.at[0].Post(t, "/e2b/v2/sandboxes", J{"templateID": "base", "allow_internet_access": false}).Text("sandboxID")
	snapshot := c.at[1].Post(t, "/e2b/sandboxes/"+id+"/snapshots", J{"name": "named"}).Text("snapshotID")
	for _, s := range c.at {
		s.Post(t, "/e2b/v2/sandboxes/"+id+"/connect", J{}).Has("sandboxID", id)
		s.Do(t, "GET", "/", nil, "Host", "3000-"+id+".localhost").Has("message", "port is not open")
		for _, template := range []string{snapshot, "named"} {
			s.Post(t, "/e2b/v2/sandboxes", J{"templateID": template, "allow_internet_access": false}).Has("templateID", template)
		}
		s.Post(t, "/e2b/v2/sandboxes", J{"templateID": "absent"}).Has("message", "not found")
	}
	if got := bytes.Count(c.at[2].Get(t, "/e2b/v2/sandboxes").Body, []byte(`"sandboxID"`)); got != 7 {
		t.Errorf("the list has %d sandboxes", got)
	}
}
