package ops

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/workspace"
)

const maxDescribed = 1_000

// resolveEntry is [resolve], but a symlink at the end of the path is kept.
func resolveEntry(c *broker.Call, name string, need access) (workspace.FS, string, error) {
	dir, base := path.Split(strings.TrimRight(c.Scope.Sandbox.Abs(name), "/"))
	if base == "" || base == "." || base == ".." {
		return resolve(c, name, need)
	}
	fsys, dir, err := resolve(c, dir, need)
	return fsys, path.Join(dir, base), err
}

// checkAttributePrefix keeps plugins to the attributes that any user may have, less the marks of an overlay.
func checkAttributePrefix(prefix string, values map[string]string) error {
	const overlay = "user.overlay."
	if prefix == "" && len(values) == 0 {
		return nil
	} else if !strings.HasPrefix(prefix, "user.") || strings.HasPrefix(prefix, overlay) || strings.HasPrefix(overlay, prefix) {
		return abi.Errorf(abi.CodeInvalid, `%.64q is no prefix of extended attributes; use one such as "user.myplugin."`, prefix)
	}
	return nil
}

func fsDescribe(c *broker.Call, args abi.DescribeArgs) (abi.Described, error) {
	if len(args.Paths) > maxDescribed {
		return abi.Described{}, abi.Errorf(abi.CodeLimit, "one call describes at most %d files", maxDescribed)
	} else if err := checkAttributePrefix(args.Attributes, nil); err != nil {
		return abi.Described{}, err
	}
	return broker.Later(c, func() (abi.Described, error) {
		out, owners, size := abi.Described{Files: []abi.FileDetail{}}, readOwners(c.Scope.Sandbox), 0
		for _, name := range args.Paths {
			detail, err := describeFully(c, name, args.Attributes, owners)
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
				continue
			} else if err != nil {
				return abi.Described{}, err
			}
			for key, value := range detail.Attributes {
				size += len(key) + len(value)
			}
			if size > maxRead {
				return abi.Described{}, abi.Errorf(abi.CodeLimit, "the files' extended attributes have more than %d bytes", maxRead)
			}
			out.Files = append(out.Files, detail)
		}
		return out, nil
	})
}

func describeFully(c *broker.Call, given, attributes string, owners ownerNames) (abi.FileDetail, error) {
	fsys, name, err := resolveEntry(c, given, reading)
	if abi.CodeOf(err) == abi.CodeDenied { // a granted folder's parent is out of reach
		fsys, name, err = resolve(c, given, reading)
	}
	if err != nil {
		return abi.FileDetail{}, err
	}
	info, err := fsys.Lstat(name)
	if err != nil {
		return abi.FileDetail{}, err
	}
	detail := abi.FileDetail{File: describeFile(given, info)}
	detail.Owner, detail.Group = owners.of(info)
	for i, flag := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if info.Mode()&flag != 0 {
			detail.Special |= 1 << i
		}
	}
	if detail.File.Type == abi.TypeSymlink {
		detail.Link, _ = fsys.Readlink(name) // those of /proc may not be read
		if fsys, name, err := resolve(c, name, reading); err == nil {
			if target, err := fsys.Lstat(name); err == nil {
				detail.Target = new(describeFile(name, target))
			}
		}
	} else if attributes != "" && detail.File.Type != abi.TypeOther {
		detail.Attributes, _ = workspace.Xattrs(fsys, name, attributes) // the file may not be readable
	}
	return detail, nil
}

func fsRename(c *broker.Call, args abi.RenameArgs) (abi.None, error) {
	rename := func() error {
		fsys, from, err := resolveEntry(c, args.From, writing)
		if err != nil {
			return err
		}
		_, to, err := resolveEntry(c, args.To, writing)
		if err != nil {
			return err
		}
		return fsys.Rename(from, to)
	}
	return broker.Later(c, func() (abi.None, error) {
		err := rename()
		auditChange(c, "remove", args.From, err)
		auditChange(c, "write", args.To, err)
		return abi.None{}, err
	})
}

func fsChange(c *broker.Call, args abi.FileChange) (abi.None, error) {
	if err := checkAttributePrefix(args.Prefix, args.Attributes); err != nil {
		return abi.None{}, err
	}
	return changeFile(c, "write", args.Path, func(fsys workspace.FS, name string) (none abi.None, _ error) {
		info, err := fsys.Lstat(name)
		if err != nil {
			return none, err
		} else if !info.IsDir() && !info.Mode().IsRegular() {
			return none, abi.Errorf(abi.CodeInvalid, "%s is neither a regular file nor a folder", name)
		}
		return none, applyChange(c, fsys, name, args)
	})
}

// applyChange sets the owner and attributes of the resolved path name.
func applyChange(c *broker.Call, fsys workspace.FS, name string, args abi.FileChange) (err error) {
	if args.Owner != "" {
		err = giveTo(c, fsys, name, args.Owner)
	}
	if err == nil && args.Prefix != "" {
		err = workspace.ReplaceXattrs(fsys, name, args.Prefix, args.Attributes)
	}
	return err
}

func giveTo(c *broker.Call, fsys workspace.FS, name, user string) error {
	account, err := c.FindUser(user)
	if err != nil || c.Scope.Sandbox.Machine.View().LookUp == nil { // the only user owns all that it can change
		return err
	}
	f, err := fsys.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Chown(account.UID, account.GID)
}
