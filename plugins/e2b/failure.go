package main

import (
	"errors"
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// failure is an error as the control API reports it. Code is the HTTP status.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (f *failure) Error() string { return f.Message }

func fail(status int, format string, args ...any) error {
	return &failure{Code: status, Message: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error { return fail(400, format, args...) }

func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	status := 500
	switch code := abi.CodeOf(err); code {
	case abi.CodeInvalid, abi.CodeUnsupported:
		status = 400
	case "", abi.CodeIO:
	default:
		status = code.HTTPStatus()
	}
	return &failure{Code: status, Message: err.Error()}
}

// route registers a handler whose result is the whole body of a reply with that
// status. With 204 there is no body; with 0 the handler has replied by itself.
func route[In any](name string, status int, handle func(*pdk.Task, In) (any, error)) {
	pdk.Route(name, func(t *pdk.Task, in In) (none abi.None, _ error) {
		body, err := handle(t, in)
		switch {
		case err != nil:
			f := failureOf(err)
			if t.ReplyJSON(f.Code, f) != nil {
				return none, err
			}
		case status == 204:
			return none, t.ReplyBytes(abi.ReplyArgs{Status: status, Headers: map[string]string{"Content-Type": "text/plain"}}, nil)
		case status != 0:
			return none, t.ReplyJSON(status, body)
		}
		return none, nil
	})
}

// refuse registers a handler for a part of the API that has no meaning here.
func refuse(name, why string) {
	route(name, 0, func(*pdk.Task, abi.None) (any, error) { return nil, badRequest("%s", why) })
}
