package config

import (
	"errors"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

// VirtualShell is the [virtual] table. A limit of zero stands for its default.
type VirtualShell struct {
	SQLite    bool              `toml:"sqlite"`
	Memory    Size              `toml:"memory"`
	Jobs      int64             `toml:"jobs"`
	CallDepth int64             `toml:"call_depth"`
	Sh        ScriptLimits      `toml:"sh"`
	Modules   map[string]Module `toml:"modules"`

	Python           bool   `toml:"python"`
	PythonSource     string `toml:"python_source"`
	PythonSHA256     string `toml:"python_sha256"`
	PythonPackages   string `toml:"python_packages"`
	JavaScript       bool   `toml:"javascript"`
	JavaScriptSource string `toml:"javascript_source"`
	JavaScriptSHA256 string `toml:"javascript_sha256"`
}

// ScriptLimits is the [virtual.sh] table. In a sandbox, its own limits and the
// plugins' timeouts take the place of these.
type ScriptLimits struct {
	Time           Duration `toml:"time"`
	Output         Size     `toml:"output"`
	FileBytes      Size     `toml:"file_bytes"`
	Commands       int64    `toml:"commands"`
	LoopIterations int64    `toml:"loop_iterations"`
}

// Module is a [virtual.modules.NAME] table.
type Module struct {
	Path    string            `toml:"path"`
	SHA256  string            `toml:"sha256"`
	Args    []string          `toml:"args"`
	Env     map[string]string `toml:"env"`
	Folders map[string]string `toml:"folders"`
	Memory  Size              `toml:"memory"`
}

// ShellSettings returns the [virtual] table as drivers take it.
func (c *Config) ShellSettings() runtimes.ShellSettings {
	v := c.Virtual
	s := runtimes.ShellSettings{
		SQLite: v.SQLite, Memory: int64(v.Memory), Jobs: v.Jobs, CallDepth: v.CallDepth, CacheDir: filepath.Join(c.Server.CacheDir, "modules"),
		Time: time.Duration(v.Sh.Time), Output: int64(v.Sh.Output), FileBytes: int64(v.Sh.FileBytes), Commands: v.Sh.Commands, LoopIterations: v.Sh.LoopIterations,
		Python:         runtimes.ShellLanguage{On: v.Python, Source: v.PythonSource, SHA256: v.PythonSHA256},
		JavaScript:     runtimes.ShellLanguage{On: v.JavaScript, Source: v.JavaScriptSource, SHA256: v.JavaScriptSHA256},
		PythonPackages: v.PythonPackages, BuildsDir: filepath.Join(c.Server.DataDir, "wasi"),
	}
	for _, name := range slices.Sorted(maps.Keys(v.Modules)) {
		m := v.Modules[name]
		module := runtimes.ShellModule{Name: name, Path: m.Path, SHA256: m.SHA256, Args: m.Args, Folders: m.Folders, Memory: int64(m.Memory)}
		for key, value := range m.Env {
			module.Env = append(module.Env, key+"="+value)
		}
		s.Modules = append(s.Modules, module)
	}
	return s
}

func (c *Config) checkVirtual() error {
	v := c.Virtual
	err := c.firstBroken([]string{"virtual"},
		rule{"memory", unsetOrBetween(&v.Memory, 1<<20, 1<<40)}, rule{"jobs", unsetOrBetween(&v.Jobs, 1, 1<<20)}, rule{"call_depth", unsetOrBetween(&v.CallDepth, 1, 1<<20)},
		rule{"sh commands", unsetOrBetween(&v.Sh.Commands, 1, 1<<62)}, rule{"sh loop_iterations", unsetOrBetween(&v.Sh.LoopIterations, 1, 1<<62)},
		rule{"python_source", checkSource(v.PythonSource)}, rule{"python_sha256", unsetOrSHA256(v.PythonSHA256)},
		rule{"javascript_source", checkSource(v.JavaScriptSource)}, rule{"javascript_sha256", unsetOrSHA256(v.JavaScriptSHA256)},
	)
	for _, name := range slices.Sorted(maps.Keys(v.Modules)) {
		m := v.Modules[name]
		var badPath, badHash, badFolder error
		if m.Path == "" {
			badPath = errors.New("needs the path of a WASI module")
		}
		if !isSHA256(m.SHA256) {
			badHash = errors.New("needs the 64 hex digits that sha256sum prints for the module")
		}
		for inside, outside := range m.Folders {
			if !path.IsAbs(inside) || outside == "" {
				badFolder = errors.New(`needs absolute paths with folders of the host, like { "/usr/local/lib" = "./lib" }`)
			}
		}
		err = errors.Join(err, c.firstBroken([]string{"virtual", "modules", name},
			rule{"", CheckName(name)}, rule{"path", badPath}, rule{"sha256", badHash}, rule{"env", CheckEnv(m.Env)},
			rule{"folders", badFolder}, rule{"memory", unsetOrBetween(&m.Memory, 1<<20, 4<<30)},
		))
	}
	return err
}

// isURL reports whether the source of an interpreter's build is no path.
func isURL(source string) bool { return strings.Contains(source, "://") }

func checkSource(source string) error {
	if u, err := url.Parse(source); isURL(source) && (err != nil || u.Host == "" || !strings.HasPrefix(source, "http://") && !strings.HasPrefix(source, "https://")) {
		return errors.New("must be an http or https URL, or the path of a file or folder")
	}
	return nil
}

func unsetOrSHA256(sum string) error {
	if sum != "" && !isSHA256(sum) {
		return errors.New("needs the 64 hex digits that sha256sum prints")
	}
	return nil
}

func (c *Config) resolveModules(dir string) {
	for _, name := range []*string{&c.Virtual.PythonSource, &c.Virtual.JavaScriptSource, &c.Virtual.PythonPackages} {
		if !isURL(*name) {
			*name = c.absolute(*name, dir)
		}
	}
	for name, m := range c.Virtual.Modules {
		m.Path = c.absolute(m.Path, dir)
		for inside, outside := range m.Folders {
			m.Folders[inside] = c.absolute(outside, dir)
		}
		c.Virtual.Modules[name] = m
	}
}
