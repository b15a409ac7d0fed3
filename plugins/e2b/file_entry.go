package main

import (
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// metadataPrefix starts the names of the extended attributes that hold a file's metadata.
	metadataPrefix = "user.e2b."
	// describedAtOnce is the limit of [abi.FSDescribe].
	describedAtOnce = 1000
)

// entryInfo is envd's description of a file.
type entryInfo struct {
	Name          string            `json:"name"`
	Type          string            `json:"type,omitempty"`
	Path          string            `json:"path"`
	Size          int64             `json:"size"`
	Mode          uint32            `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  string            `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	IsSymlink     bool              `json:"isSymlink,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

var (
	entryTypes = map[abi.FileType]string{abi.TypeFile: "FILE_TYPE_FILE", abi.TypeDir: "FILE_TYPE_DIRECTORY", abi.TypeSymlink: "FILE_TYPE_SYMLINK"}
	entryModes = map[abi.FileType]fs.FileMode{abi.TypeDir: fs.ModeDir, abi.TypeSymlink: fs.ModeSymlink, abi.TypeOther: fs.ModeIrregular}
)

// entryOf gives a symlink the type and mode of its target, as envd does.
func entryOf(d abi.FileDetail) entryInfo {
	file := d.File
	mode := fs.FileMode(file.Mode) | entryModes[file.Type]
	for i, flag := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if d.Special&(1<<i) != 0 {
			mode |= flag
		}
	}
	entry := entryInfo{
		Name: path.Base(file.Path), Type: entryTypes[file.Type], Path: file.Path, Size: file.Size, Mode: file.Mode, Permissions: mode.String(),
		Owner: d.Owner, Group: d.Group, ModifiedTime: time.UnixMilli(file.ModifiedAt).UTC().Format(time.RFC3339Nano),
		SymlinkTarget: d.Link, IsSymlink: file.Type == abi.TypeSymlink, Metadata: d.Attributes,
	}
	if target := d.Target; target != nil {
		entry.SymlinkTarget, entry.Mode = target.Path, target.Mode
		if target.Type != abi.TypeOther {
			entry.Type = entryTypes[target.Type]
		}
	}
	return entry
}

// describeEntries leaves out the paths that name nothing.
func describeEntries(t *pdk.Task, paths []string) ([]entryInfo, error) {
	entries := make([]entryInfo, 0, len(paths))
	for batch := range slices.Chunk(paths, describedAtOnce) {
		described, err := pdk.Do(t, abi.FSDescribe, abi.DescribeArgs{Paths: batch, Attributes: metadataPrefix})
		if err != nil {
			return nil, err
		}
		for _, d := range described.Files {
			entries = append(entries, entryOf(d))
		}
	}
	return entries, nil
}

func pathNotFound(name string) error {
	return rpcErrorf("not_found", "path '%s' does not exist", name)
}

// entryReply is the reply of the methods that describe one file.
func entryReply(t *pdk.Task, name string) (any, error) {
	entries, err := describeEntries(t, []string{name})
	if err != nil {
		return nil, err
	} else if len(entries) == 0 {
		return nil, pathNotFound(name)
	}
	return map[string]entryInfo{"entry": entries[0]}, nil
}
