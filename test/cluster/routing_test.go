package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestAnyReplicaAnswers(t *testing.T) {
	t.Parallel()
	c := three(t, virtual, "[server]\naudit_log = \"audit.log\"\n[auth]\nallowed_origins = [\"https://app.example\"]")
	id, own := c.create(1, J{"name": "first.one", "files": J{"f": "kept"}})
	other, _ := c.create(2, nil)
	if !regexp.MustCompile(`^sb-1-[a-z2-7]{16}$`).MatchString(id) {
		t.Fatalf("the id %q does not name its replica", id)
	}

	t.Run("by id and by name", func(t *testing.T) {
		for _, s := range c.at {
			for _, name := range []string{id, "first.one"} {
				reply := run(t, s, name, "cat f").OK(J{"stdout": "kept"})
				equal(t, "the replica that answered", strings.Join(reply.Header.Values("Sandhost-Replica"), ","), "1")
				s.Get(t, "/v1/sandboxes/"+name).OK(J{"id": id, "replica": 1, "base_url": s.URL + "/sandboxes/" + id})
			}
			list := s.Get(t, "/v1/sandboxes").OK(J{"unreachable": nil, "sandboxes.1.base_url": s.URL + "/sandboxes/" + other})
			equal(t, "the list", column(list, "data.sandboxes", "id"), id+" "+other)
			run(t, s, "absent", "true").Fails(404, `there is no sandbox "absent"`)
			run(t, s, "sb-2-aaaaaaaaaaaaaaaa", "true").Fails(404, "there is no sandbox")
			run(t, s, "sb-7-aaaaaaaaaaaaaaaa", "true").Fails(503, "replica 7 is not in this cluster")
			run(t, s, strings.Repeat("%FF", 9000), "true").Fails(404, "there is no sandbox")
			s.Post(t, "/v1/sandboxes", "{").Fails(422, "not valid JSON")
			s.Post(t, "/v1/sandboxes", J{"name": "sb-0-default"}).Fails(422, "could be an id")
		}
	})

	t.Run("a client's proxy and origin", func(t *testing.T) {
		reply := c.at[0].Do(t, "GET", "/v1/sandboxes/"+id, nil, "Host", "api.example", "X-Forwarded-Proto", "https", "Origin", "https://app.example")
		reply.OK(J{"base_url": "https://api.example/sandboxes/" + id})
		equal(t, "the allowed origin", strings.Join(reply.Header.Values("Access-Control-Allow-Origin"), ","), "https://app.example")
	})

	t.Run("each has a default sandbox", func(t *testing.T) {
		c.at[1].Post(t, "/v1/bash/exec", J{"command": "echo 1 > mine"}).OK()
		c.at[0].Post(t, "/v1/bash/exec", J{"command": "ls"}).OK(J{"stdout": ""})
		run(t, c.at[0], "sb-1-default", "cat mine").OK(J{"stdout": "1\n"})
		c.at[0].Do(t, "POST", "/v1/bash/exec", J{"command": "cat mine"}, "Sandhost-Replica", "1").OK(J{"stdout": "1\n"})
		c.at[0].Get(t, "/v1/sandboxes/sb-1-default").OK(J{"base_url": c.at[0].URL + "/sandboxes/sb-1-default"})
		c.at[0].Do(t, "GET", "/v1/cluster", nil, "Sandhost-Replica", "one").Fails(400, "must be a replica's number")
	})

	t.Run("snapshots and forks", func(t *testing.T) {
		snapshot := c.at[0].Post(t, "/v1/sandboxes/first.one/snapshot", J{"name": "base"}).OK(J{"replica": 1}).Text("data.id")
		c.at[0].Post(t, "/v1/sandboxes/"+other+"/snapshot", J{"name": "base"}).Fails(409, "on replica 1")
		for path, request := range map[string]J{"/v1/sandboxes": {"snapshot": snapshot}, "/v1/sandboxes/": {"snapshot": "base"}, "/v1/sandboxes/" + id + "/fork": nil} {
			made := c.at[2].Post(t, path, request).OK(J{"replica": 1}).Text("data.id")
			run(t, c.at[0], made, "cat f").OK(J{"stdout": "kept"})
			c.at[0].Do(t, "DELETE", "/v1/sandboxes/"+made, nil).OK()
		}
		c.at[2].Post(t, "/v1/sandboxes", J{"snapshot": "absent"}).Fails(404, "there is no snapshot")

		archive := string(c.at[0].Get(t, "/v1/snapshots/base/export").Body)
		c.at[0].Do(t, "POST", "/v1/snapshots/import?name=base", archive, "Sandhost-Replica", "2").OK(J{"replica": 2})
		equal(t, "the snapshots", column(c.at[0].Get(t, "/v1/snapshots"), "data.snapshots", "replica"), "1 2")
		c.at[2].Post(t, "/v1/sandboxes", J{"snapshot": "base"}).OK(J{"replica": 2})
		c.at[0].Do(t, "DELETE", "/v1/snapshots/"+snapshot, nil).OK()
		c.at[0].Reload(t, c.config(3)+"\n[templates.based]\nsnapshot = \"base\"")
		c.at[1].Reload(t, c.config(3)+"\n[templates.based]\nsnapshot = \"base\"")
		c.at[2].Reload(t, c.config(3)+"\n[templates.based]\nsnapshot = \"base\"")
		c.at[0].Post(t, "/v1/sandboxes", J{"template": "based"}).OK(J{"replica": 2})
	})

	t.Run("a name is given once", func(t *testing.T) {
		for round := range 10 {
			statuses := make([]int, 6)
			var wg sync.WaitGroup
			for i := range statuses {
				wg.Go(func() {
					statuses[i] = c.at[i%3].Post(t, "/v1/sandboxes", J{"name": fmt.Sprint("wanted", round)}).Status
				})
			}
			wg.Wait()
			if text := fmt.Sprint(statuses); strings.Count(text, "200") != 1 || strings.Count(text, "409") != 5 {
				t.Errorf("six requests for one name got %s", text)
			}
		}
		c.at[0].Do(t, "DELETE", "/v1/sandboxes/wanted0", nil).OK()
		again, _ := c.create(2, J{"name": "wanted0"})
		c.at[1].Get(t, "/v1/sandboxes/wanted0").OK(J{"id": again})
	})

	t.Run("a sandbox's token", func(t *testing.T) {
		as := []string{"Authorization", "Bearer " + own}
		for _, s := range c.at {
			run(t, s, "first.one", "cat f", as...).OK(J{"stdout": "kept"})
			s.Do(t, "GET", "/v1/sandboxes/"+id, nil, as...).OK(J{"id": id})
			for _, name := range []string{other, "absent", "default", "sb-1-default", "sb-7-default"} {
				run(t, s, name, "true", as...).Fails(403, "good only for")
			}
			s.Do(t, "POST", "/v1/bash/exec", J{"command": "true"}, append(as, "Sandhost-Replica", "2")...).Fails(403)
			s.Do(t, "GET", "/v1/sandboxes", nil, as...).Fails(403)
			s.Do(t, "POST", "/v1/sandboxes", nil, as...).Fails(403)
			for _, wrong := range []string{own + "A", "sbt_9-AAAA", "sbt_AAAA", "wrong"} {
				run(t, s, id, "true", "Authorization", "Bearer "+wrong).Fails(401)
			}
		}
	})

	t.Run("a ticket works once, anywhere", func(t *testing.T) {
		ticket := c.at[2].Post(t, "/tickets", nil).Text("ticket")
		c.at[0].Do(t, "GET", "/v1/sandboxes/"+id+"?ticket="+ticket, nil, "Authorization", "").OK(J{"id": id})
		for _, s := range c.at {
			s.Do(t, "GET", "/v1/sandboxes/"+id+"?ticket="+ticket, nil, "Authorization", "").Fails(401, "used or expired")
		}
		confined := c.at[0].Do(t, "POST", "/sandboxes/"+id+"/tickets", nil, "Authorization", "Bearer "+own).Text("ticket")
		c.at[2].Do(t, "GET", "/v1/sandboxes/"+other+"?ticket="+confined, nil, "Authorization", "").Fails(403, "good only for")
	})

	t.Run("a client cannot pass for a replica", func(t *testing.T) {
		unsigned := "eyJhbGciOiJub25lIn0.eyJ0byI6MSwiY2FsbGVyIjp7fSwiZXhwIjo5OTk5OTk5OTk5fQ."
		for _, forged := range []string{"0", token, unsigned} {
			run(t, c.at[1], id, "true", "Authorization", "", "Sandhost-Peer", forged).Fails(403, "not signed with this cluster's secret")
		}
		c.at[1].Post(t, "/replica/sandboxes", J{}).Fails(404)
		run(t, c.at[0], id, "echo audited", "Authorization", "Bearer "+own, "X-Forwarded-For", "192.0.2.1").OK()
		audit, err := os.ReadFile(filepath.Join(c.at[1].Dir, "audit.log"))
		record := regexp.MustCompile(`.*echo audited.*`).Find(audit)
		if !strings.Contains(string(record), `"subject":"token:`+id) || !strings.Contains(string(record), `"address":"127.`) {
			t.Errorf("the owner's audit log has %s (%v)", record, err)
		}
	})
}

