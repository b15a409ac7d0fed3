package soak_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// patience only keeps a broken run from hanging.
const patience = 2 * time.Minute

type activity struct {
	name, plugin string
	weight       int
	run          func(*client)
}

func activities() []activity {
	return []activity{
		{"bash", "bash", 8, (*client).bash},
		{"bash stdin", "bash", 4, (*client).bashStdin},
		{"bash socket", "bash", 3, (*client).bashSocket},
		{"bash flood", "bash", 1, (*client).bashFlood},
		{"bash kill", "bash", 2, (*client).bashKill},
		{"shell", "shell", 8, (*client).shell},
		{"shell events", "shell", 3, (*client).shellEvents},
		{"shell socket", "shell", 2, (*client).shellSocket},
		{"mcp", "shell", 4, (*client).mcp},
		{"jupyter", "jupyter", 8, func(c *client) { c.cell(c.python, "/v1/jupyter/execute") }},
		{"nodejs", "nodejs", 8, func(c *client) { c.cell(c.node, "/v1/nodejs/execute") }},
		{"code", "code", 4, (*client).code},
		{"script", "code", 1, (*client).script},
		{"kernel kills", "", 1, (*client).killKernel},
		{"files", "files", 4, (*client).files},
		{"confined sandbox", "", 1, func(c *client) { c.sandbox("default") }},
		{"virtual sandbox", "", 2, func(c *client) { c.sandbox("light") }},
	}
}

// client is one user, who does one thing at a time in sessions of its own.
type client struct {
	*world
	name string
	// choices picks the activities, and gives each a source of its own, so that
	// what a fault makes one do does not change the later ones.
	choices, random *rand.Rand
	serial          int
	// rough lets it drop connections.
	rough bool

	terminal     *counter
	python, node *kernel
}

func newClient(w *world, index int, random *rand.Rand) *client {
	c := &client{world: w, name: fmt.Sprint("c", index), choices: random}
	c.forget()
	c.rough = false
	return c
}

// forget is for when its sessions have been closed.
func (c *client) forget() {
	c.terminal, c.python, c.node, c.rough = &counter{}, newPython(), newNode(), true
}

// choose picks an activity of that plugin's, or with "" any.
func (c *client) choose(plugin string) activity {
	var deck []activity
	for _, a := range activities() {
		for range a.weight {
			if plugin == "" || plugin == a.plugin {
				deck = append(deck, a)
			}
		}
	}
	return deck[c.choices.IntN(len(deck))]
}

func (c *client) do(a activity) {
	c.random = rand.New(rand.NewPCG(c.choices.Uint64(), 0))
	a.run(c)
	c.tally.add(a.name)
}

func (c *client) unique() string {
	c.serial++
	return fmt.Sprintf("%s-%d", c.name, c.serial)
}

// mark names a command that is about to be sent.
func (c *client) mark() string {
	mark := c.unique()
	c.ledger.set(mark, perhaps)
	return mark
}

func (c *client) noise(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(c.random.Uint32())
	}
	return data
}

func (c *client) dawdle(most time.Duration) { time.Sleep(time.Duration(c.random.Int64N(int64(most)))) }

// crashed reports whether a text is the error that the docs promise for a crash of one of the plugins.
func crashed(text string, plugins []string) bool {
	for _, name := range plugins {
		if strings.Contains(text, fmt.Sprintf("plugin %q crashed", name)) {
			return true
		}
	}
	return false
}

// try sends a request, and reports false if a crash of one of the plugins has cost it its reply.
func (c *client) try(method, path string, body any, plugins ...string) (harness.Reply, bool) {
	faulted := c.plugins.watch(plugins...)
	r := c.Do(c.t, method, path, body)
	if r.Status == http.StatusInternalServerError && crashed(r.Text("message"), plugins) && faulted() {
		c.tally.add("replies lost to a crash")
		return r, false
	}
	return r, true
}

// insist is for a request that may be repeated.
func (c *client) insist(method, path string, body any, plugins ...string) harness.Reply {
	for {
		if r, answered := c.try(method, path, body, plugins...); answered {
			return r
		}
	}
}

// dispose closes a session, which may have gone already if a crash cost the first reply.
func (c *client) dispose(method, path, plugin string) {
	if r := c.insist(method, path, nil, plugin); r.Status != http.StatusNotFound {
		r.OK()
	}
}

// run sends the command with that mark, unless it hangs up instead of waiting for the reply.
func (c *client) run(mark, path string, body J, plugins ...string) (harness.Reply, bool) {
	if dropped, whole := c.drop(c.Request(c.t, "POST", path, body)); dropped {
		if !whole {
			c.ledger.set(mark, neverSent)
		}
		return harness.Reply{}, false
	}
	r, answered := c.try("POST", path, body, plugins...)
	if answered {
		c.ledger.set(mark, ran)
	}
	return r, answered
}

// drop now and then sends all or part of a request, and hangs up or resets the connection.
func (c *client) drop(r *http.Request) (dropped, whole bool) {
	if !c.rough || c.random.IntN(8) != 0 {
		return false, false
	}
	var text bytes.Buffer
	conn, err := net.Dial("tcp", r.URL.Host)
	if err == nil {
		defer conn.Close()
		err = r.Write(&text)
	}
	if err != nil {
		c.t.Error(err)
		return true, false
	}
	if whole = c.random.IntN(3) > 0; !whole {
		text.Truncate(c.random.IntN(text.Len() - 8))
	}
	_, _ = conn.Write(text.Bytes()) // the server may have refused it already
	if c.dawdle(30 * time.Millisecond); c.random.IntN(2) == 0 {
		_ = conn.(*net.TCPConn).SetLinger(0)
	}
	c.tally.add("dropped connections")
	return true, whole
}

// counter follows a variable that each command in a session adds one to. A
// session that starts afresh, or another's reply, shows as a wrong number.
type counter struct {
	last int
	// unsure counts the commands that may have run, or may yet.
	unsure int
}

// expect checks the output "MARK N".
func (n *counter) expect(c *client, mark, output string) {
	for skipped := range n.unsure + 1 {
		if output == fmt.Sprintln(mark, n.last+1+skipped) {
			n.last, n.unsure = n.last+1+skipped, n.unsure-skipped
			return
		}
	}
	c.t.Errorf("got %.500q, want %s with the number %d, or up to %d more", output, mark, n.last+1, n.unsure)
}
