package soak_test

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// kernel is a client's Python or Node session.
type kernel struct {
	counter
	plugin, language string
	// count takes a mark and some milliseconds to wait.
	count string
	// pid prints the process's id, and nap sleeps for long.
	pid, nap, died string
}

func newPython() *kernel {
	return &kernel{
		plugin: "jupyter", language: "python", died: "KernelDied", pid: "import os; print(os.getpid())", nap: "import time; time.sleep(100)",
		count: "import time\nwith open('ledger', 'a') as f: f.write('%[1]s\\n')\nn = globals().get('n', 0) + 1; time.sleep(%[2]d / 1000); print('%[1]s', n)",
	}
}

func newNode() *kernel {
	return &kernel{
		plugin: "nodejs", language: "javascript", died: "ProcessDied", pid: "console.log(process.pid)", nap: "await new Promise(r => setTimeout(r, 100000))",
		count: "require('fs').appendFileSync('ledger', '%[1]s\\n'); var n = globalThis.n = (globalThis.n ?? 0) + 1; await new Promise(r => setTimeout(r, %[2]d)); console.log('%[1]s', n)",
	}
}

// printed returns a reply's stdout, in the form of any of the routes.
func printed(r harness.Reply) (text string) {
	if text, ok := r.At("data.stdout").(string); ok {
		return text
	}
	for i := range r.Len("data.outputs") {
		text += r.Text(fmt.Sprintf("data.outputs.%d.text", i))
	}
	return text
}

func (c *client) cell(k *kernel, route string) {
	mark := c.mark()
	body := J{"session_id": c.name, "language": k.language, "code": fmt.Sprintf(k.count, mark, c.random.IntN(40)), "timeout": 100}
	if r, ok := c.run(mark, route, body, k.plugin, "code"); ok {
		k.expect(c, mark, printed(r.OK(J{"status": "ok"})))
	} else {
		k.unsure++
	}
}

func (c *client) anyKernel() *kernel { return []*kernel{c.python, c.node}[c.random.IntN(2)] }

// code reaches the same sessions through the router.
func (c *client) code() { c.cell(c.anyKernel(), "/v1/code/execute") }

// script runs without a session, so its variable starts from nothing.
func (c *client) script() {
	mark, k := c.mark(), c.anyKernel()
	body := J{"language": k.language, "code": fmt.Sprintf(k.count, mark, 0), "timeout": 100}
	if r, ok := c.run(mark, "/v1/code/execute", body, k.plugin, "code"); ok {
		r.OK(J{"status": "ok", "stdout": mark + " 1\n"})
	}
}

// killKernel kills one from inside the sandbox, before or while it runs a cell.
func (c *client) killKernel() {
	k := c.anyKernel()
	route := "/v1/" + k.plugin + "/execute"
	execute := func(code string) J { return J{"session_id": c.name, "code": code, "timeout": 100} }
	pid := strings.TrimSpace(printed(c.insist("POST", route, execute(k.pid), k.plugin).OK()))
	if pid == "" || strings.Trim(pid, "0123456789") != "" {
		c.t.Errorf("%s printed %q for its process id", k.language, pid)
		return
	}
	// A new kernel, which it gets if the kill comes first, does not sleep.
	nap := map[string]string{"python": "import os\nif os.getpid() == %s: %s", "javascript": "if (process.pid == %s) %s"}[k.language]
	var cell sync.WaitGroup
	cell.Go(func() {
		r, ok := c.try("POST", route, execute(fmt.Sprintf(nap, pid, k.nap)), k.plugin)
		if ok && r.Text("data.status") != "ok" && (r.Text("data.status") != "error" || !strings.Contains(string(r.Body), k.died)) {
			c.t.Errorf("a cell whose kernel was killed gave %d %.1000s", r.Status, r.Body)
		}
	})
	c.dawdle(60 * time.Millisecond)
	c.insist("POST", "/v1/bash/exec", J{"command": fmt.Sprintf("kill -9 %s; while kill -0 %[1]s; do sleep 0.01; done", pid)}, "bash").OK()
	cell.Wait()
	// If a crash took that reply, the next may be the first to hear of the death.
	c.insist("POST", route, execute("0"), k.plugin)
	k.last = 0
}
