package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The limits of an archive of skills.
const (
	maxArchive  = 32 << 20
	maxUnpacked = 256 << 20
	maxMembers  = 10_000
)

const (
	// defaultSkillsFolder is in the workspace.
	defaultSkillsFolder = "skills"
	// pieceSize is how much of a file is unpacked or read in one step.
	pieceSize = 1 << 20
)

// unpack writes a zip archive to a folder below in.Path, and returns that folder.
// It writes nothing if the archive is at fault. Files that are there already stay, unless the archive has their names.
func unpack(t *pdk.Task, archive []byte, in registerInput) (folder string, err error) {
	members, err := membersOf(archive)
	if err != nil {
		return "", err
	}
	top := commonFolder(members)
	name := cmp.Or(top, strings.TrimSuffix(path.Base(in.File), ".zip"))
	var skills []string
	byName := map[string]*zip.File{}
	for _, member := range members {
		member.Name = strings.TrimPrefix(member.Name, top+"/")
		byName[member.Name] = member
		if path.Base(member.Name) == skillFile {
			skills = append(skills, path.Dir(member.Name))
		}
		// A damaged member shows only once it has been read to its end.
		if err := eachPiece(t, member, func([]byte) error { return nil }); err != nil {
			return "", err
		}
	}
	if len(skills) == 0 {
		return "", pdk.Invalid("file", "the archive has no %s", skillFile)
	}
	for _, dir := range outermost(skills) {
		member := byName[path.Join(dir, skillFile)]
		var data []byte
		err := eachPiece(t, member, func(piece []byte) error {
			data = append(data, piece[:min(len(piece), maxSkillFile+1-len(data))]...)
			return nil
		})
		s, _, bad := parseSkill(data, path.Join(name, dir))
		if err = cmp.Or(err, bad); err != nil {
			return "", pdk.Invalid("file", "the archive's %s %v", member.Name, err)
		} else if dir == "." && top == "" {
			name = s.Name
		}
	}
	if name = cmp.Or(in.Name, name); !fs.ValidPath(name) || name == "." {
		return "", pdk.Invalid("name", "is required, as %q cannot name the archive's folder", in.File)
	}
	folder = path.Join(cmp.Or(in.Path, defaultSkillsFolder), name)
	for _, member := range members {
		write := abi.FileWriteArgs{Path: path.Join(folder, member.Name), Mode: 0o644 | uint32(member.Mode()&0o111)}
		err := eachPiece(t, member, func(piece []byte) error {
			_, _, err := pdk.Exchange(t, abi.FSWrite, write, piece)
			write.Append = true
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return folder, nil
}

// receive returns the form's file, which is empty if there is none.
func receive(t *pdk.Task) ([]byte, error) {
	scratch, err := t.Scratch("")
	if err != nil {
		return nil, err
	}
	file, err := pdk.Do(t, abi.FSReceive, abi.PathArgs{Path: scratch.Path + "/skills.zip"})
	if err != nil {
		return nil, err
	} else if file.Size > maxArchive {
		return nil, pdk.Fail(413, "the archive is larger than %d MiB; unpack it in the sandbox, and register its path", maxArchive>>20)
	}
	data := make([]byte, 0, file.Size)
	for offset := int64(0); offset < file.Size; offset += pieceSize {
		_, piece, err := pdk.Exchange(t, abi.FSRead, abi.FileReadArgs{Path: file.Path, Offset: offset, Length: pieceSize}, nil)
		if err != nil {
			return nil, err
		}
		data = append(data, piece...)
	}
	return data, nil
}

// membersOf returns the files of an archive, with names that stay inside a folder.
func membersOf(data []byte) (members []*zip.File, err error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, pdk.Invalid("file", "is not a zip archive: %v", err)
	}
	var size uint64
	for _, member := range archive.File {
		// Some programs on Windows write backslashes, and macOS adds a folder of its own.
		written := strings.ReplaceAll(member.Name, `\`, "/")
		member.Name = path.Clean(written)
		size += min(member.UncompressedSize64, maxUnpacked+1) // package zip refuses a member that is larger than it says
		switch {
		case strings.HasSuffix(written, "/") || member.Mode().IsDir() || strings.HasPrefix(member.Name, "__MACOSX/"):
		case member.Name == ".." || strings.HasPrefix(member.Name, "../") || path.IsAbs(member.Name) || member.Name == ".":
			return nil, pdk.Invalid("file", "the archive's %q lies outside its folder", written)
		case !member.Mode().IsRegular():
			return nil, pdk.Invalid("file", "the archive's %q is a symlink or a device, and only files are unpacked", written)
		case size > maxUnpacked || len(members) == maxMembers:
			return nil, pdk.Fail(413, "the archive holds more than %d MiB or %d files; unpack it in the sandbox, and register its path", maxUnpacked>>20, maxMembers)
		default:
			members = append(members, member)
		}
	}
	return members, nil
}

// commonFolder returns the one folder that holds all members, or "".
func commonFolder(members []*zip.File) (top string) {
	for _, member := range members {
		first, _, inFolder := strings.Cut(member.Name, "/")
		if !inFolder || top != "" && first != top {
			return ""
		}
		top = first
	}
	return top
}

// eachPiece unpacks a member, and gives use at least one piece of it.
func eachPiece(t *pdk.Task, member *zip.File, use func([]byte) error) error {
	damaged := func(err error) error {
		return pdk.Invalid("file", "the archive's %q cannot be unpacked: %v", member.Name, err)
	}
	content, err := member.Open()
	if err != nil {
		return damaged(err)
	}
	defer content.Close()
	for last := false; !last; {
		var piece bytes.Buffer
		_, err := io.CopyN(&piece, content, pieceSize)
		if last = errors.Is(err, io.EOF); err != nil && !last {
			return damaged(err)
		}
		if err := cmp.Or(use(piece.Bytes()), yield(t)); err != nil {
			return err
		}
	}
	return nil
}
