package ops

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
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/workspace"
)

const maxListing = 100_000

// fileWork is what an operation does to a path, on a filesystem that reaches no further than the plugin's grants.
type fileWork[Out any] func(fsys workspace.FS, name string) (Out, error)

// withFile makes an operation pending, and runs [useFile].
func withFile[Out any](c *broker.Call, name string, need access, use fileWork[Out]) (Out, error) {
	return broker.Later(c, func() (Out, error) { return useFile(c, name, need, use) })
}

// useFile resolves a path, checks it against the plugin's grants, and runs use.
func useFile[Out any](c *broker.Call, name string, need access, use fileWork[Out]) (none Out, _ error) {
	fsys, resolved, err := resolve(c, name, need)
	if err != nil {
		return none, err
	}
	return use(fsys, resolved)
}

// resolve frees a path of symlinks, and returns it with a filesystem that
// reaches no further than the plugin's grants.
func resolve(c *broker.Call, name string, need access) (workspace.FS, string, error) {
	sb := c.Scope.Sandbox
	_, files := c.Scope.ScratchOf(path.Clean(sb.Abs(name)))
	if files == nil {
		files = c.Files()
	}
	resolved, err := workspace.Resolve(files, sb.Abs(name))
	if err != nil {
		// The failure says something about the path, so it needs the grant too.
		if _, denied := reach(c, path.Clean(sb.Abs(name)), need); denied != nil {
			return nil, "", denied
		}
		return nil, "", err
	}
	fsys, err := reach(c, resolved, need)
	return fsys, resolved, err
}

// changeFile is [withFile] for an operation that writes, which the audit log records.
func changeFile[Out any](c *broker.Call, action, name string, use fileWork[Out]) (Out, error) {
	return broker.Later(c, func() (Out, error) {
		out, err := useFile(c, name, writing, use)
		auditChange(c, action, name, err)
		return out, err
	})
}

// auditChange records a change of a file with its outcome. A plugin's own scratch files are left out.
func auditChange(c *broker.Call, action, name string, err error) {
	if c.Broker.Audit == nil {
		return
	}
	sb := c.Scope.Sandbox
	if name = sb.Abs(name); !workspace.Contains(sb.Scratch, path.Clean(name)) {
		c.Audit(action, err, "path", broker.AuditText(name))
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

func fsStat(c *broker.Call, args abi.PathArgs) (abi.FileInfo, error) {
	return withFile(c, args.Path, reading, func(fsys workspace.FS, name string) (abi.FileInfo, error) {
		info, err := fsys.Lstat(name)
		if err != nil {
			return abi.FileInfo{}, err
		}
		return describeFile(name, info), nil
	})
}

func fsRead(c *broker.Call, args abi.FileReadArgs) (abi.FileInfo, error) {
	if args.Offset < 0 || args.Length < 0 {
		return abi.FileInfo{}, abi.Errorf(abi.CodeInvalid, "an offset or length cannot be negative")
	}
	return withFile(c, args.Path, reading, func(fsys workspace.FS, name string) (abi.FileInfo, error) {
		f, info, err := workspace.OpenRegular(fsys, name, os.O_RDONLY, 0)
		if err != nil {
			return abi.FileInfo{}, err
		}
		defer f.Close()
		var content io.ReaderAt = f
		// A plugin keeps its own state in scratch folders, and must get that back as it was.
		if _, own := c.Scope.ScratchOf(name); own == nil {
			content = c.Masks().ReaderAt(f)
		}
		c.Result, err = io.ReadAll(io.NewSectionReader(content, args.Offset, min(cmp.Or(args.Length, maxRead), maxRead)))
		return describeFile(name, info), err
	})
}

func fsWrite(c *broker.Call, args abi.FileWriteArgs) (abi.None, error) {
	return changeFile(c, "write", args.Path, func(fsys workspace.FS, name string) (abi.None, error) {
		if !args.Append {
			content, err := guardMasked(c, fsys, name, bytes.NewReader(c.Payload))
			if err == nil {
				_, err = io.Copy(io.Discard, content)
			}
			if err != nil {
				return abi.None{}, classify(err)
			}
		}
		perm := fs.FileMode(cmp.Or(args.Mode, 0o644)).Perm()
		if !args.Append && !args.InPlace || args.Exclusive {
			if err := fsys.MkdirAll(path.Dir(name), 0o755); err != nil {
				return abi.None{}, err
			}
			write := c.Scope.Sandbox.Writers.Replace
			if args.Exclusive {
				write = c.Scope.Sandbox.Writers.Create
			}
			return abi.None{}, classify(write(fsys, name, bytes.NewReader(c.Payload), perm))
		}
		write := workspace.Overwrite
		if args.Append {
			write = workspace.Append
		}
		defer c.Scope.Sandbox.Writers.Lock(name)()
		err := write(fsys, name, c.Payload, perm)
		if errors.Is(err, fs.ErrNotExist) {
			if err = fsys.MkdirAll(path.Dir(name), 0o755); err == nil {
				err = write(fsys, name, c.Payload, perm)
			}
		}
		return abi.None{}, err
	})
}

func fsList(c *broker.Call, args abi.PathArgs) (abi.Listing, error) {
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

func fsMkdir(c *broker.Call, args abi.PathArgs) (abi.None, error) {
	return changeFile(c, "mkdir", args.Path, func(fsys workspace.FS, name string) (abi.None, error) {
		return abi.None{}, fsys.MkdirAll(name, 0o755)
	})
}

func fsRemove(c *broker.Call, args abi.RemoveArgs) (abi.None, error) {
	// Only the folder is resolved, so a symlink is removed and not its target.
	dir, base := path.Split(strings.TrimRight(args.Path, "/"))
	if base == "" || base == "." || base == ".." || args.Path == "~" {
		return abi.None{}, abi.Errorf(abi.CodeInvalid, "%q does not name something to remove", args.Path)
	}
	remove := func(fsys workspace.FS, dir string) (abi.None, error) { //nolint:unparam // useFile wants a result
		if args.Recursive {
			return abi.None{}, fsys.RemoveAll(path.Join(dir, base))
		}
		return abi.None{}, fsys.Remove(path.Join(dir, base))
	}
	return broker.Later(c, func() (abi.None, error) {
		_, err := useFile(c, dir, writing, remove)
		auditChange(c, "remove", args.Path, err)
		return abi.None{}, err
	})
}

func fsScratch(c *broker.Call, args abi.HandleArgs) (abi.Scratch, error) {
	owner, err := c.Holder.Owner(args.Handle)
	if err != nil {
		return abi.Scratch{}, err
	}
	return broker.Later(c, func() (abi.Scratch, error) { return c.Scope.AddScratch(owner, c.User(), c.Files()) })
}
