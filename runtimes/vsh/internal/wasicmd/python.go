package wasicmd

import (
	_ "embed" // for the Python files
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

// Where CPython looks among [Module.Folders].
const (
	// PythonPackages is for pure-Python packages.
	PythonPackages = "/opt/python/site-packages"
	// PythonLibrary is for the folder that holds python3.N, in a build whose standard library is not inside the module.
	PythonLibrary = "/usr/local/lib"
)

// WASI has no working directory: C programs start in "/" and keep their own.
// CPython is led to the shell's by a sitecustomize, in a folder that only it sees.
const pythonSite = "/.python-site"

// pytestOptions turn off the two defaults of pytest that need os.dup, which WASI lacks.
const pytestOptions = "--capture=sys -p no:faulthandler "

var (
	//go:embed python/sitecustomize.py
	sitecustomize string
	//go:embed python/_modes.py
	modesModule string
	//go:embed python/session.py
	sessionDriver string
)

var siteFiles = sync.OnceValues(func() (workspace.FS, error) {
	site := workspace.NewMemory(workspace.MemoryLimits{})
	return site, workspace.WriteFiles(site, map[string]string{"/sitecustomize.py": sitecustomize, "/_modes.py": modesModule, "/session/driver.py": sessionDriver})
})

// Python returns the commands python3 and python, which run a WASI build of CPython.
func Python(m *Module) []command.Command {
	run := func(c *command.Call) error { return m.runPython(c, m.Memory) }
	return []command.Command{{Name: "python3", Run: run, FailureCode: cannotExecute}, {Name: "python", Run: run, FailureCode: cannotExecute}}
}

// runPython runs CPython with at most maxMemory bytes. If that is 0, only the script's limit applies.
func (m *Module) runPython(c *command.Call, maxMemory int64) error {
	p, err := m.load(c.Context)
	if err != nil {
		return err
	}
	site, err := siteFiles()
	if err != nil {
		return err
	}
	// The C library takes ".." off the working directory's name, and without that folder would work in "/".
	dir, err := workspace.Resolve(c.FS, c.Dir)
	if err == nil {
		_, err = c.FS.Stat(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot use the working directory: %s", command.Describe(err))
	}
	name := path.Base(c.Args[0])
	r := Run{Args: slices.Concat([]string{name}, m.Args, c.Args[1:]), Env: Environment(c, m.Env...), maxMemory: maxMemory}
	r.mounts, r.devices = map[string]workspace.FS{pythonSite: site}, map[string]io.ReadWriter{}
	if len(c.Args) == 2 && c.Args[1] == "--session" {
		asSession(c, &r)
	} else if len(c.Args) == 1 && IsTerminal(c.Stdin) {
		r.Args = append(r.Args, "-i") // WASI hides that stdin is a terminal
	}
	if IsTerminal(c.Stdout) {
		r.Args = slices.Insert(r.Args, 1, "-u")
	}
	preparePython(dir, &r)
	r.Env["PYTEST_ADDOPTS"] = pytestOptions + r.Env["PYTEST_ADDOPTS"]
	r.Env["_PYTHON_PROGRAM"] = "/usr/bin/" + name
	if p.folders[PythonLibrary] != nil && r.Env["PYTHONHOME"] == "" {
		r.Env["PYTHONHOME"] = path.Dir(PythonLibrary)
	}
	return Execute(c, m, r)
}

// IsTerminal reports whether a stream of a command is the shell's terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(interface{ Stat() (fs.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0 && info.Name() == "tty"
}

// preparePython makes absolute what CPython resolves before it imports sitecustomize,
// and takes over the flags that would keep it from importing that.
func preparePython(dir string, r *Run) {
	absolute := func(name string) string {
		if path.IsAbs(name) {
			return name
		}
		return path.Join(dir, name)
	}
	r.Env["PWD"] = dir
	flags, rest := splitPythonFlags(r.Args[1:])
	args := []string{r.Args[0]}
	for _, flag := range flags {
		if flag[0] == "-I" || flag[0] == "-E" {
			maps.DeleteFunc(r.Env, func(name, _ string) bool { return strings.HasPrefix(name, "PYTHON") })
		}
		switch flag[0] {
		case "-E":
		case "-S":
			args = append(args, "-s")
		case "-I":
			args = append(args, "-s", "-P")
		default:
			args = append(args, flag...)
		}
	}
	if len(rest) > 0 && rest[0] == "--" {
		args, rest = append(args, "--"), rest[1:]
	}
	if len(rest) > 0 && rest[0] != "" && !strings.HasPrefix(rest[0], "-") {
		r.Env["_PYTHON_SCRIPT"], rest[0] = rest[0], absolute(rest[0])
	}
	search := []string{pythonSite}
	for entry := range strings.FieldsFuncSeq(r.Env["PYTHONPATH"], func(r rune) bool { return r == ':' }) {
		search = append(search, absolute(entry))
	}
	r.Args = slices.Concat(args, rest)
	r.Env["PYTHONPATH"], r.Env["PYTHONDONTWRITEBYTECODE"] = strings.Join(search, ":"), "1"
}

// splitPythonFlags returns CPython's flags one by one, each with its value. The rest starts with -c, -m or the script.
func splitPythonFlags(args []string) (flags [][]string, rest []string) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && args[0] != "--" {
		arg, n := args[0], 1
		switch letter := arg[1]; {
		case letter == 'c' || letter == 'm':
			return flags, args
		case arg == "-W" || arg == "-X" || arg == "--check-hash-based-pycs":
			n = min(2, len(args))
		case len(arg) > 2 && letter != '-' && letter != 'W' && letter != 'X' && arg[2] != '-':
			args = slices.Concat([]string{arg[:2], "-" + arg[2:]}, args[1:])
		}
		flags, args = append(flags, args[:n:n]), args[n:]
	}
	return flags, args
}

// asSession makes a run serve cells. The requests and markers go through a device, where no cell can read or close them.
func asSession(c *command.Call, r *Run) {
	r.instance = &instance{}
	r.Args = append(r.Args[:len(r.Args)-1], "-u", pythonSite+"/session/driver.py")
	r.devices["interrupt"] = &pythonInterrupts{r.instance}
	r.devices["session"] = struct {
		io.Reader
		io.Writer
	}{c.Stdin, c.Stdout}
	c.Stdin = strings.NewReader("")
}

// pythonInterrupts is a device. The session's driver writes to it the addresses of
// _thread.interrupt_main and of an empty tuple, so that SIGINT becomes a KeyboardInterrupt.
type pythonInterrupts struct{ instance *instance }

func (*pythonInterrupts) Read([]byte) (int, error) { return 0, io.EOF }

func (d *pythonInterrupts) Write(p []byte) (int, error) {
	// The offsets of m_ml in a PyCFunctionObject and of ml_meth in a PyMethodDef, which the stable ABI keeps.
	const definitionOffset, pointerOffset = 8, 4
	var function, arguments uint32
	if _, err := fmt.Sscan(string(p), &function, &arguments); err != nil {
		return 0, syscall.EINVAL
	}
	definition, found := d.instance.Memory().ReadUint32Le(function + definitionOffset)
	pointer, ok := d.instance.Memory().ReadUint32Le(definition + pointerOffset)
	if !found || !ok {
		return 0, syscall.EINVAL
	}
	d.instance.onInterrupt(pointer, 0, arguments)
	return len(p), nil
}
