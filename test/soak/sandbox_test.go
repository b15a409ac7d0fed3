package soak_test

import (
	"net/http"
	"strings"
	"sync"
	"time"
)

// sandbox takes one through its life, with a fork, and with requests under way when it stops and goes.
func (c *client) sandbox(template string) {
	if template == "default" && c.Isolation != "namespace" {
		return
	}
	name := c.unique()
	fork := name + "-fork"
	exec := func(box, command string) string {
		return c.insist("POST", "/sandboxes/"+box+"/v1/bash/exec", J{"command": command}, "bash").OK(J{"exit_code": 0}).Text("data.stdout")
	}
	c.Post(c.t, "/v1/sandboxes", J{"name": name, "template": template, "files": J{"own": name}}).OK()
	c.try("POST", "/sandboxes/"+name+"/v1/shell/exec", J{"command": "sleep 600", "async_mode": true}, "shell")
	c.Post(c.t, "/v1/sandboxes/"+name+"/fork", J{"name": fork}).OK()
	exec(fork, "echo -n forked >own")

	c.interrupt(name, "POST", "/stop")
	if own, forked := exec(name, "cat *"), exec(fork, "cat *"); own != name || forked != "forked" {
		c.t.Errorf("%s holds %q, and its fork %q", name, own, forked)
	}
	c.interrupt(name, "DELETE", "")
	c.Get(c.t, "/v1/sandboxes/"+name).Fails(http.StatusNotFound)
	c.Do(c.t, "DELETE", "/v1/sandboxes/"+fork, nil).OK()
}

// interrupt stops or deletes a sandbox at about the time that a command arrives.
func (c *client) interrupt(name, method, action string) {
	var command sync.WaitGroup
	command.Go(func() {
		r, ok := c.try("POST", "/sandboxes/"+name+"/v1/bash/exec", J{"command": "sleep 0.02; cat own"}, "bash")
		switch {
		case !ok, r.Text("data.stdout") == name:
		case r.Text("data.status") == "killed" && strings.HasPrefix(name, r.Text("data.stdout")):
		case r.Status == http.StatusServiceUnavailable && strings.Contains(r.Text("message"), "stopped"):
		case r.Status == http.StatusNotFound && method == "DELETE" && strings.Contains(r.Text("message"), "no sandbox"):
		default:
			c.t.Errorf("during %s %s, a command in %s gave %d %.1000s", method, action, name, r.Status, r.Body)
		}
	})
	c.dawdle(10 * time.Millisecond)
	c.Do(c.t, method, "/v1/sandboxes/"+name+action, J{}).OK()
	command.Wait()
}
