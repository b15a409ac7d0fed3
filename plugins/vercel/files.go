package main

import (
	"errors"
	"path"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type fileInput struct {
	Session   string `json:"session_id"`
	Path      string `json:"path"`
	Cwd       string `json:"cwd"`
	Recursive bool   `json:"recursive"`
}

// name is absolute, or relative to the workspace.
func (in fileInput) name() string {
	if in.Cwd == "" || path.IsAbs(in.Path) {
		return in.Path
	}
	return in.Cwd + "/" + in.Path
}

// fileError keeps the system's refusals from looking like the server's failures, which the SDKs retry.
func fileError(err error) error {
	if e, ok := errors.AsType[*abi.Error](err); ok && e.Code == abi.CodeIO {
		return fail(400, "file_error", "%v", err)
	}
	return err
}

func mkdir(t *pdk.Task, in fileInput) (any, error) {
	if err := enter(t, in.Session); err != nil {
		return nil, err
	}
	name := in.name()
	if !in.Recursive {
		if _, err := t.Stat(path.Dir(path.Clean(name))); abi.CodeOf(err) == abi.CodeNotFound {
			// The Python SDK looks for these words.
			return nil, fail(400, "file_error", "cannot create the directory %s: No such file or directory", name)
		} else if _, err := t.Stat(name); err == nil {
			return nil, fail(400, "file_error", "cannot create the directory %s: File exists", name)
		}
	}
	done, err := pdk.Do(t, abi.FSMkdir, abi.PathArgs{Path: name})
	return done, fileError(err)
}

func readFile(t *pdk.Task, in fileInput) (any, error) {
	if err := enterForRead(t, in.Session); err != nil {
		return nil, err
	}
	return nil, fileError(t.ReplyFile(abi.FileReplyArgs{Path: in.name()}))
}

// enterForRead never says 404, which the SDKs would take for a missing file.
func enterForRead(t *pdk.Task, session string) error {
	err := enter(t, session)
	if err != nil && failureOf(err).status == 404 {
		return fail(410, "sandbox_stopped", "%v", err)
	}
	return err
}

func writeFiles(t *pdk.Task, in fileInput) (any, error) {
	if err := enter(t, in.Session); err != nil {
		return nil, err
	}
	_, err := pdk.Do(t, abi.FSUnpack, abi.PathArgs{Path: t.Request().Headers["x-cwd"]})
	return abi.None{}, fileError(err)
}
