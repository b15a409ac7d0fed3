package filecmd

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

type unpacker struct {
	*archiver
	strip int
	// inside reaches nothing outside root, whatever symlinks the archive makes.
	inside            workspace.FS
	root, rootAsGiven string
	written           int64
	// folders get their modes and times last, as filling them would undo or need those.
	folders []tarFolder
}

type tarFolder struct {
	inside   workspace.FS
	name     string
	mode     fs.FileMode
	modified time.Time
}

func (a *archiver) read(extract bool) (err error) {
	u := &unpacker{archiver: a}
	u.enter(a.dir)
	if u.strip, err = strconv.Atoi(a.Get("strip-components", "0")); err != nil || u.strip < 0 {
		return errors.New("invalid number of elements for --strip-components")
	}
	f, err := a.Open(a.archive)
	if err != nil {
		return gnu.Failed(err, "%s: Cannot open", a.archive)
	}
	defer f.Close()
	plain, err := a.decompress(f)
	if err != nil {
		return err
	}
	defer plain.Close()
	defer u.finishFolders()
	stream := a.Meter(plain)
	for reader := tar.NewReader(stream); ; {
		h, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return u.finish(stream)
		case errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("this does not look like a tar archive, or it is cut short")
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return err
		case h.Typeflag == tar.TypeXGlobalHeader || !u.wanted(h.Name):
		case !extract:
			a.show(h, 1+len(a.Values("v")))
		default:
			a.Report(gnu.Failed(u.extract(h, reader), "%s: Cannot extract", gnu.Escape(h.Name, "")))
		}
	}
}

// enter makes a folder of -C the one to extract into.
func (u *unpacker) enter(dir string) {
	if u.inside == nil || dir != u.rootAsGiven {
		u.root, u.rootAsGiven = realOrGiven(u.Run, dir), dir
		u.inside = u.FS.Within(u.root)
	}
}

// finish reads to the end, where the checksum of a compressed archive is.
func (u *unpacker) finish(stream io.Reader) error {
	for _, member := range u.members {
		if !member.seen {
			u.Report(fmt.Errorf("%s: Not found in archive", member.name))
		}
	}
	_, err := u.Copy(io.Discard, stream)
	return err
}

// wanted reports whether a name is asked for, and enters the folder of the first operand that asks for it.
func (u *unpacker) wanted(name string) bool {
	first, whole := len(u.members), strings.TrimRight(name, "/")
	// What holds for a folder holds for all below it.
	for name = whole; name != "" && u.Err() == nil; name = name[:max(strings.LastIndexByte(name, '/'), 0)] {
		for i, member := range u.members {
			if member.shallow && name != whole {
				continue
			}
			if want := strings.TrimRight(member.name, "/"); want == name || u.Has("wildcards") && gnu.Match(want, name) {
				first, u.members[i].seen = min(first, i), true
			}
		}
		if matchesTail(u.excluded, name) {
			return false
		}
	}
	if first < len(u.members) {
		u.enter(u.members[first].dir)
	}
	return first < len(u.members) || len(u.members) == 0
}

// place returns where a member goes, or "" if all of its name is stripped.
func (u *unpacker) place(name string) (string, error) {
	parts := strings.FieldsFunc(name, func(c rune) bool { return c == '/' })
	if slices.Contains(parts, "..") {
		return "", errors.New("member name contains '..'")
	}
	if u.Has("P") && !u.Has("O") && path.IsAbs(name) && u.strip == 0 && u.root != "/" {
		return "", errors.New("-P is not supported for extracting, as nothing is put outside the folder of -C; use -C /")
	}
	if len(parts) <= u.strip {
		return "", nil
	}
	return path.Join(u.root, strings.Join(parts[u.strip:], "/")), nil
}

func (u *unpacker) extract(h *tar.Header, content io.Reader) error {
	name, err := u.place(h.Name)
	if name == "" {
		return err
	}
	if u.show(h, len(u.Values("v"))); u.Has("O") {
		_, err := u.Copy(u.Direct(), content)
		return err
	}
	mode := gnu.Bits(h.Mode).Mode()
	if u.Last("p", "no-same-permissions") != "p" {
		mode = mode.Perm() &^ u.Umask
	}
	if u.Has("m") {
		h.ModTime = time.Time{}
	}
	old, err := u.inside.Lstat(name)
	switch {
	case err != nil:
		err = u.inside.MkdirAll(path.Dir(name), 0o777&^u.Umask)
	case old.IsDir() && h.Typeflag == tar.TypeDir:
	case u.Has("skip-old-files"):
		return nil
	case u.Has("k"):
		return errors.New("the file exists")
	case h.Typeflag == tar.TypeLink && h.Linkname == h.Name:
		return nil
	case u.Has("overwrite") && old.Mode().IsRegular() && h.Typeflag == tar.TypeReg: // in place, for its other links too
	default:
		err = u.inside.Remove(name)
	}
	if err != nil {
		return err
	}
	return u.create(name, mode, h, content)
}

func (u *unpacker) create(name string, mode fs.FileMode, h *tar.Header, content io.Reader) error {
	switch h.Typeflag {
	case tar.TypeDir:
		u.folders = append(u.folders, tarFolder{u.inside, name, mode, h.ModTime})
		return cmp.Or(u.Reserve(int64(len(name)+64)), u.inside.MkdirAll(name, mode.Perm()|0o700))
	case tar.TypeSymlink:
		if err := u.inside.Symlink(h.Linkname, name); err != nil {
			return err
		}
		return workspace.Lchtimes(u.inside, name, time.Time{}, h.ModTime)
	case tar.TypeLink:
		first, err := u.place(h.Linkname)
		if err != nil {
			return err
		}
		return u.inside.Link(first, name)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		return errors.New("devices and named pipes are not supported")
	}
	flag := os.O_EXCL
	if u.Has("overwrite") {
		flag = os.O_TRUNC
	}
	f, err := u.inside.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	if err != nil {
		return err
	}
	_, err = u.Copy(bounded{f, u.Budget, &u.written}, content)
	if err = cmp.Or(err, f.Chmod(mode), f.Close()); err != nil {
		_ = u.inside.Remove(name) // half a file would pass for the whole
		return err
	}
	return u.inside.Chtimes(name, time.Time{}, h.ModTime)
}

func (u *unpacker) finishFolders() {
	for _, folder := range slices.Backward(u.folders) {
		if info, err := folder.inside.Lstat(folder.name); err == nil && info.IsDir() {
			u.Report(cmp.Or(folder.inside.Chtimes(folder.name, time.Time{}, folder.modified), folder.inside.Chmod(folder.name, folder.mode)))
		}
	}
}
