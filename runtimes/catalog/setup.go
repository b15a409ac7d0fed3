package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxPackages bounds SetupOptions.Packages.
const maxPackages = 256

// SetupOptions says what Setup installs.
type SetupOptions struct {
	// Versions are the Pythons to set up, each of which must be installed.
	// Empty means the default Python, and 3.10, 3.11 and 3.12 where installed.
	Versions []string
	// Packages are pip requirements to install beside ipykernel.
	Packages []string
	// Progress receives a line for each step, and pip's output. It may be nil.
	Progress io.Writer
}

// Setup gives Pythons a working kernel and pip. It never changes a Python
// itself: what is missing goes in a private environment under DataDir. It is
// safe to repeat, to interrupt, and to run twice at once. One version's failure
// does not stop the others. Unless versions are named, it also installs what drives the browser.
func (c *Catalog) Setup(ctx context.Context, opts SetupOptions) error {
	minors, err := c.checkSetup(opts)
	if err != nil {
		return err
	}
	packages, err := c.resolvePackages(opts.Packages)
	if err != nil {
		return err
	}
	s := &setup{Catalog: c, packages: packages, progress: opts.Progress, toolEnv: c.hostEnv(absolutePipPaths(c.env)).with(
		"PATH="+strings.Join(c.serverPath, string(filepath.ListSeparator)),
		// What pip finds in the user's home, or puts there, a sandbox would not see.
		"PYTHONNOUSERSITE=1", "PIP_USER=0", "PIP_TARGET=", "PIP_PREFIX=",
	)}
	if s.progress == nil {
		s.progress = io.Discard
	}
	s.held, err = c.lock(ctx, func() { s.say("Waiting for another `sandhost setup` to finish") })
	if err != nil {
		return fmt.Errorf("locking %s: %w", c.root, err)
	}
	defer func() {
		_ = s.held.Close() // nothing was written to it
		c.reloadLayout()
	}()
	if err := c.checkFormat(); err != nil {
		return err
	}
	if err := writeFile(filepath.Join(c.root, formatFile), formatVersion+"\n", 0o644); err != nil {
		return err
	}
	if len(minors) == 0 && c.browser != "" {
		s.installBrowserTools(ctx)
	}
	return s.run(ctx, minors)
}

// checkSetup validates the options, and returns the minor versions that they name.
func (c *Catalog) checkSetup(opts SetupOptions) ([]string, error) {
	switch {
	case c.root == "":
		return nil, errors.New("there is no data folder to hold Python environments; pass --data-dir")
	case strings.ContainsRune(c.root, filepath.ListSeparator):
		return nil, fmt.Errorf("%s cannot go on PATH, as it contains a colon; pass another --data-dir", c.root)
	case c.wantErr != nil:
		return nil, c.wantErr
	case len(opts.Packages) > maxPackages || len(opts.Versions) > maxFound:
		return nil, fmt.Errorf("at most %d packages and %d versions can be set up at once", maxPackages, maxFound)
	}
	for _, name := range opts.Packages {
		if strings.TrimSpace(name) == "" || strings.HasPrefix(name, "-") {
			return nil, fmt.Errorf("%q is not a package; write one like numpy or pandas==2.2, and give pip its options in PIP_* variables", name)
		}
	}
	minors := make([]string, len(opts.Versions))
	for i, version := range opts.Versions {
		var err error
		if minors[i], err = parseMinor(version); err != nil {
			return nil, err
		}
	}
	return minors, nil
}

// setup is one run of Setup.
type setup struct {
	*Catalog
	packages []string
	progress io.Writer
	toolEnv  environ
	held     *os.File // the lock

	installed    map[string][]string
	pinned       []interpreter // the Pythons of sandbox.toml
	python3      interpreter   // the one on the server's PATH, if any
	defaultMinor string
}

func (s *setup) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.progress, format+"\n", args...) // a closed terminal is no reason to stop
}

