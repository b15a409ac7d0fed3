package main

import (
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

func init() {
	onPath("file_stat", func(t *pdk.Task, _ account, in fileInput) (any, error) { return entryReply(t, in.Path) })
	onPath("file_make_dir", makeDir)
	onPath("file_list", listDir)
	onPath("file_remove", removePath)
	unary("file_move", movePath)
}

// fileInput has the fields of the calls on one path.
type fileInput struct {
	Path         string `json:"path"`
	Depth        int    `json:"depth"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
	// given is the path as the client wrote it.
	given string
}

// resolve finds the request's user, and makes the path absolute.
func (in *fileInput) resolve(t *pdk.Task) (account, error) {
	who, err := filesUser(t, t.Request().User)
	if err == nil {
		in.given = in.Path
		in.Path, err = who.resolve(in.Path)
	}
	return who, err
}

func onPath(name string, handle func(*pdk.Task, account, fileInput) (any, error)) {
	unary(name, func(t *pdk.Task, in fileInput) (any, error) {
		who, err := in.resolve(t)
		if err != nil {
			return nil, err
		}
		return handle(t, who, in)
	})
}

// needFolder fails unless the path is a folder, or a symlink to one.
func needFolder(t *pdk.Task, name string) error {
	info, err := t.Stat(name)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return pathNotFound(name)
	} else if err == nil && info.Type != abi.TypeDir {
		return rpcInvalid("path '%s' is not a directory", name)
	}
	return err
}

// ensureFolder makes a folder and its parents, and gives the user those that it makes.
func ensureFolder(t *pdk.Task, who account, name string) (made bool, _ error) {
	var missing []string
	for dir := name; ; dir = path.Dir(dir) {
		err := needFolder(t, dir)
		if err == nil {
			break
		} else if rpcErrorOf(err).Code != "not_found" || dir == "/" {
			return false, err
		}
		missing = append(missing, dir)
	}
	if len(missing) == 0 {
		return false, nil
	}
	_, err := pdk.Do(t, abi.FSMkdir, abi.PathArgs{Path: name})
	for _, dir := range missing {
		if err == nil && who.Image {
			_, err = pdk.Do(t, abi.FSChange, abi.FileChange{Path: dir, Owner: who.Name})
		}
	}
	return true, err
}

func makeDir(t *pdk.Task, who account, in fileInput) (any, error) {
	if made, err := ensureFolder(t, who, in.Path); err != nil {
		return nil, err
	} else if !made {
		return nil, rpcErrorf("already_exists", "directory '%s' already exists", in.Path)
	}
	return entryReply(t, in.Path)
}

func listDir(t *pdk.Task, _ account, in fileInput) (any, error) {
	if err := needFolder(t, in.Path); err != nil {
		return nil, err
	}
	walked, err := pdk.Do(t, abi.FSWalk, abi.WalkArgs{Path: in.Path, Filter: abi.Filter{Depth: max(in.Depth, 1)}})
	if err != nil {
		return nil, err
	} else if walked.Cut != "" {
		return nil, rpcInvalid("the listing of '%s' passes %s; list a smaller folder, or less deep", in.Path, walked.Cut)
	}
	// No name has a NUL, so with that for the slash each folder sorts straight before its content.
	paths := make([]string, len(walked.Entries))
	for i, entry := range walked.Entries {
		paths[i] = strings.ReplaceAll(entry.Path, "/", "\x00")
	}
	slices.Sort(paths)
	for i, key := range paths {
		paths[i] = path.Join(in.Path, strings.ReplaceAll(key, "\x00", "/"))
	}
	entries, err := describeEntries(t, paths)
	return map[string][]entryInfo{"entries": entries}, err
}

func removePath(t *pdk.Task, _ account, in fileInput) (any, error) {
	if in.given == "" {
		return nil, rpcInvalid("the path to remove is empty")
	}
	_, err := pdk.Do(t, abi.FSRemove, abi.RemoveArgs{Path: in.Path, Recursive: true})
	return nil, err
}

func movePath(t *pdk.Task, in struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
},
) (any, error) {
	if in.Source == "" || in.Destination == "" {
		return nil, rpcInvalid("a move needs a source and a destination")
	}
	source := fileInput{Path: in.Source}
	who, err := source.resolve(t)
	if err != nil {
		return nil, err
	}
	to, err := who.resolve(in.Destination)
	if err != nil {
		return nil, err
	}
	if _, err := entryReply(t, source.Path); err != nil {
		return nil, err
	}
	if _, err := ensureFolder(t, who, path.Dir(to)); err != nil {
		return nil, err
	}
	if _, err = pdk.Do(t, abi.FSRename, abi.RenameArgs{From: source.Path, To: to}); errnoOf(err) == "EXDEV" {
		err = moveByCopy(t, source.Path, to)
	}
	if err != nil {
		return nil, err
	}
	return entryReply(t, to)
}

// moveByCopy moves what cannot be renamed: to another mount, or a folder of an image or a snapshot.
func moveByCopy(t *pdk.Task, from, to string) error {
	if err := t.Detach(); err != nil {
		return err
	}
	p, err := t.Spawn(abi.SpawnArgs{Runtime: "sh", Args: []string{"-c", `exec mv -fT "$1" "$2"`, "sh", from, to}, Dir: "/"}, nil)
	if err == nil {
		err = p.Wait(0)
	}
	if err != nil || p.ExitCode == 0 {
		return err
	}
	const longestMessage = 1 << 10
	message, _ := t.ReadLog(p.Stderr.Handle, 0, min(p.Stderr.End, longestMessage)) // the failure stands without it
	return rpcErrorf("internal", "moving '%s' to '%s' failed: %s", from, to, strings.TrimSpace(string(message)))
}
