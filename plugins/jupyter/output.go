package main

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The names of streams.
const (
	stdout = "stdout"
	stderr = "stderr"
)

// output is one entry of a reply's outputs, as a notebook would store it.
type output struct {
	Type           string    `json:"output_type"`
	Name           string    `json:"name,omitempty"`
	Text           *pdk.Text `json:"text,omitempty"`
	Data           value     `json:"data,omitempty"`
	Metadata       value     `json:"metadata,omitempty"`
	ExecutionCount value     `json:"execution_count,omitempty"`
	Ename          value     `json:"ename,omitempty"`
	Evalue         value     `json:"evalue,omitempty"`
	Traceback      []string  `json:"traceback,omitempty"`
	// MsgID names the execute that a late output belongs to.
	MsgID string `json:"msg_id,omitempty"`
	// DisplayID is set only in events, where a later one may update the display.
	DisplayID string `json:"display_id,omitempty"`

	displayID string
	// widget is the Output widget that captured it, if any.
	widget string
	// size is what it counts against max_output.
	size int
	// logs hold its large frames.
	logs []abi.Handle
	// tail is text that follows Text's parts.
	tail []byte
}

// isInterrupt reports whether the output is the error that an interrupt raises in Python.
func (o *output) isInterrupt() bool {
	name, _ := o.Ename.(json.RawMessage)
	return string(name) == `"KeyboardInterrupt"` || string(name) == `"CancelledError"`
}

// value is a [json.RawMessage], or a [pdk.Text] for the host to splice in.
type value any

func inline(raw json.RawMessage) value {
	if raw == nil {
		return nil
	}
	// Python writes a file name that is not UTF-8 with its very bytes.
	raw = bytes.ToValidUTF8(raw, []byte("\uFFFD"))
	// JavaScript writes a lone surrogate as an escape, for which strict clients
	// would refuse the whole reply. Decoding replaces it.
	if bytes.Contains(raw, []byte(`\ud`)) || bytes.Contains(raw, []byte(`\uD`)) {
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.UseNumber()
		var decoded any
		if decoder.Decode(&decoded) == nil {
			raw, _ = json.Marshal(decoded) // what was decoded encodes
		}
	}
	return raw
}

// richOutput describes an execute_result or display_data, or is nil for a malformed one.
func richOutput(t *pdk.Task, kind string, c content) *output {
	out := &output{Type: kind, size: c.Size}
	if c.Log != "" {
		out.logs = []abi.Handle{c.Log}
		out.Data, out.Metadata = c.member("data", abi.AsRaw), c.member("metadata", abi.AsRaw)
		if kind == "execute_result" {
			out.ExecutionCount = c.member("execution_count", abi.AsRaw)
		} else {
			out.displayID = stringMember(c.peek(t, "transient"), "display_id")
		}
		return out
	}
	var rich struct {
		Data           json.RawMessage `json:"data"`
		Metadata       json.RawMessage `json:"metadata"`
		ExecutionCount json.RawMessage `json:"execution_count"`
		Transient      json.RawMessage `json:"transient"`
	}
	if !decodeQuickly(t, c, &rich) {
		return nil
	}
	out.Data, out.Metadata, out.ExecutionCount = inline(rich.Data), inline(rich.Metadata), inline(rich.ExecutionCount)
	out.displayID = stringMember(rich.Transient, "display_id")
	return out
}

// errorOutput describes an exception. Of a huge one it keeps both ends of the message.
func errorOutput(t *pdk.Task, c content) *output {
	var raised struct {
		Ename     json.RawMessage `json:"ename"`
		Evalue    json.RawMessage `json:"evalue"`
		Traceback []string        `json:"traceback"`
	}
	switch {
	case c.decode(t, &raised):
		c.release(t)
		return &output{Type: "error", Ename: inline(raised.Ename), Evalue: inline(raised.Evalue), Traceback: raised.Traceback, size: c.Size}
	case c.Log == "":
		return nil
	}
	return &output{
		Type: "error", Ename: c.member("ename", abi.AsText).Cut(maxPeek), Evalue: c.member("evalue", abi.AsText).Cut(abi.InlineFrame),
		Traceback: []string{fmt.Sprintf("[the traceback is left out: the error has %d bytes, and the limit is %d]", c.Size, maxDecoded)},
		size:      abi.InlineFrame, logs: []abi.Handle{c.Log},
	}
}

// failureOutput tells of something that befell the kernel, where clients look for errors.
func failureOutput(name, text string) *output {
	return &output{Type: "error", Ename: pdk.Literal(name), Evalue: pdk.Literal(text), Traceback: []string{name + ": " + text}}
}

func streamOutput(name, text string) *output {
	return &output{Type: "stream", Name: name, Text: new(pdk.Literal(text))}
}
