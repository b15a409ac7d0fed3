package abi

import (
	"bytes"
	"encoding/json"

	"github.com/sandhost/sandhost/abi/internal/quickjson"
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
func EncodeFrame[Head any](head Head, payload []byte) ([]byte, error) {
	frame, err := quickjson.Append(make([]byte, 0, 384+len(payload)), &head)
	if err != nil {
		return nil, Errorf(CodeInvalid, "encoding a frame: %v", err)
	}
	return append(append(frame, '\n'), payload...), nil
}

// DecodeFrame decodes the first line of frame into a zero *head and returns the
// rest, which shares frame's memory. A frame without a payload needs no newline.
func DecodeFrame[Head any](frame []byte, head *Head) (payload []byte, err error) {
	line, payload, _ := bytes.Cut(frame, []byte{'\n'})
	if err := json.Unmarshal(line, head); err != nil {
		return nil, Errorf(CodeInvalid, "the frame's first line is not the JSON that was expected: %v", err)
	}
	return payload, nil
}
