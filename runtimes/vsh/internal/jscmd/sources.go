package jscmd

import (
	"embed"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

//go:embed js/*.cjs
var scripts embed.FS

// library holds the files of js/, each as the function that boot.mjs calls. All runs share it.
var library = sync.OnceValues(func() (workspace.FS, error) {
	names, err := fs.Glob(scripts, "js/*")
	if err != nil {
		return nil, err
	}
	wrapped := map[string]string{}
	for _, name := range names {
		source, err := scripts.ReadFile(name)
		if err != nil {
			return nil, err
		}
		wrapped["/"+name] = "(function (module, require, engine) {" + string(source) + "})"
	}
	files := workspace.NewMemory(workspace.MemoryLimits{})
	return files, workspace.WriteFiles(files, wrapped)
})

// maxModules bounds the ES modules of one run.
const maxModules = 16384

// sources is all that the engine sees of files: the library, and the user's
// modules once the library has prepared them. The engine can only read them.
type sources struct {
	workspace.FS
	sizes map[string]int64
}

func newSources() *sources {
	return &sources{FS: workspace.NewMemory(workspace.MemoryLimits{Entries: maxModules}), sizes: map[string]int64{}}
}

func (s *sources) OpenFile(name string, _ int, _ fs.FileMode) (_ workspace.File, err error) {
	from := s.FS
	if strings.HasPrefix(name, "/js/") {
		if from, err = library(); err != nil {
			return nil, err
		}
	}
	return from.OpenFile(name, os.O_RDONLY, 0)
}

func (*sources) Mkdir(string, fs.FileMode) error { return syscall.EROFS }

// publish stores a source, or removes it if it is empty.
func (s *sources) publish(c *command.Call, name string, source []byte) error {
	const entryCost = 512
	c.Release(s.sizes[name])
	if delete(s.sizes, name); len(source) == 0 {
		return s.Remove(name)
	}
	size := int64(entryCost + len(name) + len(source))
	if err := c.Reserve(size); err != nil {
		return err
	}
	s.sizes[name] = size
	return workspace.Overwrite(s.FS, name, source, 0o444)
}
