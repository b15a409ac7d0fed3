package gitcmd

import (
	"bytes"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
)

// statInTree returns nil for a path that does not exist, or lies beyond a symlink.
func (g *git) statInTree(name string) fs.FileInfo {
	for _, dir := range parents(name) {
		if info := g.lstat(path.Join(g.root, dir)); info == nil || !info.IsDir() {
			return nil
		}
	}
	return g.lstat(path.Join(g.root, name))
}

func modeOf(info fs.FileInfo) filemode.FileMode {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return filemode.Symlink
	case info.Mode()&0o100 != 0:
		return filemode.Executable
	}
	return filemode.Regular
}

// examine returns a file of the working tree as it would be added, given its version in the index.
func (g *git) examine(name string, known version) (version, []byte) {
	full, info := path.Join(g.root, name), g.statInTree(name)
	switch {
	case info == nil:
		return version{}, nil
	case info.IsDir():
		if nested := g.gitDirOf(full); nested != "" && g.other(nested).hasRef("HEAD") {
			return version{mode: filemode.Submodule, id: g.other(nested).ref("HEAD")}, nil
		} else if known.mode == filemode.Submodule {
			return known, nil
		}
		return version{}, nil
	}
	v := version{mode: modeOf(info), file: full}
	data := g.content(v)
	if v.mode != filemode.Symlink {
		if !g.enabled("core.filemode", true) {
			v.mode = max(filemode.Regular, min(known.mode, filemode.Executable))
		}
		crlf := []byte("\r\n")
		// A file that was stored with CRLF stays so, unless its attribute says outright that it is text.
		if converted, guessed, _ := g.lineEndings(name, data); converted && bytes.Contains(data, crlf) && (!guessed || !bytes.Contains(g.content(known), crlf)) {
			g.reserveInScope(len(data))
			data = bytes.ReplaceAll(data, crlf, crlf[1:])
			v.file, v.id = "", g.write(plumbing.BlobObject, data) // so that content finds it
		}
	}
	v.id = plumbing.ComputeHash(plumbing.BlobObject, data)
	return v, data
}

// content returns the bytes of a version.
func (g *git) content(v version) []byte {
	switch {
	case !v.exists() || v.intended:
		return nil
	case v.mode == filemode.Submodule:
		return []byte("Subproject commit " + v.id.String() + "\n")
	case v.file == "":
		_, data := g.read(v.id)
		return data
	case v.mode == filemode.Symlink:
		return []byte(must(g.FS.Readlink(v.file)))
	}
	return g.readFile(v.file)
}

func (g *git) workingVersion(name string, known version) version {
	defer g.scope()()
	v, _ := g.examine(name, known)
	return v
}

// workingFiles returns the files of an index as they are in the working tree.
func (g *git) workingFiles(index snapshot) snapshot {
	files := snapshot{}
	for name, known := range index {
		if v := g.workingVersion(name, known); v.exists() {
			g.reserveInScope(2*entryBytes + len(v.file))
			files[name] = v
		}
	}
	return files
}

// stage stores a file of the working tree.
func (g *git) stage(name string, known version) version {
	defer g.scope()()
	checkPath(name)
	v, data := g.examine(name, known)
	if v.file != "" {
		g.write(plumbing.BlobObject, data)
	}
	return version{mode: v.mode, id: v.id}
}

// search finds the files that the index lacks.
type search struct {
	g    *git
	spec *pathspec
	// collapse names a folder with nothing tracked, with a final slash, in place of its files.
	collapse bool
	// all ignores nothing, and listIgnored goes into ignored folders unless they collapse.
	all, listIgnored bool
	// emptyFolders counts a folder without files as untracked.
	emptyFolders bool

	index              snapshot
	folders            map[string]bool
	untracked, ignored []string
}

func (s search) run(index snapshot) search {
	s.index, s.folders = index, index.folders()
	s.walk("", false)
	slices.Sort(s.untracked)
	slices.Sort(s.ignored)
	return s
}

