package abi

import (
	"bytes"
	"encoding/json"
)

// Call is the head of a frame that asks the host for an operation.
type Call[Args any] struct {
	Op   string `json:"op"`
	Task uint64 `json:"task"`
	Args Args   `json:"args"`
}

// Result is the head of the frame that answers a [Call]. Exactly one field is
// set. Any operation but [TaskDone] may be pending: its result then follows in
// an [EventResult] that carries the same number.
type Result[Out any] struct {
	OK      *Out   `json:"ok,omitempty"`
	Error   *Error `json:"error,omitempty"`
	Pending uint64 `json:"pending,omitempty"`
}

// EncodeFrame returns head as one line of JSON, a newline, and payload as it is.
func EncodeFrame(head any, payload []byte) ([]byte, error) {
	var buf bytes.Buffer
	buf.Grow(256 + len(payload))
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(head); err != nil {
		return nil, Errorf(CodeInvalid, "encoding a frame: %v", err)
	}
	buf.Write(payload)
	return buf.Bytes(), nil
}

// DecodeFrame decodes the first line of frame into head and returns the rest,
// which shares frame's memory. A frame without a payload needs no newline.
func DecodeFrame(frame []byte, head any) ([]byte, error) {
	line, payload, _ := bytes.Cut(frame, []byte{'\n'})
	if err := json.Unmarshal(line, head); err != nil {
		return nil, Errorf(CodeInvalid, "a frame must start with one line of JSON: %v", err)
	}
	return payload, nil
}
