package cmdtest

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

func (c Case) populate(t testing.TB, fsys workspace.FS, dir string) {
	t.Helper()
	files := map[string]string{dir + "/": ""}
	for name, content := range c.Files {
		files[dir+"/"+name] = content
	}
	must(t, workspace.WriteFiles(fsys, files))
	for name, target := range c.Symlinks {
		must(t, fsys.Symlink(target, path.Join(dir, name)))
	}
	for name, target := range c.Links {
		must(t, fsys.Link(path.Join(dir, target), path.Join(dir, name)))
	}
	walk(t, fsys, dir, ".", func(name string, info fs.FileInfo) {
		if info.Mode()&fs.ModeSymlink == 0 {
			must(t, fsys.Chtimes(path.Join(dir, name), Epoch(), Epoch()))
		}
	})
	for name, when := range c.Times {
		must(t, fsys.Chtimes(path.Join(dir, name), when, when))
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(c.Modes))) {
		must(t, fsys.Chmod(path.Join(dir, name), c.Modes[name]))
	}
}

// walk visits a folder before it lists it.
func walk(t testing.TB, fsys workspace.FS, dir, name string, visit func(string, fs.FileInfo)) {
	t.Helper()
	info, err := fsys.Lstat(path.Join(dir, name))
	must(t, err)
	if visit(name, info); !info.IsDir() {
		return
	}
	entries, err := workspace.ReadDir(fsys, path.Join(dir, name))
	must(t, err)
	for _, entry := range entries {
		walk(t, fsys, dir, path.Join(name, entry.Name()), visit)
	}
}

// Files describes each file by its mode, number of links, time of modification
// if that is before 2025, and content. It makes them all readable.
func (r Result) Files(t testing.TB) map[string]string {
	t.Helper()
	files := map[string]string{}
	walk(t, r.FS, r.Dir, ".", func(name string, info fs.FileInfo) {
		full, text := path.Join(r.Dir, name), info.Mode().String()
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := r.FS.Readlink(full)
			must(t, err)
			text += " -> " + target
		case info.IsDir():
			must(t, r.FS.Chmod(full, info.Mode()|0o700))
		default:
			if info.Mode()&0o400 == 0 {
				must(t, r.FS.Chmod(full, info.Mode()|0o400))
			}
			if info.ModTime().Year() < 2025 {
				text += info.ModTime().UTC().Format(" 2006-01-02T15:04:05.999")
			}
			text += fmt.Sprintf(" links=%d %s", workspace.AttributesOf(info).Links, r.Read(t, name))
		}
		files[name] = text
	})
	return files
}

// Read returns the content of a file.
func (r Result) Read(t testing.TB, name string) string {
	t.Helper()
	data, _, err := workspace.ReadAll(r.FS, path.Join(r.Dir, name), 1<<30)
	must(t, err)
	return string(data)
}
