package scaffold

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

const (
	// goVersion is the oldest Go that compiles the PDK.
	goVersion = "1.26.0"
	pdkModule = "github.com/sandhost/sandhost"
	// pdkDir holds a plugin's own copy of the PDK. The dot keeps it out of "./...".
	pdkDir = ".pdk"
)

// The copy is a second module in a workspace. In vendor/ it would need a
// requirement that no proxy can serve, which stops "go get" of anything else,
// and a go.work further up would hide it.
const (
	goWork = "// The PDK is a copy that sandhost wrote. To take a newer one, delete " + pdkDir + "\n" +
		"// and run \"sandhost plugin build\".\n\n" +
		"go " + goVersion + "\n\nuse (\n\t.\n\t./" + pdkDir + "\n)\n"
	pdkGoMod = "// A copy of the Sandhost PDK, under the Apache License 2.0.\n" +
		"module " + pdkModule + "\n\ngo " + goVersion + "\n"
)

// wantsPDK reports whether dir is a module that has no other way to the PDK:
// one that neither requires it nor has a workspace of the author's own making.
func wantsPDK(dir string) bool {
	mod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil {
		return false
	}
	if work, err := os.ReadFile(filepath.Join(dir, "go.work")); err == nil {
		return strings.Contains(string(work), pdkDir)
	}
	for word := range strings.FieldsSeq(string(mod)) {
		if word == pdkModule {
			return false
		}
	}
	return true
}

// supplyPDK writes the PDK and the go.work that names it, where they are
// missing. A copy that is there stays, so that a new sandhost does not change
// what the plugin's source builds to.
func supplyPDK(dir string) error {
	if !exists(dir, "go.work") {
		if err := writeFile(filepath.Join(dir, "go.work"), []byte(goWork)); err != nil {
			return err
		}
	}
	if exists(dir, pdkDir, "go.mod") && exists(dir, pdkDir, "abi", "pdk") {
		return nil
	}
	err := fs.WalkDir(abi.Source(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == "source.go" || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "testdata/") {
			return err
		}
		data, err := fs.ReadFile(abi.Source(), name)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(dir, pdkDir, "abi", filepath.FromSlash(name)), data)
	})
	if err != nil {
		return err
	}
	// Last, as it marks the copy as whole.
	return writeFile(filepath.Join(dir, pdkDir, "go.mod"), []byte(pdkGoMod))
}
