package filecmd

import (
	"archive/tar"
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// Exit codes of Info-ZIP's unzip.
const (
	unzipWarned    = command.Exit(1)
	unzipNoArchive = command.Exit(9)
	unzipNoMatch   = command.Exit(11)
)

func unzipTool() gnu.Tool {
	return gnu.Tool{
		Name: "unzip", Usage: "[OPTION]... ARCHIVE [PATTERN]... [-x PATTERN...] [-d FOLDER]",
		About:       "Extract a zip archive, or list it with -l or -Z1, test it with -t, or print it with -p. A file that exists is replaced only under -o.",
		Flags:       "l p t o n q j Z 1 d= x=",
		MinOperands: 1, UsageCode: 10, FailureCode: 2, Unread: "UNZIP UNZIPOPT", Rewrite: spreadLists("-x"), Run: unzip,
	}
}

func unzip(r *gnu.Run) error {
	if r.Has("Z") != r.Has("1") {
		return errors.New("-Z is supported only as -Z1; -l lists sizes and dates")
	}
	name := r.Operands[0]
	if _, err := r.FS.Stat(r.Path(name)); err != nil && path.Ext(name) != ".zip" {
		name += ".zip"
	}
	f, err := r.OpenFile(name, os.O_RDONLY)
	if err != nil {
		r.Warnf("cannot find or open %s", name)
		return unzipNoArchive
	}
	defer f.Close()
	if !r.Has("q", "p", "Z") {
		r.Print("Archive:  ", name, "\n")
	}
	_, all, err := openZip(r, f)
	if err != nil {
		r.Warnf("%s: %s", name, command.Reason(err))
		return unzipNoArchive
	}
	patterns := r.Operands[1:]
	members := slices.DeleteFunc(slices.Clone(all), func(m *zip.File) bool {
		return len(patterns) > 0 && !matchesAny(patterns, m.Name) || matchesAny(r.Values("x"), m.Name)
	})
	switch {
	case r.Has("Z"):
		for _, m := range members {
			r.Print(m.Name, "\n")
		}
	case r.Has("l"):
		listZip(r, members)
	case r.Has("p", "t"):
		err = readZip(r, name, members)
	default:
		err = extractZip(r, members)
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(all, func(m *zip.File) bool { return matchesAny([]string{pattern}, m.Name) }) {
			r.Warnf("caution: filename not matched:  %s", pattern)
			err = cmp.Or(err, error(unzipNoMatch))
		}
	}
	return err
}

// modifiedIn returns a member's time. Without an extended timestamp that is a local time of no stated zone.
func modifiedIn(m *zip.File, zone *time.Location) time.Time {
	t := m.Modified
	if t.Location() == time.UTC {
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
	}
	return t.In(zone)
}

func listZip(r *gnu.Run, members []*zip.File) {
	framed := len(r.Values("q")) < 2
	if framed {
		r.Print("  Length      Date    Time    Name\n---------  ---------- -----   ----\n")
	}
	var total uint64
	for _, m := range members {
		total += m.UncompressedSize64
		r.Printf("%9d  %s   %s\n", m.UncompressedSize64, modifiedIn(m, zoneOf(r)).Format("2006-01-02 15:04"), gnu.Escape(m.Name, ""))
	}
	if framed {
		r.Printf("---------%21s-------\n%9d%21s%s\n", "", total, "", counted(len(members), "file", "files"))
	}
}

// openMember refuses an encrypted member, which the library would give as it is stored.
func openMember(m *zip.File) (io.ReadCloser, error) {
	if m.Flags&1 != 0 {
		return nil, errors.New("it is encrypted, which is not supported")
	}
	return m.Open()
}

// readZip prints the members, or with -t only checks them.
func readZip(r *gnu.Run, archive string, members []*zip.File) error {
	out, testing := r.Direct(), r.Has("t")
	if testing {
		out = io.Discard
	}
	for _, m := range members {
		content, err := openMember(m)
		if err == nil {
			_, err = r.Copy(out, content)
			_ = content.Close() // it was only read
		}
		if err != nil {
			return gnu.Failed(err, "%s", gnu.Escape(m.Name, ""))
		}
		if testing && !r.Has("q") {
			r.Printf("    testing: %-22s   OK\n", gnu.Escape(m.Name, ""))
		}
	}
	if testing && len(r.Values("q")) < 2 {
		r.Print("No errors detected in compressed data of ", archive, ".\n")
	}
	return nil
}

// extractZip shares tar's unpacker, and so its limits and its care for paths.
func extractZip(r *gnu.Run, members []*zip.File) (outcome error) {
	dir := r.Get("d", ".")
	if err := r.FS.MkdirAll(r.Path(dir), 0o777&^r.Umask); err != nil {
		return gnu.Cannot("create extraction directory", dir, err)
	}
	u := &unpacker{archiver: &archiver{Run: r}}
	u.enter(dir)
	defer u.finishFolders()
	for _, m := range members {
		switch err := u.extractZipMember(m); {
		case r.Err() != nil:
			return r.Err()
		case errors.Is(err, fs.ErrExist):
			r.Warnf("%s exists, and is not replaced; use -o to replace it, or -n to skip it", gnu.Escape(m.Name, ""))
			outcome = cmp.Or(outcome, error(unzipWarned))
		case err != nil:
			r.Warnf("%s: %s", gnu.Escape(m.Name, ""), command.Reason(err))
			outcome = command.Exit(2)
		}
	}
	return outcome
}

func (u *unpacker) extractZipMember(m *zip.File) error {
	shown, mode := m.Name, m.Mode()
	if u.Has("j") {
		shown = path.Base(shown)
	}
	name, err := u.place(shown)
	if name == "" || mode.IsDir() && u.Has("j") {
		return err
	}
	content, err := openMember(m)
	if err != nil {
		return err
	}
	defer content.Close()
	old, err := u.inside.Lstat(name)
	switch {
	case err != nil:
		err = u.inside.MkdirAll(path.Dir(name), 0o777&^u.Umask)
	case old.IsDir() && mode.IsDir() || u.Last("o", "n") == "n":
		return nil
	case u.Has("o"):
		err = u.inside.Remove(name)
	default:
		err = fs.ErrExist
	}
	if err != nil {
		return err
	}
	if shown = gnu.Escape(shown, ""); u.Has("d") {
		shown = join(u.Get("d", ""), shown)
	}
	h := &tar.Header{Typeflag: tar.TypeReg, ModTime: modifiedIn(m, zoneOf(u.Run))}
	progress := fmt.Sprintf("%11s: %-22s  ", map[bool]string{true: "extracting", false: "inflating"}[m.Method == zip.Store], shown)
	if mode.IsDir() {
		h.Typeflag, progress = tar.TypeDir, "   creating: "+shown
	} else if mode&fs.ModeSymlink != 0 {
		const longestTarget = 4096
		target, err := io.ReadAll(io.LimitReader(content, longestTarget))
		if err != nil {
			return err
		}
		h.Typeflag, h.Linkname = tar.TypeSymlink, string(target)
		progress = fmt.Sprintf("    linking: %-22s  -> %s ", shown, gnu.Escape(h.Linkname, ""))
	}
	if !u.Has("q") {
		u.Print(progress, "\n")
	}
	return u.create(name, mode.Perm()&^u.Umask, h, content)
}
