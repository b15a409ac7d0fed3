package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	pingInterval = 30 * time.Second
	// maxScrollback is how much of the terminal's output a new socket is sent.
	maxScrollback = 256 << 10
)

// message is what goes out on a WebSocket, other than output.
type message[Data any] struct {
	Type string `json:"type"`
	Data Data   `json:"data"`
}

// seat is what a WebSocket remembers.
type seat struct {
	Session abi.Handle `json:"session"`
	Shell   abi.Handle `json:"shell"`
}

type attachInput struct {
	sessionPath
	Screen bool `json:"screen"`
}

// holdNotices has Ctrl-C withdraw a line that waits for approval. JSON has no other way to write that key.
var holdNotices = abi.HoldNotices{Prefix: `{"type":"held","data":`, Suffix: "}", Withdraw: `\u0003`}

func attach(t *pdk.Task, in attachInput) (any, error) {
	var s *session
	var err error
	if in.SessionID == "" {
		s, err = openSession(t, "", state{NoChange: defaultNoChange}, true)
	} else if s, err = pdk.FindSession[state](t, in.SessionID); err == nil {
		err = s.Pin()
	}
	if err != nil {
		return nil, err
	}
	shell, err := readyShell(t, s)
	if err != nil {
		return nil, err
	}
	pipe := abi.PipeArgs{Log: s.Stdout, As: abi.AsText, Prefix: `{"type":"output","data":`, Suffix: "}", Until: shell.Handle}
	if in.Screen {
		pipe.Screen = &abi.Repaints{Proc: shell.Handle, Prefix: `{"type":"screen","data":`, Suffix: "}"}
		pipe.Pace = &abi.Pace{Ask: `{"type":"sync"}`, Answer: `{"type":"synced"}`}
	} else if pipe.From, err = scrollbackStart(t, shell.Stdout); err != nil {
		return nil, err
	}
	socket, err := t.AcceptWebSocketWith(abi.WebSocketArgs{Owner: s.Handle, Handler: "message", Holds: &holdNotices}, seat{Session: s.Handle, Shell: shell.Handle})
	if err != nil {
		return nil, err
	}
	err = errors.Join(socket.Send(message[string]{"session_id", s.Name}), socket.Send(message[string]{"ready", "Terminal ready"}))
	if err == nil {
		pipe.Stream = socket.Handle
		_, err = pdk.Do(t, abi.StreamPipe, pipe)
	}
	if err == nil {
		err = schedulePing(t, socket.Handle)
	}
	if err != nil {
		_ = socket.Close() // the first error is the one to tell
	}
	return nil, err
}

// scrollbackStart returns where a replay starts: at a line, if it can.
func scrollbackStart(t *pdk.Task, log abi.Log) (int64, error) {
	from := max(log.Start, log.End-maxScrollback)
	if from == 0 {
		return 0, nil
	}
	at, err := search(t, abi.FindArgs{Log: log.Handle, From: from, To: from + maxScrollback/4, Any: []string{"\n"}})
	return max(from, at+1), err
}

func schedulePing(t *pdk.Task, socket abi.Handle) error {
	_, err := t.Subscribe(abi.SubscribeArgs{Handler: "ping", Owner: socket, Timeout: pdk.Millis(pingInterval)}, socket)
	return err
}

func ping(t *pdk.Task, socket abi.Handle, _ abi.Fired) error {
	if err := t.Stream(socket).Send(message[int64]{"ping", t.Date().UnixMilli()}); err != nil {
		return err
	}
	return schedulePing(t, socket)
}

// onMessage answers a message that it cannot act on, and keeps the socket open.
func onMessage(t *pdk.Task, at seat, from pdk.Stream, data []byte) error {
	if err := at.handle(t, from, data); err != nil {
		return from.Send(message[string]{"error", err.Error()})
	}
	return nil
}

func (at seat) handle(t *pdk.Task, from pdk.Stream, data []byte) error {
	var m message[json.RawMessage]
	if json.Unmarshal(data, &m) != nil {
		return errors.New(`a message must be JSON like {"type":"input","data":"ls\n"}`)
	}
	switch m.Type {
	case "input":
		var input string
		if json.Unmarshal(m.Data, &input) != nil {
			return errors.New("the data of input must be a string")
		}
		return at.input(t, from, input)
	case "resize":
		var size abi.Size
		if json.Unmarshal(m.Data, &size) != nil {
			return errors.New(`the data of resize must be like {"cols":80,"rows":24}`)
		}
		s, err := pdk.GetSession[state](t, at.Session)
		if err != nil {
			return err
		}
		return setViewerSize(t, s, viewer{from.Handle, size})
	case "ping":
		return from.Send(message[int64]{"pong", t.Date().UnixMilli()})
	case "pong":
		return nil
	}
	return fmt.Errorf("there is no message type %.32q; use input, resize or pong", m.Type)
}

func (at seat) input(t *pdk.Task, from pdk.Stream, input string) error {
	s, err := pdk.GetSession[state](t, at.Session)
	if err != nil {
		return err
	}
	shell := t.Process(at.Shell)
	// Only a line's end needs the shell's status, so other keys are spared the call.
	if pressesEnter(input) {
		if err := shell.Refresh(); err != nil {
			return err
		}
	}
	if err := typeInput(t, s, shell, input); err != nil {
		return err
	}
	// Until the session changes, [typeInput] has nothing more to note but a line's end.
	_, err = pdk.Do(t, abi.StreamFeed, abi.FeedArgs{
		Stream: from.Handle, Proc: at.Shell, Prefix: `{"type":"input","data":`, Suffix: "}", Except: "\r\n", Until: []abi.Condition{s.Changed()},
	})
	return err
}
