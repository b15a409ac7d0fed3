// Package wasicmd runs WASI (preview 1) modules as commands of the virtual shell.
package wasicmd

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

// Options says which modules are commands.
type Options struct {
	Modules []*Module
}

// Module is a WASI program. It is compiled at its first use, once for all the
// shells that are given the same pointer, and must not be changed after that.
type Module struct {
	// Name is the command's. One that starts with "python" is taken for CPython.
	Name string
	// Path is a file of the host, which is read unless Bytes is set.
	Path  string
	Bytes []byte
	// SHA256, in hex, is checked if it is set.
	SHA256 string
	// Locate, if it is set, gives Path and more Folders when the module is compiled, for a file that may be installed later.
	Locate func() (path string, folders map[string]string, err error)
	// Args come before the caller's. Env, as KEY=value, gives way to the caller's.
	Args, Env []string
	// Folders maps paths that only this module sees to read-only folders of the host, such as a standard library.
	Folders map[string]string
	// Memory is the most bytes that a run can allocate; 128 MiB if it is zero. They count against the script's limit too,
	// which alone bounds a shell's Python and JavaScript if this is zero.
	Memory int64
	// CacheDir is a folder of the host that keeps the compiled code for the next process. No sandbox may write to it.
	CacheDir string

	mu      sync.Mutex
	program *program
}

const (
	pageSize      = 64 << 10
	defaultMemory = 128 << 20
	// mostMemory is what a 32-bit C program can use, as its sizes are signed.
	mostMemory = 2 << 30
)

// program is a compiled module. Its other fields may be read once ready is closed.
type program struct {
	ready    chan struct{}
	started  time.Time
	err      error
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
	folders  map[string]workspace.FS
	closers  []func() error
	// readsPWD is set for a module whose runtime takes its working directory from PWD, as Go's does.
	readsPWD bool
}

// Commands returns a command for each module.
func Commands(options Options) (commands []command.Command) {
	for _, m := range options.Modules {
		run := m.run
		if strings.HasPrefix(m.Name, "python") {
			run = func(c *command.Call) error { return m.runPython(c, m.ownCap()) }
		}
		commands = append(commands, command.Command{Name: m.Name, Run: run, FailureCode: cannotExecute})
	}
	return commands
}

// Load checks and compiles the module now, so that its first run need not wait.
func (m *Module) Load(ctx context.Context) error {
	_, err := m.load(ctx)
	return err
}

// load lets the compiler go on when a caller gives up, as the next will want its work.
func (m *Module) load(ctx context.Context) (*program, error) {
	m.mu.Lock()
	p := m.program
	if p == nil {
		p = &program{ready: make(chan struct{}), started: time.Now(), folders: map[string]workspace.FS{}}
		m.program = p
		go func() {
			defer close(p.ready)
			if err := m.compile(p); err != nil {
				if p.err = err; m.Locate == nil {
					p.err = fmt.Errorf("WASI module %q: %w", cmp.Or(m.Name, m.Path), err)
				}
				_ = p.close()
				m.forget(p) // the file may be put right
			}
		}()
	}
	m.mu.Unlock()
	select {
	case <-p.ready:
		return p, p.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (m *Module) forget(p *program) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.program == p {
		m.program = nil
	}
}

// Close frees the compiled code. No run may be under way; a later one compiles it again.
func (m *Module) Close() error {
	m.mu.Lock()
	p := m.program
	m.program = nil
	m.mu.Unlock()
	if p == nil {
		return nil
	}
	<-p.ready
	return p.close()
}

func (p *program) close() (err error) {
	for _, closer := range slices.Backward(p.closers) {
		err = errors.Join(err, closer())
	}
	p.closers = nil
	return err
}

func (m *Module) compile(p *program) (err error) {
	code, file, folders := m.Bytes, m.Path, map[string]string{}
	if m.Locate != nil {
		var more map[string]string
		if file, more, err = m.Locate(); err != nil {
			return err
		}
		maps.Copy(folders, more)
	}
	maps.Copy(folders, m.Folders)
	if code == nil {
		if code, err = os.ReadFile(file); err != nil {
			return err
		}
	}
	if sum := sha256.Sum256(code); m.SHA256 != "" && !strings.EqualFold(m.SHA256, hex.EncodeToString(sum[:])) {
		return fmt.Errorf("its SHA-256 is %x, not %s", sum, m.SHA256)
	}
	p.readsPWD = bytes.Contains(code[:min(len(code), 256)], []byte("go:buildid"))
	if err := p.openFolders(folders); err != nil {
		return err
	}
	if m.Memory != 0 && (m.Memory < pageSize || m.Memory > 4<<30) {
		return errors.New("its memory must be from 64 KiB to 4 GiB")
	}
	pages := cmp.Or(m.Memory, mostMemory) / pageSize
	ctx := experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0))
	ticking, ticks := withTicks(code)
	if ticks {
		code = ticking
	}
	config := wazero.NewRuntimeConfig().WithCloseOnContextDone(!ticks).WithMemoryLimitPages(uint32(pages)).WithDebugInfoEnabled(false)
	if m.CacheDir != "" {
		cache, err := wazero.NewCompilationCacheWithDir(m.CacheDir)
		if err != nil {
			return err
		}
		config, p.closers = config.WithCompilationCache(cache), append(p.closers, func() error { return cache.Close(ctx) })
	}
	p.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	p.closers = append(p.closers, func() error { return p.runtime.Close(ctx) })
	if err := p.instantiateWASI(ctx); err != nil {
		return err
	}
	if p.compiled, err = p.runtime.CompileModule(ctx, code); err != nil {
		return err
	}
	if exports := p.compiled.ExportedFunctions(); exports["_start"] == nil && exports[quickJSEntry] == nil {
		return errors.New("it exports no _start, so it is not a command")
	}
	for _, f := range p.compiled.ImportedFunctions() {
		if from, name, _ := f.Import(); from != wasi_snapshot_preview1.ModuleName {
			return fmt.Errorf("it imports %s.%s, which is not part of WASI preview 1", from, name)
		}
	}
	return nil
}

func (p *program) openFolders(folders map[string]string) error {
	for _, at := range slices.Sorted(maps.Keys(folders)) {
		if !path.IsAbs(at) || path.Clean(at) == "/" {
			return fmt.Errorf("the folder %q needs an absolute path below /", at)
		}
		folder, err := workspace.OpenFolder(folders[at])
		if err != nil {
			return err
		}
		p.folders[path.Clean(at)], p.closers = folder, append(p.closers, folder.Close)
	}
	return nil
}
