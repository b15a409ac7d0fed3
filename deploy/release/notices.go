package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/web"
)

var licenceName = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying|copyright|notice|patents)([-_.].*)?$`)

// component is others' work in the binary.
type component struct {
	root string
	// used holds the folders whose code is linked. Any on the way up to root may have a licence of its own.
	used []string
}

// components are by name and version.
type components map[string]component

// collectNotices returns the licences of all that is in the binaries for a platform.
func collectNotices(platform string) ([]byte, error) {
	all := components{}
	if err := all.addLinked(platform, ".", server); err != nil {
		return nil, err
	}
	if hasRunsc(platform) {
		if err := all.addLinked(platform, runscModule, runsc); err != nil {
			return nil, err
		}
	}
	manifests, _ := filepath.Glob("plugins/*/plugin.toml") // the pattern is valid
	var plugins []string
	for _, manifest := range manifests {
		plugins = append(plugins, "./"+filepath.Dir(manifest))
	}
	if err := all.addLinked("wasip1/wasm", ".", plugins...); err != nil {
		return nil, err
	}
	for _, pin := range web.Pins() {
		all[pin.Package+" "+pin.Version] = component{root: filepath.Join("web/node_modules", pin.Package)}
	}
	return all.notices()
}

// addLinked adds Go itself, and each module that some packages import, as the module in a folder pins them.
func (all components) addLinked(platform, module string, packages ...string) error {
	version, err := runGo(platform, "env", "GOVERSION")
	if err != nil {
		return err
	}
	listing, err := runGo(platform, append([]string{"list", "-C", module, "-buildvcs=false", "-deps", "-json=Dir,Root,Module"}, packages...)...)
	if err != nil {
		return err
	}
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var p struct {
			Dir, Root string
			Module    *struct {
				Path, Version, Dir string
				Main               bool
			}
		}
		if err := decoder.Decode(&p); err != nil {
			return err
		}
		name, root := "Go "+strings.TrimPrefix(strings.TrimSpace(string(version)), "go"), p.Root
		if p.Module != nil && p.Module.Main {
			continue
		} else if p.Module != nil {
			name, root = p.Module.Path+" "+p.Module.Version, p.Module.Dir
		}
		all[name] = component{root, append(all[name].used, p.Dir)}
	}
	return nil
}

func (all components) notices() ([]byte, error) {
	text := bytes.NewBufferString("The programs in this folder contain the following works, under these licences.\n")
	rule := strings.Repeat("=", 79)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		c := all[name]
		files, err := c.licenceFiles()
		if err != nil {
			return nil, fmt.Errorf("the licence of %s: %w", name, err)
		}
		for _, file := range files {
			licence, err := os.ReadFile(filepath.Join(c.root, file))
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(text, "\n%s\n%s: %s\n%[1]s\n\n%[4]s\n", rule, name, file, bytes.TrimRight(licence, "\r\n"))
		}
	}
	return text.Bytes(), nil
}

// licenceFiles returns paths below the root, and fails if there are none.
func (c component) licenceFiles() (files []string, err error) {
	folders := map[string]bool{".": true}
	for _, used := range c.used {
		dir, err := filepath.Rel(c.root, used)
		if err != nil {
			return nil, err
		}
		for ; !folders[dir]; dir = filepath.Dir(dir) {
			folders[dir] = true
		}
	}
	for dir := range folders {
		entries, err := os.ReadDir(filepath.Join(c.root, dir))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && licenceName.MatchString(name) && filepath.Ext(name) != ".go" {
				files = append(files, filepath.Join(dir, name))
			}
		}
	}
	if slices.Sort(files); len(files) == 0 {
		return nil, fmt.Errorf("%s has no LICENSE or COPYING file", c.root)
	}
	return files, nil
}
