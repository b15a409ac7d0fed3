package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

type outcome struct {
	Success bool    `json:"success"`
	Message string  `json:"message"`
	Hint    *string `json:"hint"`
}

// envelope is the shape of the host's own replies, as of its plugins'.
type envelope struct {
	outcome
	Data   any                   `json:"data"`
	Detail []manifest.FieldError `json:"detail,omitempty"`
}

func success(data any) envelope {
	return envelope{outcome: outcome{Success: true, Message: "Operation successful"}, Data: data}
}

// statusError is an error with an HTTP status of its own.
type statusError struct {
	status  int
	message string
}

func (e *statusError) Error() string { return e.message }

// Failure returns an error that is answered with an HTTP status.
func Failure(status int, format string, args ...any) error {
	return &statusError{status: status, message: fmt.Sprintf(format, args...)}
}

func (c *client) json(status int, body any) {
	c.Reply(status, nil, func(w io.Writer) error {
		enc := json.NewEncoder(w)
		enc.SetEscapeHTML(false)
		return enc.Encode(body)
	})
}

func (c *client) fail(err error) {
	if c.failure = err; c.status != 0 {
		return
	}
	status, reply := abi.CodeOf(err).HTTPStatus(), envelope{outcome: outcome{Message: err.Error()}}
	if own, ok := errors.AsType[*statusError](err); ok {
		status = own.status
	} else if bad, ok := errors.AsType[*manifest.InputError](err); ok {
		status, reply.Detail = http.StatusUnprocessableEntity, bad.Fields
	}
	if c.errorBody != "" {
		c.json(status, c.errorBody.Fill(status, err.Error()))
		return
	}
	c.json(status, reply)
}
