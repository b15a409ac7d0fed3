// Package scaffold makes a new plugin's folder, and builds a plugin's module
// with the author's Go or Rust toolchain.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/sandhost/sandhost/abi"
)

//go:embed template/*
var templates embed.FS

// A name becomes a route, a bare TOML key and a module path, so it is held to
// what all three take.
var (
	validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)
	notInName = regexp.MustCompile(`[^a-z0-9_]+`)
)

// NameFor derives a plugin's name from its folder's: "My Plugin" gives "my-plugin".
func NameFor(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(filepath.Base(abs)), "-"), "-_")
	if !validName.MatchString(name) {
		return "", fmt.Errorf("no plugin name can be made of the folder name %q; give one with --name", filepath.Base(abs))
	}
	return name, nil
}

// New writes a working Go plugin into dir, which must be empty or absent.
func New(dir, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is not a plugin name: use up to 64 lower-case letters, digits, _ and -, starting with a letter or digit", name)
	}
	if err := checkEmpty(dir); err != nil {
		return err
	}
	files, err := template.ParseFS(templates, "template/*")
	if err != nil {
		return err
	}
	values := struct {
		Name, Tool, Go string
		ABI            int
	}{name, toolName(name), goVersion, abi.Version}
	for _, file := range files.Templates() {
		var text bytes.Buffer
		if err := file.Execute(&text, values); err != nil {
			return err
		}
		if err := writeFile(filepath.Join(dir, strings.TrimSuffix(file.Name(), ".tmpl")), text.Bytes()); err != nil {
			return err
		}
	}
	return supplyPDK(dir)
}

// toolName names a plugin's MCP tool, in at most 64 characters and without "__".
func toolName(plugin string) string {
	const suffix = "_execute"
	words := strings.FieldsFunc(plugin[:min(len(plugin), 64-len(suffix))], func(r rune) bool { return r == '_' })
	return strings.Join(words, "_") + suffix
}

// checkEmpty passes a repository that has just been made, with only its .git.
func checkEmpty(dir string) error {
	if dir == "" {
		return errors.New("the folder's name is empty")
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s cannot be a plugin's folder: %w", dir, err)
	}
	for _, entry := range entries {
		if entry.Name() != ".git" {
			return fmt.Errorf("%s is not empty (it has %s); name a new or empty folder", dir, entry.Name())
		}
	}
	return nil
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
