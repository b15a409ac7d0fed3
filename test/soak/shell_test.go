package soak_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

func (c *client) shellCommand(mark string) J {
	command := fmt.Sprintf("echo %s >>ledger; sleep 0.0%d; echo %[1]s $((++n))", mark, c.random.IntN(5))
	return J{"id": c.name, "command": command}
}

func (c *client) shell() {
	mark := c.mark()
	if r, ok := c.run(mark, "/v1/shell/exec", c.shellCommand(mark), "shell"); ok {
		c.terminal.expect(c, mark, r.OK(J{"status": "completed", "exit_code": 0, "session_id": c.name}).Text("data.output"))
	} else {
		c.terminal.unsure++
	}
}

func (c *client) shellEvents() {
	mark, faulted := c.mark(), c.plugins.watch("shell")
	request := c.Request(c.t, "POST", "/v1/shell/exec", c.shellCommand(mark), "Accept", "text/event-stream")
	if dropped, _ := c.drop(request); dropped {
		c.terminal.unsure++
		return
	}
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		c.t.Error(err)
		return
	}
	defer response.Body.Close()
	var streamed, all string
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		var event struct {
			Output  string
			Success bool
			Data    struct{ Output string }
		}
		all += lines.Text() + "\n"
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); !ok || json.Unmarshal([]byte(data), &event) != nil {
			continue
		}
		if streamed += event.Output; event.Success {
			c.ledger.set(mark, ran)
			if c.terminal.expect(c, mark, event.Data.Output); streamed != event.Data.Output {
				c.t.Errorf("the events differ from the result:\n%s", all)
			}
			return
		}
	}
	if c.terminal.unsure++; !faulted() {
		c.t.Errorf("%s: the events ended with no result: %s\n%s", mark, response.Status, all)
	}
}

// shellSocket types at a new terminal.
func (c *client) shellSocket() {
	mark, faulted := c.mark(), c.plugins.watch("shell")
	defer c.dispose("DELETE", "/v1/shell/sessions/"+mark, "shell")
	c.insist("POST", "/v1/shell/sessions/create", J{"id": mark}, "shell").OK()
	conn := c.dial("/v1/shell/ws?session_id="+mark, faulted)
	if conn == nil {
		return
	}
	defer conn.Close()
	// A crash can lose keys, and then no answer would come.
	done := make(chan struct{})
	defer close(done)
	go func() {
		for !faulted() {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	}()
	// The echo of the line does not contain what it prints.
	err := conn.WriteJSON(J{"type": "input", "data": fmt.Sprintf("echo %s >>ledger; echo \"<%[1]s $((++n))>\"\r", mark)})
	shown := ""
	for err == nil && !strings.Contains(shown, "<"+mark+" 1>") {
		var message struct {
			Type string
			Data any
		}
		if err = conn.ReadJSON(&message); message.Type == "output" {
			shown += fmt.Sprint(message.Data)
		} else if message.Type == "error" || message.Type == "session_id" && message.Data != mark {
			c.t.Errorf("%s: the terminal said %v", mark, message)
		}
	}
	if err == nil {
		c.ledger.set(mark, ran)
	} else if !faulted() {
		c.t.Errorf("%s: the terminal, after %q: %v", mark, shown, err)
	}
}

// mcp runs a command in the terminal that all MCP clients share.
func (c *client) mcp() {
	mark, faulted := c.mark(), c.plugins.watch("shell")
	call := J{"name": "sandbox_execute_bash", "arguments": J{"cmd": fmt.Sprintf("echo %s | tee -a ledger", mark), "timeout": 100}}
	r, ok := c.run(mark, "/mcp", J{"jsonrpc": "2.0", "id": mark, "method": "tools/call", "params": call})
	switch {
	case !ok:
	case r.At("result.isError") == true && crashed(r.Text("result.content.0.text"), []string{"shell"}) && faulted():
		c.ledger.set(mark, perhaps)
	case r.Text("id") != mark || r.Text("result.structuredContent.output") != mark+"\n":
		c.t.Errorf("%s: MCP answered %d %.1000s", mark, r.Status, r.Body)
	}
}
