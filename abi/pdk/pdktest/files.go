package pdktest

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// maxRead is the most that one read of a file or log returns.
const maxRead = 8 << 20

type file struct {
	abi.FileInfo
	data []byte
}

// scratch is the path of a private folder.
type scratch string

func absolute(name string) string {
	switch {
	case name == "~" || strings.HasPrefix(name, "~/"):
		return path.Join(Home, name[1:])
	case path.IsAbs(name):
		return path.Clean(name)
	}
	return path.Join(Workspace, name)
}

// WriteFile makes a file and its parent folders. A relative path is in [Workspace].
func (h *Host) WriteFile(name, content string) {
	h.t.Helper()
	if err := h.write(abi.FileWriteArgs{Path: name}, []byte(content)); err != nil {
		h.t.Fatalf("pdktest: %v", err)
	}
}

// ReadFile returns a file's content, and fails the test if there is none.
func (h *Host) ReadFile(name string) string {
	h.t.Helper()
	f, err := h.lookUp(name, abi.TypeFile)
	if err != nil {
		h.t.Errorf("pdktest: %v", err)
		return ""
	}
	return string(f.data)
}

// Mkdir makes a folder and its parents.
func (h *Host) Mkdir(name string) {
	h.t.Helper()
	if err := h.mkdir(absolute(name)); err != nil {
		h.t.Fatalf("pdktest: %v", err)
	}
}

// Exists reports whether there is such a file or folder.
func (h *Host) Exists(name string) bool { return h.files[absolute(name)] != nil }

// lookUp finds a file, which must be of a type unless that is "".
func (h *Host) lookUp(name string, want abi.FileType) (*file, error) {
	f := h.files[absolute(name)]
	if f == nil {
		return nil, abi.Errorf(abi.CodeNotFound, "%s: no such file or directory", absolute(name))
	} else if want != "" && f.Type != want {
		return nil, abi.Errorf(abi.CodeIO, "%s is a %s, not a %s", f.Path, f.Type, want)
	}
	return f, nil
}

func (h *Host) mkdir(name string) error {
	if h.files[name] != nil {
		_, err := h.lookUp(name, abi.TypeDir)
		return err
	}
	if name != "/" {
		if err := h.mkdir(path.Dir(name)); err != nil {
			return err
		}
	}
	h.files[name] = &file{FileInfo: abi.FileInfo{Path: name, Type: abi.TypeDir, Mode: 0o755, ModifiedAt: h.now}}
	return nil
}

func (h *Host) write(args abi.FileWriteArgs, data []byte) error {
	name := absolute(args.Path)
	if err := h.mkdir(path.Dir(name)); err != nil {
		return err
	}
	if h.files[name] != nil && args.Exclusive {
		return &abi.Error{Code: abi.CodeIO, Message: name + ": file exists", Errno: 17, ErrnoName: "EEXIST"}
	}
	if h.files[name] == nil {
		h.files[name] = &file{FileInfo: abi.FileInfo{Path: name, Type: abi.TypeFile, Mode: cmp.Or(args.Mode, 0o644)}}
	}
	f, err := h.lookUp(name, abi.TypeFile)
	if err != nil {
		return err
	}
	if args.Append {
		data = append(f.data, data...)
	}
	f.data, f.Size, f.ModifiedAt = data, int64(len(data)), h.now
	return nil
}

func (h *Host) list(dir string) (entries []abi.FileInfo) {
	for _, name := range slices.Sorted(maps.Keys(h.files)) {
		if path.Dir(name) == dir && name != dir {
			info := h.files[name].FileInfo
			info.Path = path.Base(name)
			entries = append(entries, info)
		}
	}
	return entries
}

func (h *Host) removeAll(root string) {
	maps.DeleteFunc(h.files, func(name string, _ *file) bool { return name == root || strings.HasPrefix(name, root+"/") })
}

func fsStat(c *call, args abi.PathArgs) (abi.FileInfo, error) {
	f, err := c.host.lookUp(args.Path, "")
	if err != nil {
		return abi.FileInfo{}, err
	}
	return f.FileInfo, nil
}

func fsRead(c *call, args abi.FileReadArgs) (abi.FileInfo, error) {
	if args.Offset < 0 || args.Length < 0 {
		return abi.FileInfo{}, abi.Errorf(abi.CodeInvalid, "an offset or length cannot be negative")
	}
	f, err := c.host.lookUp(args.Path, abi.TypeFile)
	if err != nil {
		return abi.FileInfo{}, err
	}
	rest := f.data[min(args.Offset, f.Size):]
	c.result = rest[:min(int64(len(rest)), cmp.Or(args.Length, maxRead), maxRead)]
	return f.FileInfo, nil
}

func fsWrite(c *call, args abi.FileWriteArgs) (abi.None, error) {
	return abi.None{}, c.host.write(args, c.payload)
}

func fsList(c *call, args abi.PathArgs) (abi.Listing, error) {
	dir, err := c.host.lookUp(args.Path, abi.TypeDir)
	if err != nil {
		return abi.Listing{}, err
	}
	return abi.Listing{Entries: c.host.list(dir.Path)}, nil
}

func fsMkdir(c *call, args abi.PathArgs) (abi.None, error) {
	return abi.None{}, c.host.mkdir(absolute(args.Path))
}

func fsRemove(c *call, args abi.RemoveArgs) (none abi.None, _ error) {
	if slices.Contains([]string{".", "..", "/"}, path.Base(args.Path)) || args.Path == "~" {
		return none, abi.Errorf(abi.CodeInvalid, "%q does not name something to remove", args.Path)
	}
	if !args.Recursive {
		if f, err := c.host.lookUp(args.Path, ""); err != nil {
			return none, err
		} else if len(c.host.list(f.Path)) > 0 {
			return none, abi.Errorf(abi.CodeIO, "%s: directory not empty", f.Path)
		}
	}
	c.host.removeAll(absolute(args.Path))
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
