package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// failure is the contract's FileOperationError.
type failure struct {
	Path      string  `json:"path"`
	Operation string  `json:"operation"`
	Message   string  `json:"message"`
	Type      string  `json:"error_type"`
	Retryable bool    `json:"retryable"`
	Errno     *int    `json:"errno"`
	ErrnoName *string `json:"errno_name"`
	// Exception is what Python raises for Errno. AIO's clients may go by it.
	Exception *string `json:"exception_type"`
}

func (f *failure) Error() string { return f.Message }

func fail(kind, format string, args ...any) error {
	return &failure{Type: kind, Message: fmt.Sprintf(format, args...)}
}

var errnoTypes = map[string]string{
	"ENOENT": "not_found", "EACCES": "permission_denied", "EPERM": "permission_denied", "EEXIST": "already_exists",
	"EISDIR": "invalid_target", "ENOTDIR": "invalid_target", "EINVAL": "invalid_target", "ENXIO": "invalid_target",
	"ENAMETOOLONG": "invalid_path", "ELOOP": "invalid_path", "EILSEQ": "invalid_path", "EROFS": "read_only_filesystem",
	"ENOSPC": "no_space_left", "EDQUOT": "no_space_left", "EFBIG": "too_large",
	"EMFILE": "limit", "ENFILE": "limit", "EBUSY": "conflict", "EAGAIN": "conflict",
}

var pythonExceptions = map[string]string{
	"ENOENT": "FileNotFoundError", "EACCES": "PermissionError", "EPERM": "PermissionError", "EEXIST": "FileExistsError",
	"EISDIR": "IsADirectoryError", "ENOTDIR": "NotADirectoryError", "EAGAIN": "BlockingIOError",
}

var codeTypes = map[abi.Code]string{
	abi.CodeNotFound: "not_found", abi.CodeDenied: "permission_denied", abi.CodeInvalid: "invalid_argument",
	abi.CodeConflict: "conflict", abi.CodeLimit: "limit", abi.CodeTimeout: "timeout", abi.CodeUnsupported: "unsupported",
}

// explain returns err as a failed file operation, or nil if the request itself is at fault.
func explain(err error) *failure {
	if own, ok := errors.AsType[*failure](err); ok {
		return own
	}
	e, ok := errors.AsType[*abi.Error](err)
	if !ok {
		return nil
	}
	f := &failure{Message: e.Message, Type: "io_error"}
	if kind, ok := errnoTypes[e.ErrnoName]; ok {
		f.Type = kind
	} else if kind, ok := codeTypes[e.Code]; ok {
		f.Type = kind
	}
	if e.Errno != 0 {
		f.Errno, f.ErrnoName, f.Exception = &e.Errno, &e.ErrnoName, new(cmp.Or(pythonExceptions[e.ErrnoName], "OSError"))
	}
	f.Retryable = f.Type == "conflict" || f.Type == "limit" || f.Type == "timeout" || e.Code == abi.CodeClosed
	return f
}

// request is an input that is about one path.
type request interface {
	about() (operation, path string)
}

// route registers a handler whose failed operations are answered with 200.
func route[In request, Out any](name string, handle func(*pdk.Task, In) (Out, error)) {
	pdk.Route(name, func(t *pdk.Task, in In) (Out, error) {
		out, err := handle(t, in)
		f := explain(err)
		if f == nil {
			return out, err
		}
		f.Operation, f.Path = in.about()
		suggestSudo(t, in, f)
		reply := t.Envelope(f)
		reply.Success, reply.Message = false, f.Message
		return out, t.ReplyJSON(200, reply)
	})
}

// withStatus gives an error an HTTP status, for the routes that answer with one.
// What a path leads to is the client's choice, so none is a 5xx.
func withStatus(err error) error {
	f := explain(err)
	if f == nil {
		return err
	}
	status, ok := map[string]int{"not_found": 404, "permission_denied": 403, "conflict": 409, "limit": 429}[f.Type]
	if !ok {
		status = 400
	}
	return pdk.Fail(status, "%s", f.Message)
}
