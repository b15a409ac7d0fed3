package image

import (
	"errors"
	"net/http"

	"github.com/sandhost/sandhost/abi"
)

// Error is a failure whose HTTP status says more than its [abi.Code], which is what a plugin sees.
type Error struct {
	status int
	cause  error
}

func (e *Error) Error() string { return e.cause.Error() }

// Unwrap returns an [abi.Error].
func (e *Error) Unwrap() error { return e.cause }

// HTTPStatus is the status to answer with.
func (e *Error) HTTPStatus() int { return e.status }

func failure(status int, code abi.Code, format string, args ...any) error {
	return &Error{status, abi.Errorf(code, format, args...)}
}

// badImage refuses an image or an archive for what it holds.
func badImage(format string, args ...any) error {
	return failure(http.StatusUnprocessableEntity, abi.CodeInvalid, format, args...)
}

// prefixed puts text before the message of an [Error]. It returns any other error as it is.
func prefixed(text string, err error) error {
	if known, ok := errors.AsType[*Error](err); ok {
		return failure(known.status, abi.CodeOf(known), "%s%v", text, known)
	}
	return err
}
