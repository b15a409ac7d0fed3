package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/stored"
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
	status int
	cause  error
}

func (e *statusError) Error() string { return e.cause.Error() }

func (e *statusError) Unwrap() error { return e.cause }

// Failure returns an error that is answered with an HTTP status.
func Failure(status int, format string, args ...any) error {
	return &statusError{status: status, cause: fmt.Errorf(format, args...)}
}

// ExplainUpload returns the error of a [Route] with Upload, as a 413 if its body was too large.
func ExplainUpload(err error) error {
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return Failure(http.StatusRequestEntityTooLarge, "the archive is larger than %v, which is limits.upload", config.Size(large.Limit))
	}
	return err
}

// Fail answers with an error, as a route of the host's would.
func Fail(w http.ResponseWriter, r *http.Request, err error) { (&client{w: w, r: r}).fail(err) }

func encode(w io.Writer, body any) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(body)
}

func (c *client) json(status int, body any) {
	c.Reply(status, nil, func(w io.Writer) error { return encode(w, body) })
}

func statusOf(err error) int {
	if own, ok := errors.AsType[*statusError](err); ok {
		return own.status
	} else if _, ok := errors.AsType[*manifest.InputError](err); ok {
		return http.StatusUnprocessableEntity
	} else if known, ok := errors.AsType[*image.Error](err); ok {
		return known.HTTPStatus()
	} else if _, full := errors.AsType[*stored.FullError](err); full {
		return http.StatusInsufficientStorage
	}
	return abi.CodeOf(err).HTTPStatus()
}

func (c *client) fail(err error) {
	if c.failure = err; c.status != 0 {
		return
	}
	status, reply := statusOf(err), envelope{outcome: outcome{Message: err.Error()}}
	if bad, ok := errors.AsType[*manifest.InputError](err); ok {
		reply.Detail = bad.Fields
	}
	var body any = reply
	if c.errorBody != "" {
		body = c.errorBody.Fill(status, err.Error())
	}
	// With a length the reply is whole once it is flushed; see [client.refuse].
	var text bytes.Buffer
	_ = encode(&text, body) // cannot fail
	c.Reply(status, map[string]string{"Content-Length": strconv.Itoa(text.Len())}, func(w io.Writer) error {
		_, err := text.WriteTo(w)
		return err
	})
}
