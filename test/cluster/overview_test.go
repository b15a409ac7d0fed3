package cluster_test

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTheConsoleListsAllReplicas(t *testing.T) {
	t.Parallel()
	c := newCluster(t, virtual, "")
	for n := range 2 {
		c.at[n] = &harness.Server{DataDir: harness.TempDir(t)}
		harness.SeedStopped(t, c.at[n].DataDir, n, 4)
		c.start(n, 2)
	}
	for n := range 2 {
		c.await(n, "ready ready")
	}
	list := func(n int, query string) harness.Reply { return c.at[n].Get(t, "/v1/console/fleet?"+query).OK() }

	// Any replica goes on from another's cursor.
	var pages []string
	for cursor := "first"; cursor != ""; {
		page := list(len(pages)%2, "q=seed&limit=3&cursor="+cursor).OK(J{"matched": 8, "offset": 3 * len(pages), "unreachable.0": nil})
		pages, cursor = append(pages, column(page, "data.sandboxes", "name")), page.Text("data.next")
	}
	equal(t, "the pages", strings.ReplaceAll(strings.Join(pages, "; "), "seed-", ""), "1-00003 0-00003 1-00002; 0-00002 1-00001 0-00001; 1-00000 0-00000")
	list(0, "").OK(J{"total": 9, "default.id": "sb-0-default", "sandboxes.0.id": "sb-1-default", "sandboxes.0.is_default": true})

	id, own := c.create(0, J{"name": "agent"})
	c.at[0].Post(t, "/sandboxes/agent/v1/bash/exec", J{"command": "sleep 999", "async_mode": true}).OK()
	for n := range 2 {
		list(n, "status=busy").OK(J{"matched": 1, "sandboxes.0.running.0.command": "sleep 999", "sandboxes.0.base_url": c.at[n].URL + "/sandboxes/" + id})
		c.at[n].Do(t, "GET", "/v1/console/fleet", nil, "Authorization", "Bearer "+own).OK(J{"total": 1, "sandboxes.0.id": id})
		c.at[n].Get(t, "/sandboxes/agent/v1/console/timeline").OK(J{"events.0.label": "sleep 999"})
	}

	c.at[1].Kill(t)
	list(0, "q=seed").OK(J{"matched": 4, "unreachable.0.replica": 1, "unreachable.1": nil})
}
