package main

import (
	"errors"
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// failure is an error as the API reports it. The SDKs act on its status: they
// send a request again after a 429 or 5xx, and after a 410 they resume the
// sandbox first.
type failure struct {
	status       int
	Code         string `json:"code"`
	Message      string `json:"message"`
	BytesWritten *int64 `json:"bytesWritten,omitempty"`
}

func (f *failure) Error() string { return f.Message }

func fail(status int, code, format string, args ...any) *failure {
	return &failure{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error { return fail(400, "bad_request", format, args...) }

func unsupported(format string, args ...any) error { return fail(400, "unsupported", format, args...) }

func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if f, ok := errors.AsType[*pdk.Failure](err); ok {
		return fail(400, "bad_request", "%v", f)
	}
	switch code := abi.CodeOf(err); code {
	case abi.CodeInvalid:
		return fail(400, "bad_request", "%v", err)
	case abi.CodeUnsupported:
		return fail(400, "unsupported", "%v", err)
	case abi.CodeDenied:
		return fail(403, "forbidden", "%v", err)
	case "", abi.CodeIO:
		return fail(500, "internal_server_error", "%v", err)
	default:
		return fail(code.HTTPStatus(), string(code), "%v", err)
	}
}

// route registers a handler whose result is the whole body, or nil if it has replied by itself.
func route[In any](name string, handle func(*pdk.Task, In) (any, error)) {
	pdk.Route(name, func(t *pdk.Task, in In) (none abi.None, _ error) {
		body, err := handle(t, in)
		if err == nil && body != nil {
			return none, t.ReplyJSON(200, body)
		} else if err == nil {
			return none, nil
		}
		f := failureOf(err)
		if t.ReplyJSON(f.status, map[string]*failure{"error": f}) != nil {
			return none, err
		}
		return none, nil
	})
}

func refuse(name, why string) {
	route(name, func(*pdk.Task, abi.None) (any, error) { return nil, unsupported("%s", why) })
}
