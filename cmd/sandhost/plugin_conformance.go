package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/scaffold"
	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/conformance"
)

func pluginTestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "test PATH...", Short: "Check that a plugin's folder, package or .wasm file keeps to the ABI", Args: atLeast(1)}
	f := configFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		cfg, err := config.Load(levels(), *f, os.Environ())
		if err != nil {
			return err
		}
		return forEach(cmd, paths, func(path string) error {
			if len(paths) > 1 {
				fmt.Printf("%s:\n", path)
			}
			return testPlugin(cmd.Context(), cfg, path)
		})
	}
	return cmd
}

func testPlugin(ctx context.Context, cfg *config.Config, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("%w; name a plugin's folder, or a .wasm file", err)
	}
	if info.IsDir() { // its own tests run outside any sandbox
		if err := cmp.Or(config.CheckPluginSource(path, cfg.Environ), cfg.CheckPluginSource(path)); err != nil {
			return err
		}
	}
	wasm, manifest, err := readUnderTest(path, info.IsDir())
	if err != nil {
		return err
	}
	var report conformance.Report
	show := func(c conformance.Check) {
		report = append(report, c)
		fmt.Println(c)
	}
	if info.IsDir() {
		runOwnTests(ctx, path, show)
	}
	// A guest cannot be interrupted, so a signal ends the program around it.
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		conformance.Run(wasm, manifest, conformance.Options{CacheDir: filepath.Join(cfg.Server.CacheDir, "modules"), Progress: show})
	}()
	select {
	case <-ended:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if failures := report.Failures(); len(failures) > 0 {
		return fmt.Errorf("%d of %d checks failed", len(failures), len(report))
	}
	return nil
}

// readUnderTest reads a module and the manifest beside it, which only a folder must have.
func readUnderTest(path string, isFolder bool) (wasm, manifest []byte, err error) {
	module := path
	if isFolder {
		module = filepath.Join(path, "plugin.wasm")
	} else if p, err := host.OpenPackage(path); err == nil {
		manifest, wasm = p.Files()
		return wasm, manifest, nil
	} else if !errors.Is(err, host.ErrNotPackage) {
		return nil, nil, err
	}
	manifest, err = os.ReadFile(filepath.Join(filepath.Dir(module), "plugin.toml"))
	if missing := errors.Is(err, fs.ErrNotExist); missing && isFolder {
		return nil, nil, fmt.Errorf("%s has no plugin.toml; name a plugin's folder, or a .wasm file", path)
	} else if err != nil && !missing {
		return nil, nil, err
	}
	if wasm, err = os.ReadFile(module); errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%s has no plugin.wasm; build the plugin first", path)
	}
	return wasm, manifest, err
}

// runOwnTests runs a Go or Rust plugin's own tests, if it has any.
func runOwnTests(ctx context.Context, dir string, show func(conformance.Check)) {
	tool, prepare, args := "go", scaffold.Go, []string{"test", "./..."}
	if _, err := os.Stat(filepath.Join(dir, "Cargo.toml")); err == nil {
		tool, prepare, args = "cargo", scaffold.Cargo, []string{"test"}
	} else if tests, _ := fs.Glob(os.DirFS(dir), "*_test.go"); len(tests) == 0 {
		return
	}
	check := conformance.Check{Name: "passes " + tool + " test"}
	if _, err := exec.LookPath(tool); err != nil {
		check.Skipped = "there is no " + tool + " on PATH"
	} else if cmd, err := prepare(ctx, dir, args...); err != nil {
		check.Failure = err
	} else if output, err := cmd.CombinedOutput(); err != nil {
		check.Failure = fmt.Errorf("%w\n%s", err, bytes.TrimSpace(output))
	}
	show(check)
}
