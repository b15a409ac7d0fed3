package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// kernelRuntimes returns a kernel for each Python, then the kernelspecs.
func (c *Catalog) kernelRuntimes(ctx context.Context, l *layout) []Runtime {
	pythons := c.freshPythons(ctx, l)
	var kernels []Runtime
	for _, p := range pythons {
		kernels = append(kernels, c.pythonKernel(p))
	}
	kernels = merge(kernels, parallel(c.configuredIn(Python), func(r Runtime) Runtime {
		p := python{name: r.Name, problem: c.resolve(l, &r)}
		if p.problem == "" {
			p = c.configuredPython(ctx, l, r)
		}
		k := c.pythonKernel(p)
		k.Aliases, k.Default, k.Env = r.Aliases, r.Default, r.Env
		return k
	}))

	var specs []string
	for _, dir := range c.jupyterDirs(pythons) {
		specs = append(specs, glob(dir, "kernels/*/kernel.json")...)
	}
	for _, spec := range limit(uniqueBy(specs, kernelName)) {
		kernels = append(kernels, c.readKernelspec(l, spec))
	}
	return uniqueBy(kernels, func(r Runtime) string { return strings.ToLower(r.Name) })
}

func (c *Catalog) pythonKernel(p python) Runtime {
	r := Runtime{
		Name: p.name, Family: Kernel, Aliases: p.aliases(), Version: p.Version, Default: p.isDefault,
		// Unlike "-m ipykernel", the launcher takes the working directory off
		// sys.path while it starts, so a random.py there does no harm. -P would
		// also keep the user's own modules from being imported afterwards.
		Command:       []string{cmp.Or(p.Executable, p.name), "-m", "ipykernel_launcher", "-f", "{connection_file}"},
		Language:      "python",
		Description:   "Python " + cmp.Or(p.Minor, "3"),
		InterruptMode: "signal",
		Problem:       p.problem,
	}
	if r.Problem == "" && !p.HasKernel {
		fix := setupHint(p.Minor)
		if p.isDefault || p.Minor == c.wantMinor {
			fix = setupHint("")
		}
		r.Problem = "ipykernel is not installed for " + p.Executable + "; " + fix
	}
	return r
}

// jupyterDirs returns Jupyter's data folders, in the order of their precedence.
func (c *Catalog) jupyterDirs(pythons []python) []string {
	dirs := append(filepath.SplitList(c.env.get("JUPYTER_PATH")),
		c.env.get("JUPYTER_DATA_DIR"),
		join(c.env.dir("XDG_DATA_HOME", ".local/share"), "jupyter"),
		join(c.env.get("HOME"), "Library/Jupyter"))
	for _, p := range pythons {
		dirs = append(dirs, join(p.Prefix, "share/jupyter"), join(p.BasePrefix, "share/jupyter"))
	}
	dirs = append(dirs, join(c.systemDir, "usr/local/share/jupyter"), join(c.systemDir, "usr/share/jupyter"))
	return slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
}

// kernelspec is the part of a kernel.json that matters for starting a kernel.
type kernelspec struct {
	Argv          []string          `json:"argv"`
	DisplayName   string            `json:"display_name"`
	Language      string            `json:"language"`
	InterruptMode string            `json:"interrupt_mode"`
	Env           map[string]string `json:"env"`
}

func kernelName(specPath string) string {
	return strings.ToLower(filepath.Base(filepath.Dir(specPath)))
}

func (c *Catalog) readKernelspec(l *layout, path string) Runtime {
	return kernelOf(path, readFile, func(argv []string, searchPath string) []string {
		return c.kernelCommand(l, filepath.Dir(path), argv, searchPath)
	})
}

// kernelOf reads a kernelspec. The function locate fills in its argv, with "" for a program that is missing.
func kernelOf(path string, read func(string) ([]byte, error), locate func(argv []string, searchPath string) []string) Runtime {
	r := Runtime{Name: kernelName(path), Family: Kernel, InterruptMode: "signal"}
	broken := func(reason string) Runtime {
		r.Problem = fmt.Sprintf("%s: %s; correct the file or reinstall the kernel", path, reason)
		return r
	}
	var spec kernelspec
	data, err := read(path)
	if err == nil {
		err = json.Unmarshal(data, &spec)
	}
	if err != nil {
		return broken(err.Error())
	}
	r.Language, r.Description, r.Env = strings.ToLower(spec.Language), spec.DisplayName, spec.Env
	if len(spec.Argv) == 0 {
		return broken("argv is empty")
	}
	r.InterruptMode = cmp.Or(strings.ToLower(spec.InterruptMode), "signal")
	if r.InterruptMode != "signal" && r.InterruptMode != "message" {
		return broken(`interrupt_mode is neither "signal" nor "message"`)
	}

	dir := filepath.Dir(path)
	r.Templated = true
	for name, value := range r.Env {
		r.Env[name] = strings.ReplaceAll(value, "{resource_dir}", strings.ReplaceAll(dir, "$", "$$"))
	}
	if r.Command = locate(spec.Argv, r.Env["PATH"]); r.Command[0] == "" {
		return broken(fmt.Sprintf("the program %q was not found", spec.Argv[0]))
	}
	return r
}

// kernelCommand fills in the argv of the kernelspec in dir, as jupyter_client
// does, and locates its program, which is "" if there is none.
func (c *Catalog) kernelCommand(l *layout, dir string, argv []string, path string) []string {
	interpreter, prefix := c.jupyterPython(l, dir)
	fill := strings.NewReplacer("{resource_dir}", dir, "{prefix}", prefix)
	command := make([]string, len(argv))
	for i, arg := range argv {
		command[i] = fill.Replace(arg)
		// A file that was installed with the kernel is in the server's home. Any other ~ is the sandbox's.
		installed := expandHome(command[i], c.env.get("HOME"))
		if info, err := os.Stat(installed); err == nil && info.Mode().IsRegular() {
			command[i] = installed
		}
	}
	if interpreter != "" && (command[0] == "python" || command[0] == "python3") {
		command[0] = interpreter
	}
	dirs := searchPath(cmp.Or(substitute(path, []string{"HOME=" + c.env.get("HOME"), "PATH=" + l.path}), l.path), "")
	if strings.HasPrefix(dir, prefix+"/share/jupyter/") {
		dirs = slices.Insert(dirs, 0, prefix+"/bin")
	}
	command[0] = c.locate(dirs, command[0])
	return command
}

// jupyterPython returns the Python that Jupyter would be running in, and its
// sys.prefix: the environment that holds the kernelspec in dir, or else the default one.
func (c *Catalog) jupyterPython(l *layout, dir string) (interpreter, prefix string) {
	if prefix, ok := strings.CutSuffix(filepath.Dir(dir), "/share/jupyter/kernels"); ok && isExecutable(prefix+"/bin/python") {
		return prefix + "/bin/python", prefix
	}
	if interpreter = c.locate(l.dirs, c.defaultPython()); interpreter == "" {
		return "", ""
	}
	prefix = filepath.Dir(filepath.Dir(interpreter))
	if _, err := os.Stat(filepath.Join(prefix, "pyvenv.cfg")); err != nil {
		prefix = filepath.Dir(filepath.Dir(realPath(interpreter)))
	}
	return interpreter, prefix
}