func TestWrongSettingsAreNamed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, virtual, "")
	c.start(1, 2, "SANDHOST_CLUSTER_SECRET=another")
	first := c.start(0, 2)
	run(t, first, "sb-1-default", "true").Fails(503, "cluster.secret must be the same on every replica")

	// The address of replica 1 leads back to replica 0, as that of a load balancer might.
	first.Reload(t, fmt.Sprintf("[cluster]\npeers = [%q, %q]", first.URL, first.URL+"/"))
	run(t, first, "sb-1-default", "true").Fails(503, "a request for replica 1 has reached replica 0")
	first.Get(t, "/v1/sandboxes").OK(J{"unreachable.0.replica": 1})

	if report := first.Reload(t, ""); !strings.Contains(report, "[cluster] takes effect only after a restart") {
		t.Errorf("leaving the cluster by a reload: %s", report)
	}
}

func TestASingleServerBecomesAReplica(t *testing.T) {
	t.Parallel()
	c := newCluster(t, virtual, "")
	c.at[1] = harness.Start(t, harness.Options{Isolation: virtual, Token: token, OwnPythons: true})
	id, own := c.create(1, J{"files": J{"f": "old"}})
	snapshot := c.at[1].Post(t, "/v1/sandboxes/"+id+"/snapshot", nil).OK(J{"replica": nil}).Text("data.id")
	equal(t, "the length of a single server's id", len(id), len("sb-")+16)
	c.at[1].Stop(t)

	c.start(1, 2)
	first := c.start(0, 2)
	run(t, first, id, "cat f", "Authorization", "Bearer "+own).OK(J{"stdout": "old"})
	first.Post(t, "/v1/sandboxes", J{"snapshot": snapshot}).OK(J{"replica": 1})

	// The others have not read the new count, and learn of the new replica from itself.
	awaitReady(t, c.start(2, 3))
	added, _ := c.create(2, J{"name": "added"})
	first.Get(t, "/v1/sandboxes/"+added).OK(J{"name": "added"})
	c.at[1].Get(t, "/v1/sandboxes/added").OK(J{"id": added})

	first.Reload(t, c.config(4))
	c.await(0, "ready ready ready unreachable")
	first.Get(t, "/v1/sandboxes/absent").Fails(503, "may be on replica 3")
	first.Reload(t, c.config(3)+"lost_after = \"500ms\"")
	c.await(0, "ready ready ready")
	first.Get(t, "/v1/sandboxes/absent").Fails(404)
}
