package e2b_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestSites(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Config: "[sandboxes]\nmax_network = { mode = \"none\" }"}).Server

	t.Run("only a signed URL takes /files", func(t *testing.T) {
		wantStatus(t, s.Get(t, "/files?path=a"), 404)
		wantStatus(t, s.Get(t, "/files?path=a&signature=wrong"), 401)
	})
	t.Run("the traffic token runs nothing", func(t *testing.T) {
		reply := s.Post(t, "/e2b/v2/sandboxes", harness.J{"templateID": "base", "network": harness.J{"allowPublicTraffic": false}})
		b, traffic := reference{id: reply.Text("sandboxID")}, reply.Text("trafficAccessToken")
		visit := func(method, port, id, path string) harness.Reply {
			return s.Do(t, method, path, nil, "Host", port+"-"+id+".localhost", "E2B-Traffic-Access-Token", traffic)
		}
		visit("GET", "3000", b.id, "/").Has("message", "port is not open")
		wantStatus(t, visit("GET", "49999", b.id, "/contexts"), 200)
		wantStatus(t, visit("GET", "49999", createByHand(t, s, harness.J{"templateID": "base"}).id, "/contexts"), 401)
		wantStatus(t, visit("POST", "49999", b.id, "/execute"), 401)
		wantStatus(t, visit("GET", "49983", b.id, "/files?path=a"), 401)
		wantStatus(t, b.health(t, s, traffic), 401)
	})
	t.Run("a revoked token is not a missing sandbox", func(t *testing.T) {
		b := createByHand(t, s, harness.J{"templateID": "base"})
		s.Do(t, "DELETE", "/sandboxes/"+b.id+"/v1/ports", nil).OK()
		wantStatus(t, b.health(t, s, b.token), 401).Has("message", "revoked")
		wantStatus(t, s.Do(t, "DELETE", b.path, nil), 204)
		wantStatus(t, b.health(t, s, b.token), 502)
	})
}
