package sandbox

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// Where a confined sandbox has its own files.
const (
	Home           = "/home/user"
	UsualWorkspace = "/workspace"
)

// OwnFolders lists the folders that every confined sandbox has for its own files.
func OwnFolders(workspace string) []string { return []string{workspace, Home, "/tmp", "/var/tmp"} }

// CheckWorkspace says why a named sandbox on the host's system cannot have its workspace at a path.
func CheckWorkspace(name string) error {
	top, _, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	if err := CheckImageWorkspace(name); err != nil {
		return err
	} else if slices.Contains([]string{"bin", "etc", "nix", "opt", "sbin", "usr", "var"}, top) || strings.HasPrefix(top, "lib") || name == "/home" {
		return errSystemFolder
	}
	return nil
}

// CheckImageWorkspace is [CheckWorkspace] for a sandbox with a system of its own, which can work in a folder such as /usr/src/app.
func CheckImageWorkspace(name string) error {
	top, _, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	switch {
	case !path.IsAbs(name) || path.Clean(name) != name || len(name) > 255 || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }):
		return errors.New(`must be a plain absolute path of up to 255 bytes, such as "/app"`)
	case slices.Contains([]string{"", "dev", "proc", "run", "sys"}, top):
		return errSystemFolder
	}
	return nil
}

var errSystemFolder = errors.New("must not be among the system's folders")
