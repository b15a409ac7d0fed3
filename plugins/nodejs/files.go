package main

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// checkFileNames refuses what is wrong in any folder, before a session is made for it.
func checkFileNames(files map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch clean := path.Clean(name); {
		case path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../"):
			return pdk.Invalid("files", "%.200q leads out of the working directory; use a relative name inside it", name)
		case clean == "." || strings.HasSuffix(name, "/"):
			return pdk.Invalid("files", "%.200q does not name a file", name)
		}
	}
	return nil
}

// writeFiles writes a request's files below dir, which is free of symlinks, and
// returns their paths. It writes none if any leads out.
func writeFiles(t *pdk.Task, dir string, files map[string]string) ([]string, error) {
	names := slices.Sorted(maps.Keys(files))
	paths := make([]string, len(names))
	target := folder{task: t, root: dir, links: map[string][]string{}}
	for i, name := range names {
		var err error
		if paths[i], err = target.resolve(name); err != nil {
			return nil, unwritable(name, err)
		}
	}
	for i, name := range names {
		if err := t.WriteFile(paths[i], []byte(files[name])); err != nil {
			return nil, unwritable(name, err)
		}
	}
	return paths, nil
}

func unwritable(name string, err error) error {
	switch abi.CodeOf(err) {
	case abi.CodeIO, abi.CodeInvalid, abi.CodeConflict, abi.CodeNotFound:
		return pdk.Invalid("files", "%.200q cannot be written: %v", name, err)
	}
	return err
}

// folder resolves names that must stay inside root.
type folder struct {
	task *pdk.Task
	root string
	// links holds the names of the symlinks in each directory that has been listed.
	links map[string][]string
}

func (f folder) resolve(name string) (string, error) {
	at := f.root
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		links, err := f.linksIn(at)
		if err != nil {
			return "", err
		}
		if at = path.Join(at, part); !slices.Contains(links, part) {
			continue
		}
		target, err := f.task.Stat(at)
		if err != nil || !strings.HasPrefix(target.Path+"/", strings.TrimSuffix(f.root, "/")+"/") {
			return "", pdk.Invalid("files", "%.200q leads out of the working directory, or nowhere, through the symlink %s", name, at)
		}
		at = target.Path
	}
	return at, nil
}

// linksIn lists the directory, since fs.stat cannot tell a dangling symlink from a free name.
func (f folder) linksIn(dir string) ([]string, error) {
	links, listed := f.links[dir]
	if listed {
		return links, nil
	}
	listing, err := pdk.Do(f.task, abi.FSList, abi.PathArgs{Path: dir})
	if err != nil && abi.CodeOf(err) != abi.CodeNotFound {
		return nil, err
	}
	for _, entry := range listing.Entries {
		if entry.Type == abi.TypeSymlink {
			links = append(links, entry.Path)
		}
	}
	f.links[dir] = links
	return links, nil
}
