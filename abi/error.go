package abi

import (
	"errors"
	"fmt"
)

// Code classifies a failed operation.
type Code string

// The codes with which an operation can fail.
const (
	CodeInvalid     Code = "invalid"     // a malformed frame, or arguments that make no sense
	CodeUnsupported Code = "unsupported" // this host or sandbox has no such operation
	CodeDenied      Code = "denied"      // the plugin lacks the grant
	CodeBadHandle   Code = "bad_handle"  // not an open handle of this plugin, sandbox and kind
	CodeNotFound    Code = "not_found"   // no such session, key, file, plugin or language
	CodeConflict    Code = "conflict"    // the thing is not in the state that the operation needs
	CodeClosed      Code = "closed"      // the other end has gone
	CodeLimit       Code = "limit"       // a stated limit was reached
	CodeTimeout     Code = "timeout"     // the time allowed has passed
	CodeCancelled   Code = "cancelled"   // the task's client has gone
	CodeUnavailable Code = "unavailable" // a runtime is not installed, or a plugin is down
	CodeIO          Code = "io"          // the operating system refused
)

// Error is the failure of an operation.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Errno and ErrnoName, such as "ENOENT", are the system's reason, if it gave one.
	Errno     int    `json:"errno,omitempty"`
	ErrnoName string `json:"errno_name,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an [*Error] with a formatted message.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the [*Error] in err's chain, or "" if it has none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// HTTPStatus is the status that tells a client of a failure with this code.
func (c Code) HTTPStatus() int {
	switch c {
	case CodeInvalid:
		return 400
	case CodeDenied:
		return 403
	case CodeNotFound:
		return 404
	case CodeConflict, CodeClosed, CodeBadHandle:
		return 409
	case CodeLimit:
		return 429
	case CodeCancelled:
		return 499
	case CodeUnsupported:
		return 501
	case CodeUnavailable:
		return 503
	case CodeTimeout:
		return 504
	default:
		return 500
	}
}
