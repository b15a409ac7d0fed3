package broker

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/workspace"
)

const maxListing = 100_000

// scratch is the path of a plugin's private folder.
type scratch string

// withFile resolves a path, checks it against the plugin's grants, and runs use
// later on a filesystem that reaches no further.
func withFile[Out any](c *call, name string, need access, use func(fsys workspace.FS, name string) (Out, error)) (Out, error) {
	return later(c, func() (none Out, _ error) {
		fsys, resolved, err := c.resolve(name, need)
		if err != nil {
			return none, err
		}
		return use(fsys, resolved)
	})
}

// resolve frees a path of symlinks, and returns it with a filesystem that
// reaches no further than the plugin's grants.
func (c *call) resolve(name string, need access) (workspace.FS, string, error) {
	sb := c.scope.sandbox
	resolved, err := workspace.Resolve(sb.FS, sb.Abs(name))
	if err != nil {
		// The failure says something about the path, so it needs the grant too.
		if _, denied := c.reach(path.Clean(sb.Abs(name)), need); denied != nil {
			return nil, "", denied
		}
		return nil, "", err
	}
	fsys, err := c.reach(resolved, need)
	return fsys, resolved, err
}

// changeFile is [withFile] for an operation that writes, which the audit log records.
func changeFile[Out any](c *call, action, name string, use func(fsys workspace.FS, name string) (Out, error)) (Out, error) {
	defer c.auditChange(action, name)
	return withFile(c, name, writing, use)
}

// auditChange has the call's pending work recorded with its outcome. A
// plugin's own scratch files are left out.
func (c *call) auditChange(action, name string) {
	sb, work := c.scope.sandbox, c.deferred
	if name = sb.Abs(name); c.scope.broker.Audit == nil || workspace.Contains(sb.Scratch, path.Clean(name)) {
		return
	}
	c.deferred = func() (any, error) {
		out, err := work()
		c.audit(action, err, "path", termtext.Shorten(name, maxAuditText))
		return out, err
	}
}

func describeFile(name string, info fs.FileInfo) abi.FileInfo {
	kind := abi.TypeOther
	switch mode := info.Mode(); {
	case mode.IsRegular():
		kind = abi.TypeFile
	case mode.IsDir():
		kind = abi.TypeDir
	case mode&fs.ModeSymlink != 0:
		kind = abi.TypeSymlink
	}
	return abi.FileInfo{Path: name, Type: kind, Size: info.Size(), Mode: uint32(info.Mode().Perm()), ModifiedAt: info.ModTime().UnixMilli()}
}

func fsStat(c *call, args abi.PathArgs) (abi.FileInfo, error) {
	return withFile(c, args.Path, reading, func(fsys workspace.FS, name string) (abi.FileInfo, error) {
		info, err := fsys.Lstat(name)
		if err != nil {
			return abi.FileInfo{}, err
		}
		return describeFile(name, info), nil
	})
}

func fsRead(c *call, args abi.FileReadArgs) (abi.FileInfo, error) {
	if args.Offset < 0 || args.Length < 0 {
		return abi.FileInfo{}, abi.Errorf(abi.CodeInvalid, "an offset or length cannot be negative")
	}
	return withFile(c, args.Path, reading, func(fsys workspace.FS, name string) (abi.FileInfo, error) {
		f, info, err := workspace.OpenRegular(fsys, name, os.O_RDONLY, 0)
		if err != nil {
			return abi.FileInfo{}, err
		}
		defer f.Close()
		c.result, err = io.ReadAll(io.NewSectionReader(f, args.Offset, min(cmp.Or(args.Length, maxRead), maxRead)))
		return describeFile(name, info), err
	})
}

