package soak_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/abi"
)

func (c *client) bash() {
	mark, code := c.mark(), c.random.IntN(100)
	body := J{"command": fmt.Sprintf("echo %s | tee -a ledger; cat >&2; exit %d", mark, code), "stdin": "é" + mark}
	if c.random.IntN(4) > 0 {
		body["session_id"] = c.name
	}
	if r, ok := c.run(mark, "/v1/bash/exec", body, "bash"); ok {
		r.OK(J{"stdout": mark + "\n", "stderr": "é" + mark, "exit_code": code})
	}
}

// bashFlood prints enough to go to disk.
func (c *client) bashFlood() {
	mark, lines := c.mark(), 20_000+c.random.IntN(50_000)
	body := J{"command": fmt.Sprintf("echo %s >>ledger; yes %[1]s | head -n %d", mark, lines), "max_output_length": 0}
	if r, ok := c.run(mark, "/v1/bash/exec", body, "bash"); ok {
		r.OK(J{"stdout": strings.Repeat(mark+"\n", lines)})
	}
}

// background starts a command in a new session, and gives its names to use.
func (c *client) background(command string, use func(session, id string)) {
	mark := c.mark()
	defer c.dispose("POST", "/v1/bash/sessions/"+mark+"/close", "bash")
	body := J{"session_id": mark, "command": fmt.Sprintf("echo %s >>ledger; %s", mark, command), "async_mode": true}
	if r, ok := c.try("POST", "/v1/bash/exec", body, "bash"); ok && r.OK().Status == http.StatusOK {
		use(mark, r.Text("data.command_id"))
		c.ledger.set(mark, ran)
	}
}

// bashStdin feeds cat in pieces, some of them twice, and reads them back by offset.
func (c *client) bashStdin() {
	c.background("cat", func(session, id string) {
		data := c.noise(1 + c.random.IntN(200<<10))
		for offset := 0; offset < len(data); {
			end := min(len(data), offset+1+c.random.IntN(100<<10))
			body := J{"session_id": session, "command_id": id, "offset": offset, "encoding": "base64", "input": data[offset:end]}
			c.drop(c.Request(c.t, "POST", "/v1/bash/write", body))
			c.insist("POST", "/v1/bash/write", body, "bash").OK(J{"offset": end})
			offset = end
		}
		var echoed []byte
		for len(echoed) < len(data) && !c.t.Failed() {
			body := J{"session_id": session, "command_id": id, "offset": len(echoed), "encoding": "base64", "wait": true}
			piece, _ := base64.StdEncoding.DecodeString(c.insist("POST", "/v1/bash/output", body, "bash").OK().Text("data.stdout"))
			echoed = append(echoed, piece...)
		}
		if !bytes.Equal(echoed, data) && !c.t.Failed() {
			c.t.Errorf("%s: cat gave back other bytes", session)
		}
	})
}

func (c *client) bashKill() {
	c.background("setsid sleep 600 & echo up; sleep 600", func(session, id string) {
		target := J{"session_id": session, "command_id": id, "wait": true}
		c.insist("POST", "/v1/bash/output", target, "bash").OK(J{"stdout": "up\n"})
		c.drop(c.Request(c.t, "POST", "/v1/bash/output", J{"session_id": session, "offset": 3, "wait": true}))
		if r, ok := c.try("POST", "/v1/bash/kill", target, "bash"); ok {
			r.OK()
			c.insist("POST", "/v1/bash/output", target, "bash").OK(J{"command.status": "killed"})
		}
	})
}

// dial returns nil if a crash of the plugin has kept the WebSocket from opening.
func (c *client) dial(path string, faulted func() bool) *websocket.Conn {
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(c.URL, "http")+path, nil)
	if response != nil {
		_ = response.Body.Close()
	}
	if err != nil {
		if response == nil || response.StatusCode != http.StatusInternalServerError || !faulted() {
			c.t.Errorf("%s: %v: %v", path, err, response)
		}
		return nil
	}
	_ = conn.NetConn().SetDeadline(time.Now().Add(patience))
	return conn
}

// bashSocket streams through cat, and resumes after it has cut the connection.
func (c *client) bashSocket() {
	c.background("cat", func(session, id string) {
		data := c.noise(1 + c.random.IntN(400<<10))
		var echoed []byte
		for goal := c.random.IntN(len(data)); len(echoed) < len(data) && !c.t.Failed(); goal = len(data) {
			faulted := c.plugins.watch("bash")
			conn := c.dial(fmt.Sprintf("/v1/bash/ws?session_id=%s&command_id=%s&offset=%d", session, id, len(echoed)), faulted)
			if conn == nil {
				continue
			}
			err := conn.WriteMessage(websocket.BinaryMessage, append(abi.AppendHead(nil, abi.ChannelStdin, 0), data...))
			for err == nil && len(echoed) < goal {
				var message []byte
				_, message, err = conn.ReadMessage()
				if channel, offset, piece, ok := abi.CutHead(message); ok && channel == abi.ChannelStdout && offset == int64(len(echoed)) {
					echoed = append(echoed, piece...)
				} else if err == nil && channel != abi.ChannelStdin {
					c.t.Errorf("%s: after %d bytes came %.100q", session, len(echoed), message)
				}
			}
			if _ = conn.Close(); err != nil && !faulted() {
				c.t.Errorf("%s: the WebSocket: %v", session, err)
			}
		}
		if !bytes.Equal(echoed, data) && !c.t.Failed() {
			c.t.Errorf("%s: the WebSocket gave back other bytes", session)
		}
	})
}
