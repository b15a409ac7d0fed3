package pdk

import (
	"errors"

	"github.com/sandhost/sandhost/abi"
)

// Scratch makes a private folder, which is removed when its owner closes.
func (t *Task) Scratch(owner abi.Handle) (abi.Scratch, error) {
	return Do(t, abi.FSScratch, abi.HandleArgs{Handle: owner})
}

// Stat describes a file, following symlinks.
func (t *Task) Stat(path string) (abi.FileInfo, error) {
	return Do(t, abi.FSStat, abi.PathArgs{Path: path})
}

// IsDenied reports whether the file system keeps the task's user from reaching a path.
func (t *Task) IsDenied(path string) bool {
	_, err := t.Stat(path)
	e, ok := errors.AsType[*abi.Error](err)
	return ok && e.ErrnoName == "EACCES"
}

// ReadFile returns a whole file of up to 8 MiB.
func (t *Task) ReadFile(path string) ([]byte, error) {
	info, data, err := Exchange(t, abi.FSRead, abi.FileReadArgs{Path: path}, nil)
	if err == nil && info.Size > int64(len(data)) {
		return nil, abi.Errorf(abi.CodeLimit, "%s is %d bytes, more than one read returns", path, info.Size)
	}
	return data, err
}

// WriteFile replaces a file, whole or not at all, and makes its parent folders.
func (t *Task) WriteFile(path string, data []byte) error {
	_, _, err := Exchange(t, abi.FSWrite, abi.FileWriteArgs{Path: path}, data)
	return err
}

// Dir checks a folder that a request's field names, and returns its real path.
// An empty path is the workspace. A bad one is an [Invalid] error.
func (t *Task) Dir(field, path string) (string, error) {
	info, err := t.Stat(path)
	switch code := abi.CodeOf(err); {
	case code == abi.CodeNotFound:
		return "", Invalid(field, "the directory %s does not exist", path)
	case code == abi.CodeIO || code == abi.CodeInvalid:
		return "", Invalid(field, "%v", err)
	case err != nil:
		return "", err
	case info.Type != abi.TypeDir:
		return "", Invalid(field, "%s is not a directory", path)
	}
	return info.Path, nil
}
