// Package scaffold makes a new plugin's folder, and builds a plugin's module
// with the author's Go or Rust toolchain.
package scaffold

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const manifestFile = "plugin.toml"

// The languages in which [New] writes a plugin.
const (
	LangGo   = "go"
	LangRust = "rust"
)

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

// New writes a working plugin in a language into dir, which must be empty or absent.
func New(dir, name, lang string) error {
	supplyKit := map[string]func(dir string) error{LangGo: supplyPDK, LangRust: supplyRustKit}[lang]
	if supplyKit == nil {
		return fmt.Errorf(`there is no kit for %q; there are %s and %s, and "sandhost plugin abi" describes the ABI for any other language`, lang, LangGo, LangRust)
	}
	if err := checkTarget(dir, name); err != nil {
		return err
	}
	source, err := render(name, "template/*.tmpl", "template/"+lang+"/*.tmpl", "template/"+lang+"/src/*.tmpl")
	if err != nil {
		return err
	}
	if err := source.write(dir); err != nil {
		return err
	}
	return supplyKit(dir)
}

// toolName names a plugin's MCP tool, in at most 64 characters and without "__".
func toolName(plugin, action string) string {
	words := strings.FieldsFunc(plugin[:min(len(plugin), 63-len(action))], func(r rune) bool { return r == '_' })
	return strings.Join(append(words, action), "_")
}

// checkTarget checks a new plugin's name, and that its folder is empty. It
// passes a repository that has just been made, with only its .git.
func checkTarget(dir, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is not a plugin name: use up to 64 lower-case letters, digits, _ and -, starting with a letter or digit", name)
	}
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
