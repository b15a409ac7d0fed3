package pdktest

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
)

// maxRead is the most that one read of a file or log returns.
const maxRead = 8 << 20

// fileTree holds files and folders by their absolute paths. A file's data is
// never changed in place, so [maps.Clone] makes a snapshot.
type fileTree map[string]file

type file struct {
	abi.FileInfo
	data       []byte
	owner      string
	attributes map[string]string
}

// below returns the paths under a folder, relative to it, in the order of a walk.
func (t fileTree) below(dir string) (paths []string) {
	for name := range t {
		if rel, ok := relative(dir, name); ok && rel != "" {
			paths = append(paths, rel)
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
	return paths
}

// relative returns name's path from dir, if name is dir or is under it.
func relative(dir, name string) (rel string, inside bool) {
	if name == dir {
		return "", true
	}
	return strings.CutPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// scratch is the path of a private folder.
type scratch string

// fileError is the failure that Linux reports for a path, by its errno's name.
func fileError(name, errno string) error {
	e := map[string]abi.Error{
		"ENOENT":    {Code: abi.CodeNotFound, Errno: 2, Message: "no such file or directory"},
		"EEXIST":    {Code: abi.CodeIO, Errno: 17, Message: "file exists"},
		"ENOTDIR":   {Code: abi.CodeIO, Errno: 20, Message: "not a directory"},
		"EISDIR":    {Code: abi.CodeIO, Errno: 21, Message: "is a directory"},
		"ENOTEMPTY": {Code: abi.CodeIO, Errno: 39, Message: "directory not empty"},
	}[errno]
	e.Message, e.ErrnoName = name+": "+e.Message, errno
	return &e
}

func (h *Host) absolute(name string) string {
	switch {
	case name == "~" || strings.HasPrefix(name, "~/"):
		return path.Join(Home, name[1:])
	case path.IsAbs(name):
		return path.Clean(name)
	}
	return path.Join(h.info.Workspace, name)
}

// WriteFile makes a file and its parent folders. A relative path is in the workspace.
func (h *Host) WriteFile(name, content string) {
	h.t.Helper()
	if err := h.write(abi.FileWriteArgs{Path: h.absolute(name)}, []byte(content)); err != nil {
		h.t.Fatalf("pdktest: %v", err)
	}
	h.settle()
}

// ReadFile returns a file's content, and fails the test if there is none.
func (h *Host) ReadFile(name string) string {
	h.t.Helper()
	f, err := h.lookUp(h.absolute(name), abi.TypeFile)
	if err != nil {
		h.t.Errorf("pdktest: %v", err)
	}
	return string(f.data)
}

// Mkdir makes a folder and its parents.
func (h *Host) Mkdir(name string) {
	h.t.Helper()
	if err := h.mkdir(h.absolute(name)); err != nil {
		h.t.Fatalf("pdktest: %v", err)
	}
	h.settle()
}

// Remove removes a file, or a folder with all that is in it.
func (h *Host) Remove(name string) {
	h.t.Helper()
	h.removeAll(h.absolute(name))
	h.settle()
}

// Exists reports whether there is such a file or folder.
func (h *Host) Exists(name string) bool {
	_, exists := h.files[h.absolute(name)]
	return exists
}

type access bool

const reading, writing access = false, true

// reach makes a plugin's path absolute, and checks it against the grants. Scratch folders need none.
func (h *Host) reach(name string, need access) (string, error) {
	name = h.absolute(name)
	for _, n := range h.handles {
		if dir, isScratch := n.value.(scratch); isScratch {
			if _, inside := relative(string(dir), name); inside {
				return name, nil
			}
		}
	}
	_, err := h.manifest.Grants.Folder(h.manifest.Name, rules.FileAccess{Path: name, Write: bool(need), Workspace: h.info.Workspace, Home: Home})
	return name, err
}

// reachFile is [Host.reach] and [Host.lookUp].
func (h *Host) reachFile(name string, need access, want abi.FileType) (file, error) {
	name, err := h.reach(name, need)
	if err != nil {
		return file{}, err
	}
	return h.lookUp(name, want)
}

// lookUp finds a file by its absolute path. It must be of a type, unless that is "".
func (h *Host) lookUp(name string, want abi.FileType) (file, error) {
	switch f, exists := h.files[name]; {
	case !exists:
		return f, fileError(name, "ENOENT")
	case want == "" || f.Type == want:
		return f, nil
	case want == abi.TypeDir:
		return f, fileError(name, "ENOTDIR")
	default:
		return f, fileError(name, "EISDIR")
	}
}

func (h *Host) mkdir(name string) error {
	if h.Exists(name) {
		_, err := h.lookUp(name, abi.TypeDir)
		return err
	}
	if name != "/" {
		if err := h.mkdir(path.Dir(name)); err != nil {
			return err
		}
	}
	h.files[name] = file{FileInfo: abi.FileInfo{Path: name, Type: abi.TypeDir, Mode: 0o755, ModifiedAt: h.now}}
	h.recordChange("create", h.files[name].FileInfo)
	return nil
}

// write takes an absolute path.
func (h *Host) write(args abi.FileWriteArgs, data []byte) error {
	if err := h.mkdir(path.Dir(args.Path)); err != nil {
		return err
	}
	f, exists := h.files[args.Path]
	change := "write"
	switch {
	case !exists:
		change, f.FileInfo = "create", abi.FileInfo{Path: args.Path, Type: abi.TypeFile, Mode: cmp.Or(args.Mode, 0o644)}
	case args.Exclusive:
		return fileError(args.Path, "EEXIST")
	case f.Type == abi.TypeDir:
		return fileError(args.Path, "EISDIR")
	case args.Append:
		data = slices.Concat(f.data, data)
	}
	f.data, f.Size, f.ModifiedAt = data, int64(len(data)), h.now
	h.files[args.Path] = f
	h.recordChange(change, f.FileInfo)
	return nil
}

func (h *Host) removeAll(root string) {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(h.files))) {
		if _, inside := relative(root, name); inside {
			h.recordChange("remove", h.files[name].FileInfo)
			delete(h.files, name)
		}
	}
}

func fsStat(c *call, args abi.PathArgs) (abi.FileInfo, error) {
	f, err := c.host.reachFile(args.Path, reading, "")
	return f.FileInfo, err
}

func fsRead(c *call, args abi.FileReadArgs) (abi.FileInfo, error) {
	if args.Offset < 0 || args.Length < 0 {
		return abi.FileInfo{}, abi.Errorf(abi.CodeInvalid, "an offset or length cannot be negative")
	}
	f, err := c.host.reachFile(args.Path, reading, abi.TypeFile)
	rest := f.data[min(args.Offset, f.Size):]
	c.result = rest[:min(int64(len(rest)), cmp.Or(args.Length, maxRead), maxRead)]
	return f.FileInfo, err
}

func fsWrite(c *call, args abi.FileWriteArgs) (none abi.None, err error) {
	if args.Path, err = c.host.reach(args.Path, writing); err != nil {
		return none, err
	}
	return none, c.host.write(args, c.payload)
}

func fsList(c *call, args abi.PathArgs) (abi.Listing, error) {
	dir, err := c.host.reachFile(args.Path, reading, abi.TypeDir)
	if err != nil {
		return abi.Listing{}, err
	}
	return abi.Listing{Entries: c.host.walk(dir.Path, abi.Filter{Depth: 1})}, nil
}

func fsMkdir(c *call, args abi.PathArgs) (abi.None, error) {
	name, err := c.host.reach(args.Path, writing)
	if err == nil {
		err = c.host.mkdir(name)
	}
	return abi.None{}, err
}

func fsRemove(c *call, args abi.RemoveArgs) (none abi.None, _ error) {
	if slices.Contains([]string{".", "..", "/"}, path.Base(args.Path)) || args.Path == "~" {
		return none, abi.Errorf(abi.CodeInvalid, "%q does not name something to remove", args.Path)
	}
	name, err := c.host.reach(args.Path, writing)
	switch {
	case err != nil:
		return none, err
	case args.Recursive:
	case !c.host.Exists(name):
		return none, fileError(name, "ENOENT")
	case len(c.host.files.below(name)) > 0:
		return none, fileError(name, "ENOTEMPTY")
	}
	c.host.removeAll(name)
	return none, nil
}

func fsScratch(c *call, args abi.HandleArgs) (abi.Scratch, error) {
	owner, err := c.host.open(args.Handle, c.node)
	if err != nil {
		return abi.Scratch{}, err
	}
	n := c.host.attach(owner, "dir", nil)
	dir := "/tmp/" + string(n.handle)
	n.value = scratch(dir)
	return abi.Scratch{Handle: n.handle, Path: dir}, c.host.mkdir(dir)
}