func fsWrite(c *call, args abi.FileWriteArgs) (abi.None, error) {
	return changeFile(c, "write", args.Path, func(fsys workspace.FS, name string) (abi.None, error) {
		perm := fs.FileMode(cmp.Or(args.Mode, 0o644)).Perm()
		if !args.Append && !args.InPlace || args.Exclusive {
			if err := fsys.MkdirAll(path.Dir(name), 0o755); err != nil {
				return abi.None{}, err
			}
			write := c.scope.sandbox.Writers.Replace
			if args.Exclusive {
				write = c.scope.sandbox.Writers.Create
			}
			return abi.None{}, classify(write(fsys, name, bytes.NewReader(c.payload), perm))
		}
		write := workspace.Overwrite
		if args.Append {
			write = workspace.Append
		}
		defer c.scope.sandbox.Writers.Lock(name)()
		err := write(fsys, name, c.payload, perm)
		if errors.Is(err, fs.ErrNotExist) {
			if err = fsys.MkdirAll(path.Dir(name), 0o755); err == nil {
				err = write(fsys, name, c.payload, perm)
			}
		}
		return abi.None{}, err
	})
}

func fsList(c *call, args abi.PathArgs) (abi.Listing, error) {
	return withFile(c, args.Path, reading, func(fsys workspace.FS, name string) (abi.Listing, error) {
		dir, err := fsys.OpenFile(name, os.O_RDONLY, 0)
		if err != nil {
			return abi.Listing{}, err
		}
		defer dir.Close()
		entries, err := dir.ReadDir(maxListing + 1)
		if err != nil && !errors.Is(err, io.EOF) {
			return abi.Listing{}, err
		}
		if len(entries) > maxListing {
			return abi.Listing{}, abi.Errorf(abi.CodeLimit, "%s has more than %d entries", name, maxListing)
		}
		files := make([]abi.FileInfo, 0, len(entries))
		for _, e := range entries {
			if info, err := e.Info(); err == nil { // otherwise it has just been removed
				files = append(files, describeFile(e.Name(), info))
			}
		}
		slices.SortFunc(files, func(a, b abi.FileInfo) int { return strings.Compare(a.Path, b.Path) })
		return abi.Listing{Entries: files}, nil
	})
}

func fsMkdir(c *call, args abi.PathArgs) (abi.None, error) {
	return changeFile(c, "mkdir", args.Path, func(fsys workspace.FS, name string) (abi.None, error) {
		return abi.None{}, fsys.MkdirAll(name, 0o755)
	})
}

func fsRemove(c *call, args abi.RemoveArgs) (abi.None, error) {
	// Only the folder is resolved, so a symlink is removed and not its target.
	dir, base := path.Split(strings.TrimRight(args.Path, "/"))
	if base == "" || base == "." || base == ".." || args.Path == "~" {
		return abi.None{}, abi.Errorf(abi.CodeInvalid, "%q does not name something to remove", args.Path)
	}
	defer c.auditChange("remove", args.Path)
	return withFile(c, dir, writing, func(fsys workspace.FS, dir string) (abi.None, error) {
		if args.Recursive {
			return abi.None{}, fsys.RemoveAll(path.Join(dir, base))
		}
		return abi.None{}, fsys.Remove(path.Join(dir, base))
	})
}

func fsScratch(c *call, args abi.HandleArgs) (abi.Scratch, error) {
	s := c.scope
	owner, err := s.owner(args.Handle, c.node)
	if err != nil {
		return abi.Scratch{}, err
	}
	return later(c, func() (abi.Scratch, error) {
		dir := s.sandbox.Scratch + "/" + string(s.broker.newHandle("d"))
		if err := s.sandbox.FS.MkdirAll(dir, 0o700); err != nil {
			return abi.Scratch{}, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if err := s.room(owner); err != nil {
			return abi.Scratch{}, errors.Join(err, s.sandbox.FS.Remove(dir))
		}
		s.scratches[dir] = struct{}{}
		return abi.Scratch{Handle: s.attach(owner, "dir", scratch(dir)).handle, Path: dir}, nil
	})
}
