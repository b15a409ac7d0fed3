package wasicmd

import (
	"path"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

// WASI has no working directory: C programs start in "/" and keep their own.
// CPython is led to the shell's by a sitecustomize, in a folder that only it sees.
const (
	pythonSite    = "/.python-site"
	sitecustomize = `import posix, sys
posix.chdir(posix.environ[b"PWD"])
sys.path.remove("` + pythonSite + `")
if b"_PYTHON_SCRIPT" in posix.environ:
    sys.argv[0] = posix.environ[b"_PYTHON_SCRIPT"].decode(errors="surrogateescape")
`
)

func (m *Module) isPython() bool { return strings.HasPrefix(m.Name, "python") }

func newPythonSite() (workspace.FS, error) {
	site := workspace.NewMemory(workspace.MemoryLimits{})
	return site, workspace.WriteFiles(site, map[string]string{"/sitecustomize.py": sitecustomize})
}

// preparePython makes absolute what CPython resolves before it imports sitecustomize.
func preparePython(c *command.Call, args []string, env map[string]string) {
	search := []string{pythonSite}
	for dir := range strings.FieldsFuncSeq(env["PYTHONPATH"], func(r rune) bool { return r == ':' }) {
		search = append(search, path.Clean(c.Path(dir)))
	}
	env["PYTHONPATH"], env["PYTHONDONTWRITEBYTECODE"] = strings.Join(search, ":"), "1"
	for i := 1; i < len(args) && args[i] != "-"; i++ {
		arg := args[i]
		if !strings.HasPrefix(arg, "-") {
			env["_PYTHON_SCRIPT"], args[i] = arg, path.Clean(c.Path(arg))
			return
		}
		switch at := strings.IndexAny(arg, "cmWX"); {
		case at < 0 || strings.HasPrefix(arg, "--"):
		case arg[at] == 'c' || arg[at] == 'm':
			return
		case at == len(arg)-1:
			i++ // its value
		}
	}
}