// run sets up the given minor versions, among which "" means the default.
func (s *setup) run(ctx context.Context, minors []string) error {
	if err := s.survey(ctx); err != nil {
		return err
	}
	if len(minors) == 0 {
		minors = []string{""}
		for _, minor := range usualMinors() {
			if len(s.installed[minor]) > 0 {
				minors = append(minors, minor)
			}
		}
	}
	for i, minor := range minors {
		if minor == "" {
			minors[i] = s.defaultMinor
		}
	}

	var errs []error
	for _, minor := range uniqueBy(minors, strings.Clone) {
		if minor == "" {
			return fmt.Errorf("no Python 3 was found on PATH, or in the folders of pyenv, conda or uv; %s", installPythonHint(""))
		}
		if err := s.ensure(ctx, minor); err != nil {
			errs = append(errs, fmt.Errorf("python%s: %w", minor, err))
		}
		if ctx.Err() != nil {
			return fmt.Errorf("setup was interrupted; run it again to finish: %w", ctx.Err())
		}
	}
	return errors.Join(errs...)
}

// survey ranks the interpreters for each version, and settles the default.
func (s *setup) survey(ctx context.Context) error {
	s.installed = s.installedPythons(s.serverPath)
	if path := s.locate(s.serverPath, "python3"); path != "" {
		if in, err := s.inspect(ctx, s.toolEnv, path); err == nil {
			s.python3 = in
			s.installed[in.Minor] = slices.Insert(s.installed[in.Minor], 0, path)
		}
	}
	for _, r := range s.configuredIn(Python) {
		if s.resolve(&layout{dirs: s.serverPath}, &r) != "" {
			continue
		}
		in, err := s.inspect(ctx, s.toolEnv, r.Command[0])
		switch {
		case err != nil:
			s.say("Skipping [runtimes.%s]: %v", r.Name, err)
		case r.Name == "python"+in.Minor:
			s.pinned = append(s.pinned, in)
		default:
			s.installed[in.Minor] = append(s.installed[in.Minor], in.Executable)
		}
	}
	for _, in := range s.pinned {
		s.installed[in.Minor] = slices.Insert(s.installed[in.Minor], 0, in.Executable)
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	// The record ignores PYTHON_VERSION, which may differ when the server runs.
	natural := s.python3.Minor
	if all := sortedMinors(s.installed); natural == "" && len(all) > 0 {
		natural = all[len(all)-1]
	}
	s.defaultMinor = cmp.Or(s.wantMinor, natural)
	return writeFile(filepath.Join(s.root, defaultFile), natural+"\n", 0o644)
}

// ensure brings one version to the wanted state, by the least work.
func (s *setup) ensure(ctx context.Context, minor string) error {
	r, finished := s.readReceipt(minor)
	repinned := slices.ContainsFunc(s.pinned, func(in interpreter) bool { return in.Minor == minor && in.Executable != r.Base })
	if finished && !repinned && s.verify(ctx, minor) == nil {
		return s.extend(ctx, minor, r)
	}
	base, err := s.base(ctx, minor)
	if err != nil {
		return err
	}
	if !finished && len(s.packages) == 0 && s.usableAsIs(base) {
		s.say("python%s: %s already has ipykernel and pip", minor, base.Executable)
		return nil
	}
	return s.build(ctx, base, uniqueBy(slices.Concat(r.Packages, s.packages), strings.Clone))
}

// base returns the best interpreter of a version that runs.
func (s *setup) base(ctx context.Context, minor string) (interpreter, error) {
	reason := errors.New("not found on PATH, or in the folders of pyenv, conda or uv")
	for _, path := range s.installed[minor] {
		in, err := s.inspect(ctx, s.toolEnv, path)
		if err == nil && in.Minor == minor {
			return in, nil
		}
		if reason = err; err == nil {
			reason = fmt.Errorf("%s is Python %s", path, in.Version)
		}
	}
	return interpreter{}, fmt.Errorf("%w; %s", reason, installPythonHint(minor))
}

// usableAsIs reports whether base has a kernel, and the commands that name it
// on PATH are its own, so that pip installs where the kernel looks.
func (s *setup) usableAsIs(base interpreter) bool {
	names := []string{"python" + base.Minor, "pip" + base.Minor}
	if s.wantMinor == "" && base.Minor == s.defaultMinor {
		names = append(names, "python3", "pip3", "pip")
		if s.locate(s.serverPath, "python") != "" {
			names = append(names, "python")
		}
	}
	bin := realPath(filepath.Dir(base.Executable))
	return base.HasKernel && base.HasPip && !slices.ContainsFunc(names, func(name string) bool {
		return realPath(filepath.Dir(s.locate(s.serverPath, name))) != bin
	})
}
