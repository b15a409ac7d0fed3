package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// stepTimeout bounds one run of venv or pip, which may have to compile packages.
const stepTimeout = 30 * time.Minute

// build makes an environment afresh. It is built in place, because its scripts
// hold its path; the receipt, written last, is what makes it count.
func (s *setup) build(ctx context.Context, base interpreter, packages []string) error {
	minor := base.Minor
	if !base.HasVenv {
		return fmt.Errorf("%s has no venv or ensurepip module; on Debian or Ubuntu, run `apt-get install python%s-venv`", base.Executable, minor)
	}
	// A probe that failed through cancellation must not cost a good environment.
	if err := ctx.Err(); err != nil {
		return err
	}
	dir := filepath.Join(s.root, minor)
	for _, path := range append(s.wrappers(minor), filepath.Join(dir, receiptFile)) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}

	s.say("python%s: creating %s from %s", minor, dir, base.Executable)
	if err := s.step(ctx, s.toolEnv, base.Executable, "-I", "-S", "-m", "venv", "--system-site-packages", dir); err != nil {
		return fmt.Errorf("creating the environment failed (on Debian or Ubuntu, run `apt-get install python%s-venv`): %w", minor, err)
	}
	if base.Prefix != base.BasePrefix {
		if err := s.chain(ctx, base); err != nil {
			return err
		}
	}
	if err := s.install(ctx, minor, append([]string{"ipykernel"}, packages...)); err != nil {
		return err
	}
	return s.finish(minor, receipt{Base: base.Executable, Packages: packages})
}

// chain lets a new environment import from its parent, itself a virtual
// environment, which --system-site-packages skips over.
func (s *setup) chain(ctx context.Context, parent interpreter) error {
	child, err := inspect(ctx, s.toolEnv, s.venvPython(parent.Minor))
	if err != nil {
		return err
	}
	if len(child.Site) == 0 {
		return fmt.Errorf("%s has no site-packages folder", child.Executable)
	}
	var lines strings.Builder
	for _, dir := range parent.Site {
		// addsitedir, unlike a bare path, also follows the parent's editable installs.
		lines.WriteString("import site; site.addsitedir(" + strconv.QuoteToASCII(dir) + ")\n")
	}
	return writeFile(filepath.Join(child.Site[0], "sandhost-parent.pth"), lines.String(), 0o644)
}

// extend adds to a finished environment the packages that it has not had yet.
func (s *setup) extend(ctx context.Context, minor string, r receipt) error {
	missing := slices.DeleteFunc(slices.Clone(s.packages), func(name string) bool { return slices.Contains(r.Packages, name) })
	if len(missing) > 0 {
		if err := s.install(ctx, minor, missing); err != nil {
			return err
		}
		// A new requirement supersedes an old one for the same project.
		r.Packages = append(slices.DeleteFunc(r.Packages, func(old string) bool {
			return slices.ContainsFunc(missing, func(added string) bool { return project(added) == project(old) })
		}), missing...)
	}
	return s.finish(minor, r)
}

// project returns the name in a requirement such as "pandas[excel]>=2".
func project(requirement string) string {
	if i := strings.IndexAny(requirement, "[<>=!~; "); i >= 0 {
		requirement = requirement[:i]
	}
	return strings.ToLower(requirement)
}

func (s *setup) install(ctx context.Context, minor string, packages []string) error {
	s.say("python%s: installing %s", minor, strings.Join(packages, ", "))
	packages, err := s.resolvePackages(packages)
	if err != nil {
		return err
	}
	env, err := s.pipEnv(ctx, minor)
	if err != nil {
		return err
	}
	pip := []string{s.venvPython(minor), "-m", "pip", "install", "--disable-pip-version-check", "--no-input"}
	if err := s.step(ctx, env, append(pip, packages...)...); err != nil {
		return fmt.Errorf("pip install failed; check the package names, and the network or PIP_INDEX_URL: %w", err)
	}
	return s.verify(ctx, minor)
}

func (s *setup) verify(ctx context.Context, minor string) error {
	in, err := inspect(ctx, s.toolEnv, s.venvPython(minor))
	if err == nil && (!in.HasKernel || !in.HasPip || in.Minor != minor) {
		return fmt.Errorf("%s is not a Python %s with ipykernel and pip; check that pip's configuration sets no target, prefix or root", in.Executable, minor)
	}
	return err
}

// finish publishes an environment.
func (s *setup) finish(minor string, r receipt) error {
	for _, path := range s.wrappers(minor) {
		if err := writeWrapper(path, s.venvPython(minor)); err != nil {
			return err
		}
	}
	if err := s.writeReceipt(minor, r); err != nil {
		return err
	}
	s.say("python%s: ready in %s", minor, filepath.Join(s.root, minor))
	return nil
}

func (s *setup) wrappers(minor string) []string {
	return []string{filepath.Join(s.root, wrapperDir, "python"+minor), filepath.Join(s.root, wrapperDir, "pip"+minor)}
}

// step runs venv or pip, and shows its output.
func (s *setup) step(ctx context.Context, env environ, argv ...string) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var output tail
	cmd := command(ctx, env, argv...)
	cmd.Stdout = io.MultiWriter(&output, s.progress)
	cmd.Stderr = cmd.Stdout
	// If this process is killed, the child holds the lock until it stops writing.
	cmd.ExtraFiles = []*os.File{s.held}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w: %.*s", cmp.Or(ctx.Err(), err), maxQuoted, lastLine(string(output)))
	}
	return nil
}
