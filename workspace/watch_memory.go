package workspace

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"
)

// Remembered is a file as a [Watcher] last saw it. It has no inode, which a copy of the files would not keep.
type Remembered struct {
	// Path is bytes, as a name need not be UTF-8.
	Path     []byte
	Mode     fs.FileMode
	Size     int64
	Modified time.Time
}

// Remember calls use between two rounds of [Watcher.Run], with the files as of the last report.
func (w *Watcher) Remember(use func([]Remembered)) {
	w.round.Lock()
	defer w.round.Unlock()
	var files []Remembered
	w.tree.walk(w.top, func(name string, info fs.FileInfo) {
		files = append(files, Remembered{[]byte(name), info.Mode(), info.Size(), info.ModTime()})
	})
	use(files)
}

// Since returns how the files differ from those that an earlier watcher remembered. It must be called before [Watcher.Run].
func (w *Watcher) Since(before []Remembered) []Change {
	old := map[string]fs.FileInfo{}
	for _, file := range before {
		old[string(file.Path)] = rememberedInfo{file}
	}
	var changes []Change
	w.tree.walk(w.top, func(name string, info fs.FileInfo) {
		was := old[name]
		delete(old, name)
		if was != nil && was.Mode().Type() != info.Mode().Type() {
			changes, was = append(changes, Change{Kind: "remove", Path: name, Info: was}), nil
		}
		switch {
		case was == nil:
			changes = append(changes, Change{Kind: "create", Path: name, Info: info})
		case !info.IsDir() && (was.Size() != info.Size() || !was.ModTime().Equal(info.ModTime())):
			changes = append(changes, Change{Kind: "write", Path: name, Info: info})
		}
		if was != nil && was.Mode() != info.Mode() {
			changes = append(changes, Change{Kind: "chmod", Path: name, Info: info})
		}
	})
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(old))) {
		changes = append(changes, Change{Kind: "remove", Path: name, Info: old[name]})
	}
	return w.reportable(changes)
}

// walk visits a file, which may be nil, and then all below it.
func (s *seen) walk(name string, visit func(string, fs.FileInfo)) {
	if s == nil {
		return
	}
	visit(name, s.info)
	for _, base := range slices.Sorted(maps.Keys(s.children)) {
		s.children[base].walk(path.Join(name, base), visit)
	}
}

type rememberedInfo struct{ file Remembered }

func (i rememberedInfo) Name() string       { return path.Base(string(i.file.Path)) }
func (i rememberedInfo) Size() int64        { return i.file.Size }
func (i rememberedInfo) Mode() fs.FileMode  { return i.file.Mode }
func (i rememberedInfo) ModTime() time.Time { return i.file.Modified }
func (i rememberedInfo) IsDir() bool        { return i.file.Mode.IsDir() }
func (rememberedInfo) Sys() any             { return nil }
