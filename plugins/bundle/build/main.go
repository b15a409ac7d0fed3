// Command build compiles the bundled plugins whose source has changed, into
// plugins/bundle/dist. Run it from the repository's root, with the names of
// plugins or with none for all.
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	log.SetFlags(0)
	check := flag.Bool("check", false, "build nothing, and fail if a module is older than its source")
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		manifests, _ := filepath.Glob("plugins/*/plugin.toml") // the pattern is valid
		for _, manifest := range manifests {
			names = append(names, filepath.Base(filepath.Dir(manifest)))
		}
	}
	for _, name := range names {
		if err := update(name, *check); err != nil {
			log.Fatalf("plugin %s: %v", name, err)
		}
	}
}

func update(name string, checkOnly bool) error {
	source, out := filepath.Join("plugins", name), filepath.Join("plugins", "bundle", "dist", name)
	sum, err := hashSources("abi", source)
	if err != nil {
		return err
	}
	if built, _ := os.ReadFile(filepath.Join(out, "source.sha256")); bytes.Equal(built, sum) {
		return nil
	}
	if checkOnly {
		return fmt.Errorf(`%s is older than its source; run "make plugins" and commit it`, out)
	}
	log.Printf("building plugin %s", name)
	// These flags make the module the same on every machine with this Go version.
	build := exec.Command("go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=",
		"-o", filepath.Join(out, "plugin.wasm"), "./"+source)
	build.Env, build.Stderr = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	manifest, err := os.ReadFile(filepath.Join(source, "plugin.toml"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(out, "plugin.toml"), manifest, 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(out, "source.sha256"), sum, 0o644)
}

// hashSources hashes the files that can end up in a module.
func hashSources(dirs ...string) ([]byte, error) {
	h := sha256.New()
	for _, dir := range dirs {
		err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case d.IsDir() && (strings.HasPrefix(d.Name(), ".") || strings.HasPrefix(d.Name(), "_") || strings.Contains(d.Name(), "test")):
				return fs.SkipDir
			case d.IsDir() || strings.HasSuffix(path, "_test.go") || strings.HasSuffix(path, ".md") || strings.HasPrefix(d.Name(), "."):
				return nil
			}
			data, err := os.ReadFile(path)
			fmt.Fprintf(h, "%s %d\n%s", filepath.ToSlash(path), len(data), data)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return fmt.Appendf(nil, "%x\n", h.Sum(nil)), nil
}
