package namespace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

const (
	// maxUserFile bounds what is read of a sandbox's /etc/passwd and /etc/group, and maxGroups a user's groups.
	maxUserFile, maxGroups = 4 << 20, 1024
	// nobody is the id that Linux shows for an owner that a namespace lacks.
	nobody = 65534
	// rootIDs names root whatever the sandbox has done to those files, so that they can be repaired.
	rootIDs = "0:0"
)

// account is a user of a sandbox with an image.
type account struct {
	name, home string
	pid1.User
}

// findAccount looks up a user, in the form of [runtimes.Spec.User], in the sandbox's files as they are now.
func (s *Sandbox) findAccount(spec string) (account, error) {
	passwd, err := s.readUserFile("/etc/passwd")
	if err != nil {
		return account{}, err
	}
	group, err := s.readUserFile("/etc/group")
	if err != nil {
		return account{}, err
	}
	// Root is there even in an image with no such files.
	passwd, group = append(passwd, "\nroot:x:0:0::/root:/bin/sh\n"...), append(group, "\nroot:x:0:\n"...)
	found, err := user.GetExecUser(spec, nil, bytes.NewReader(passwd), bytes.NewReader(group))
	switch name, groupName, _ := strings.Cut(spec, ":"); {
	case errors.Is(err, user.ErrNoPasswdEntries):
		return account{}, fmt.Errorf("%w: the sandbox's /etc/passwd has no user %q", runtimes.ErrNoUser, name)
	case errors.Is(err, user.ErrNoGroupEntries):
		return account{}, fmt.Errorf("%w: the sandbox's /etc/group has no group %q", runtimes.ErrNoUser, groupName)
	case err != nil:
		return account{}, fmt.Errorf("%w: looking up %q: %w", runtimes.ErrNoUser, spec, err)
	case !isID(found.Uid) || !isID(found.Gid):
		return account{}, fmt.Errorf("%w: %q is %d:%d, and a sandbox has the ids 0 to %d", runtimes.ErrNoUser, spec, found.Uid, found.Gid, blockSize-1)
	}
	a := account{name: strconv.Itoa(found.Uid), User: pid1.User{UID: found.Uid, GID: found.Gid}}
	if path.IsAbs(found.Home) {
		a.home = path.Clean(found.Home)
	}
	// Two names may share an id, so the one that was asked for comes first.
	asked, _, _ := strings.Cut(spec, ":")
	entries, _ := user.ParsePasswdFilter(bytes.NewReader(passwd), func(u user.User) bool { return u.Uid == found.Uid }) // it has just been parsed
	if i := slices.IndexFunc(entries, func(u user.User) bool { return u.Name == asked }); len(entries) > 0 {
		a.name = entries[max(i, 0)].Name
	}
	a.Groups = slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(append(found.Sgids, found.Gid), func(id int) bool { return !isID(id) }))))
	if len(a.Groups) > maxGroups {
		return account{}, fmt.Errorf("%w: %q is in more than %d groups", runtimes.ErrNoUser, spec, maxGroups)
	}
	return a, nil
}

func isID(id int) bool { return id >= 0 && id < blockSize }

// readUserFile returns nothing for what is missing, or is not an ordinary file.
func (s *Sandbox) readUserFile(name string) ([]byte, error) {
	fd, err := s.allFiles().openForServer(name)
	switch errno, _ := errors.AsType[unix.Errno](err); {
	case errors.Is(err, errGone):
		return nil, err
	case slices.Contains([]unix.Errno{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.ENAMETOOLONG, unix.EACCES, unix.ENXIO}, errno):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("opening the sandbox's %s: %w", name, err)
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxUserFile+1))
	if len(data) > maxUserFile {
		return nil, fmt.Errorf("%w: the sandbox's %s is larger than the limit of %d MiB", runtimes.ErrNoUser, name, maxUserFile>>20)
	}
	return data, err
}

// account returns the user that a process or the file API is to be. The empty spec stands for the image's.
func (s *Sandbox) account(spec string) (account, error) {
	image := s.image
	if spec == "" {
		// The image's user may have joined a group since the boot. One that has been removed keeps its ids.
		if image.user.UID != 0 {
			if now, err := s.findAccount(s.opts.Image.User); err == nil && now.UID == image.user.UID {
				now.home = image.user.home
				return now, nil
			}
		}
		return image.user, nil
	}
	a, err := s.findAccount(spec)
	if spec == rootIDs && errors.Is(err, runtimes.ErrNoUser) {
		a, err = account{name: "root", home: "/root"}, nil
	}
	if why := s.host.ids().singleIDReason; err == nil && why != "" && (a.UID != 0 || a.GID != 0) {
		return account{}, fmt.Errorf("%w: the sandbox cannot be %q, or any user but root, as %s", runtimes.ErrNoUser, spec, why)
	} else if err == nil && a.UID == image.user.UID {
		a.home = image.user.home
	}
	return a, err
}

// filesAs returns the sandbox's files with a user's rights.
func (s *Sandbox) filesAs(a account) files {
	f := s.allFiles()
	if s.image.manyIDs {
		f.user = &a.User
	}
	return f
}

// lookUp is [runtimes.View.LookUp].
func (s *Sandbox) lookUp(spec string) (runtimes.Account, error) {
	a, err := s.account(spec)
	if err != nil {
		return runtimes.Account{}, err
	}
	return runtimes.Account{Name: a.name, Home: cmp.Or(a.home, "/"), UID: a.UID, GID: a.GID, FS: s.filesAs(a)}, nil
}
