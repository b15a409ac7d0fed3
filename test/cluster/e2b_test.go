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
		connected := s.Post(t, "/e2b/v2/sandboxes/"+id+"/connect", J{})
		connected.Has("sandboxID", id)
		if reply := s.Do(t, "GET", "/contexts", nil, "Host", "49999-"+id+".localhost", "Authorization", "", "E2B-Traffic-Access-Token", connected.Text("trafficAccessToken")); reply.Status != 200 {
			t.Errorf("the traffic token gets %d: %s", reply.Status, reply.Body)
		}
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
