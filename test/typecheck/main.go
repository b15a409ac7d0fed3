// Command typecheck checks that the module and its tests would compile for
// other systems, named as GOOS/GOARCH. The compiler and vet would both work
// through every function of every dependency, which takes many times as long.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// listed is a package as "go list" describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	DepOnly         bool
}

type importer func(path string) (*types.Package, error)

func (i importer) Import(path string) (*types.Package, error) { return i(path) }

func main() {
	log.SetFlags(0)
	for _, target := range os.Args[1:] {
		system, arch, _ := strings.Cut(target, "/")
		if err := check(system, arch); err != nil {
			log.Fatalf("%s:\n%v", target, err)
		}
	}
}

func check(system, arch string) error {
	list := exec.Command("go", "list", "-deps", "-test", "-json=ImportPath,Dir,GoFiles,ImportMap,DepOnly", "./...")
	list.Env, list.Stderr = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0"), os.Stderr
	output, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	var problems []error
	positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	// A package is listed after all that it imports.
	for packages := json.NewDecoder(bytes.NewReader(output)); packages.More(); {
		var p listed
		if err := packages.Decode(&p); err != nil {
			return err
		} else if p.ImportPath == "unsafe" || strings.HasSuffix(p.ImportPath, ".test") {
			continue
		}
		files := make([]*ast.File, len(p.GoFiles))
		for i, name := range p.GoFiles {
			if files[i], err = parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution); err != nil {
				return err
			}
		}
		config := types.Config{
			IgnoreFuncBodies: p.DepOnly, Sizes: types.SizesFor("gc", arch),
			Error: func(err error) { problems = append(problems, err) },
			Importer: importer(func(path string) (*types.Package, error) {
				if found := checked[cmp.Or(p.ImportMap[path], path)]; found != nil {
					return found, nil
				}
				return nil, errors.New("go list did not list it")
			}),
		}
		path, _, _ := strings.Cut(p.ImportPath, " ")                         // a test's variant is "PATH [TEST]"
		checked[p.ImportPath], _ = config.Check(path, positions, files, nil) // Error has had the failure
	}
	return errors.Join(problems...)
}
