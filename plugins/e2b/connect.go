package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// This file has the Connect protocol, with JSON messages, in which the SDKs call envd.

const (
	// rpcEndFlag marks the last message of a stream.
	rpcEndFlag = 2
	// rpcKeepAlive is under the idle timeouts of common proxies, and the 50 seconds that the SDKs ask for.
	rpcKeepAlive = 25 * time.Second
)

var rpcStreamHeaders = map[string]string{"Content-Type": "application/connect+json", "X-Accel-Buffering": "no"}

// rpcError is an error with one of Connect's codes.
type rpcError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *rpcError) Error() string { return e.Message }

func rpcErrorf(code, format string, args ...any) *rpcError {
	return &rpcError{Code: code, Message: fmt.Sprintf(format, args...)}
}

func rpcInvalid(format string, args ...any) error {
	return rpcErrorf("invalid_argument", format, args...)
}

var rpcStatuses = map[string]int{
	"invalid_argument": 400, "failed_precondition": 400, "unauthenticated": 401, "permission_denied": 403, "not_found": 404, "already_exists": 409,
	"resource_exhausted": 429, "canceled": 499, "internal": 500, "data_loss": 500, "unimplemented": 501, "unavailable": 503, "deadline_exceeded": 504,
}

func errnoOf(err error) string {
	if e, ok := errors.AsType[*abi.Error](err); ok {
		return e.ErrnoName
	}
	return ""
}

func rpcErrorOf(err error) *rpcError {
	if e, ok := errors.AsType[*rpcError](err); ok {
		return e
	}
	code := "internal"
	switch errnoOf(err) {
	case "EACCES", "EPERM", "EROFS":
		code = "permission_denied"
	case "EISDIR", "ENOTDIR", "EINVAL", "ELOOP", "ENAMETOOLONG", "E2BIG":
		code = "invalid_argument"
	case "EEXIST", "ENOTEMPTY":
		code = "already_exists"
	}
	switch abi.CodeOf(err) {
	case abi.CodeInvalid:
		code = "invalid_argument"
	case abi.CodeNotFound, abi.CodeBadHandle:
		code = "not_found"
	case abi.CodeDenied:
		code = "permission_denied"
	case abi.CodeClosed, abi.CodeConflict, abi.CodeUnavailable: // to the SDKs, "unavailable" means that the sandbox is gone
		code = "failed_precondition"
	case abi.CodeLimit:
		code = "resource_exhausted"
	case abi.CodeTimeout:
		code = "deadline_exceeded"
	case abi.CodeCancelled:
		code = "canceled"
	case abi.CodeUnsupported:
		code = "unimplemented"
	}
	return &rpcError{Code: code, Message: err.Error()}
}

// unary registers a method with one message each way. A nil result is the empty message.
func unary[In any](name string, handle func(*pdk.Task, In) (any, error)) {
	pdk.Route(name, func(t *pdk.Task, in In) (none abi.None, _ error) {
		body, err := handle(t, in)
		if err != nil {
			e := rpcErrorOf(err)
			return none, t.ReplyJSON(rpcStatuses[e.Code], e)
		} else if body == nil {
			body = none
		}
		return none, t.ReplyJSON(200, body)
	})
}

// streaming registers a method whose reply is a stream. The handler replies by itself, unless it fails first.
func streaming[In any](name string, handle func(*pdk.Task, In) error) {
	pdk.Route(name, func(t *pdk.Task, in In) (none abi.None, _ error) {
		err := handle(t, in)
		if err == nil {
			return none, nil
		}
		end, err := json.Marshal(rpcEnd{rpcErrorOf(err)})
		if err != nil {
			return none, err
		}
		return none, t.ReplyBytes(abi.ReplyArgs{Headers: rpcStreamHeaders}, appendMessage(nil, rpcEndFlag, string(end)))
	})
}

// rpcEnd is the last message of a stream.
type rpcEnd struct {
	Error *rpcError `json:"error,omitempty"`
}

func appendPrefix(body []byte, flags byte, size int) []byte {
	return binary.BigEndian.AppendUint32(append(body, flags), uint32(size))
}

func appendMessage(body []byte, flags byte, message string) []byte {
	return append(appendPrefix(body, flags, len(message)), message...)
}

// serveStream answers with a stream that outlives the task, and ends that with an error if begin fails.
func serveStream(t *pdk.Task, keepAlive string, begin func(pdk.Stream) error) error {
	stream, err := t.OpenStream(abi.StreamArgs{
		Headers: rpcStreamHeaders, Framing: abi.FramingPrefixed, KeepAlive: &abi.KeepAlive{After: pdk.Millis(rpcKeepAlive), Text: keepAlive},
	})
	if err != nil {
		return err
	}
	if err := begin(stream); err != nil {
		return endStream(stream, rpcErrorOf(err))
	}
	return nil
}

// endStream sends what the stream's pipes hold and then its last message, and closes it.
func endStream(stream pdk.Stream, failure *rpcError) error {
	_ = stream.SendWith(abi.SendArgs{Flags: rpcEndFlag, Drain: true}, rpcEnd{failure}) // the client may have gone
	return stream.Close()
}

// rpcTimeout returns the milliseconds that the client allows the call, or 0 for no limit.
func rpcTimeout(t *pdk.Task) (int64, error) {
	text := t.Request().Headers["connect-timeout-ms"]
	if text == "" {
		return 0, nil
	}
	millis, err := strconv.ParseInt(text, 10, 64)
	if err != nil || millis < 0 {
		return 0, rpcInvalid("Connect-Timeout-Ms is %.32q, which is no number of milliseconds", text)
	}
	return millis, nil
}

func rpcTimedOut() *rpcError { return rpcErrorf("deadline_exceeded", "the timeout has passed") }
