package scaffold

import (
	"bytes"
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/sandhost/sandhost/abi"
)

//go:embed all:template
var templates embed.FS

// files holds the contents of files, by their paths below a folder.
type files map[string][]byte

// readFiles reads all the files below a folder.
func readFiles(from fs.FS, folder string) (files, error) {
	found := files{}
	return found, fs.WalkDir(from, folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found[strings.TrimPrefix(name, folder+"/")], err = fs.ReadFile(from, name)
		}
		return err
	})
}

func (f files) write(dir string) error {
	for name, data := range f {
		if err := writeFile(filepath.Join(dir, filepath.FromSlash(name)), data); err != nil {
			return err
		}
	}
	return nil
}

// templateName matches what a template's name has beyond that of its file.
var templateName = regexp.MustCompile(`^template/(\w+/)?|\.tmpl$`)

// render fills in the templates that match the patterns, for a plugin of that name.
func render(name string, patterns ...string) (files, error) {
	values := struct {
		Name, Tool, Go string
		ABI            int
	}{name, toolName(name, "execute"), goVersion, abi.Version}
	rendered := files{}
	for _, pattern := range patterns {
		paths, err := fs.Glob(templates, pattern)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			file, err := template.ParseFS(templates, path)
			if err != nil {
				return nil, err
			}
			var text bytes.Buffer
			if err := file.Execute(&text, values); err != nil {
				return nil, err
			}
			rendered[templateName.ReplaceAllString(path, "")] = text.Bytes()
		}
	}
	return rendered, nil
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}
