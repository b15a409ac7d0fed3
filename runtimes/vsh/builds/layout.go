package builds

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// standardLibrary matches a file that every standard library of CPython has. Its group is the folder that holds python3.N.
var standardLibrary = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(.*/)?python3(\.\d+/os\.pyc?|\d+\.zip)$`)
})

// find returns the module among a source's files, and the folder of the standard library if there is one.
func (b Build) find(files fs.FS) (module, library string, _ error) {
	var all, named []string
	count := 0
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if count++; count > maxFiles {
			return errTooLarge
		} else if err != nil || entry.IsDir() {
			return err
		}
		if match := standardLibrary().FindStringSubmatch(name); match != nil && library == "" && b.Name == Python.Name {
			library = path.Clean(match[1])
		}
		if path.Ext(name) == ".wasm" {
			all = append(all, name)
			if slices.ContainsFunc(b.names, func(word string) bool { return strings.Contains(path.Base(name), word) }) {
				named = append(named, name)
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return "", "", err
	case len(all) == 0:
		return "", "", errors.New("it is not a WASI module, nor a folder, zip or tar.gz with a .wasm file in it")
	case len(all) == 1:
		return all[0], library, nil
	case len(named) == 1:
		return named[0], library, nil
	}
	return "", "", fmt.Errorf("it has several modules (%.300s); unpack it, and name the one that is %s", strings.Join(all, ", "), b.Name)
}

// copyModule returns the module's hash. It flushes the copy to disk, as that file marks an install as whole.
func copyModule(files fs.FS, name, to string) (sum string, _ error) {
	f, err := files.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if sum, err = save(to, f); err != nil {
		return "", err
	}
	saved, err := os.Open(to)
	if err != nil {
		return "", err
	}
	return sum, errors.Join(saved.Sync(), saved.Close())
}

// copyLibrary copies the entries of a folder that are CPython's, as the module and other things may lie beside them.
func copyLibrary(files fs.FS, library, to string) error {
	into := &unpacker{dir: to, room: maxBytes}
	return fs.WalkDir(files, library, func(name string, entry fs.DirEntry, err error) error {
		inner := strings.TrimPrefix(name, library+"/")
		if err != nil || !entry.Type().IsRegular() || !strings.HasPrefix(inner, "python3") || path.Ext(name) == ".wasm" {
			return err
		}
		f, err := files.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		return into.add(inner, info, f)
	})
}

// sameFiles reports whether two trees can be read, and have the same files.
func sameFiles(a, b fs.FS) bool {
	var sums [2]map[string][sha256.Size]byte
	for i, files := range []fs.FS{a, b} {
		sums[i] = map[string][sha256.Size]byte{}
		err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := fs.ReadFile(files, name)
			sums[i][name] = sha256.Sum256(data)
			return err
		})
		if err != nil {
			return false
		}
	}
	return maps.Equal(sums[0], sums[1])
}

// libraryBesideSource returns a local module's standard library, which the makers' archives unpack next to it, or "".
func (c Copy) libraryBesideSource() string {
	if info, err := os.Stat(c.Source); err != nil || info.IsDir() || path.Ext(c.Source) != ".wasm" || c.Build.Name != Python.Name {
		return ""
	}
	dir := path.Dir(c.Source)
	for _, library := range []string{dir + "/lib", dir + "/usr/local/lib", dir + "/../usr/local/lib"} {
		if found, _ := fs.Glob(os.DirFS(library), "python3.*/os.py*"); len(found) > 0 { // the pattern is valid
			return library
		}
	}
	return ""
}