func (s *search) walk(dir string, inIgnored bool) {
	for _, entry := range s.g.readDir(path.Join(s.g.root, dir)) {
		name := path.Join(dir, entry.Name())
		tracked := s.index[name].exists() && (!entry.IsDir() || s.index[name].mode == filemode.Submodule)
		if entry.Name() == ".git" || tracked || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 || entry.IsDir() && !s.spec.leadsInto(name) {
			continue
		}
		s.g.reserveInScope(len(name))
		ignored := inIgnored || !s.all && s.g.ignoredBy(name, entry.IsDir()).ignores()
		switch {
		case !entry.IsDir():
			s.found(name, "", ignored)
		case ignored && !s.listIgnored:
		case !s.folders[name] && s.g.gitDirOf(path.Join(s.g.root, name)) != "":
			s.found(name, "/", ignored)
		default:
			s.enter(name, ignored)
		}
	}
}

func (s *search) enter(dir string, ignored bool) {
	untracked, skipped := len(s.untracked), len(s.ignored)
	s.walk(dir, ignored)
	if !s.collapse || s.folders[dir] || !s.spec.matches(dir) && !s.spec.matches(dir+"/") {
		return
	}
	switch hasIgnored := len(s.ignored) > skipped; {
	case s.emptyFolders && (hasIgnored || len(s.spec.exclude) > 0 || strings.HasPrefix(s.g.prefix, dir+"/")): // clean must leave the folder
	case len(s.untracked) > untracked || s.emptyFolders && !ignored:
		s.untracked = append(s.untracked[:untracked], dir+"/")
	case hasIgnored:
		s.ignored = append(s.ignored[:skipped], dir+"/")
	}
}

func (s *search) found(name, suffix string, ignored bool) {
	switch {
	case ignored && s.listIgnored && s.spec.matches(name), s.emptyFolders && suffix != "": // clean leaves a nested repository
		s.ignored = append(s.ignored, name+suffix)
	case !ignored && s.spec.matches(name):
		s.untracked = append(s.untracked, name+suffix)
	}
}

// place writes a version into the working tree, in place of whatever is in its way. It follows no symlink.
func (g *git) place(name string, v version) {
	defer g.scope()()
	data, full := g.content(v), path.Join(g.root, name)
	for _, dir := range parents(name) {
		if info := g.lstat(path.Join(g.root, dir)); info != nil && !info.IsDir() {
			check(g.FS.Remove(path.Join(g.root, dir)))
		}
	}
	g.makeDir(path.Dir(full))
	if info := g.lstat(full); info != nil && info.IsDir() && v.mode == filemode.Submodule {
		return
	} else if info != nil && (info.IsDir() || !v.mode.IsRegular() && v.mode != filemode.Executable) {
		check(g.FS.RemoveAll(full))
	}
	switch v.mode {
	case filemode.Submodule:
		g.makeDir(full)
	case filemode.Symlink:
		check(g.FS.Symlink(string(data), full))
	default:
		if converted, _, crlf := g.lineEndings(name, data); converted && crlf && !bytes.Contains(data, []byte("\r")) {
			g.reserveInScope(2 * len(data))
			data = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
		}
		mode := fs.FileMode(0o666)
		if v.mode == filemode.Executable {
			mode = 0o777
		}
		g.replace(full, mode, func(w io.Writer) { must(w.Write(data)) })
	}
	if path.Base(name) == ".gitattributes" {
		delete(g.ignores, full)
	}
}

// unlink removes a tracked file from the working tree.
func (g *git) unlink(name string) {
	if info := g.statInTree(name); info != nil && !info.IsDir() {
		g.removeAndPrune(g.root, name)
	} else if info != nil {
		_ = g.FS.Remove(path.Join(g.root, name)) // a folder with files in it stays
	}
}

// overwrite makes the working tree go from the files old to the files now, whatever changes it has.
func (g *git) overwrite(old, now snapshot) {
	for _, name := range names(old) {
		if !now[name].exists() {
			g.unlink(name)
		}
	}
	for _, name := range names(now) {
		if v := now[name]; !v.intended && !g.workingVersion(name, v).same(v) {
			g.place(name, v)
		}
	}
}
