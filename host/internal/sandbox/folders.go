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

// CheckWorkspace says why a named sandbox cannot have its workspace at a path.
func CheckWorkspace(name string) error {
	top, _, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	switch {
	case !path.IsAbs(name) || path.Clean(name) != name || len(name) > 255 || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }):
		return errors.New(`must be a plain absolute path of up to 255 bytes, such as "/app"`)
	case slices.Contains([]string{"", "bin", "dev", "etc", "nix", "opt", "proc", "run", "sbin", "sys", "usr", "var"}, top), strings.HasPrefix(top, "lib"), name == "/home":
		return errors.New("must not be among the system's folders")
	}
	return nil
}
