// Package catalog finds interpreters and sets up private Python environments.
package catalog

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
)

// Options configures a Catalog.
type Options struct {
	DataDir       string
	Env           []string
	PythonVersion string
	Configured    []Runtime
}

// SetupOptions says what Setup installs.
type SetupOptions struct {
	Versions []string
	Packages []string
	Progress io.Writer
}

// Finding is one result of Doctor.
type Finding struct {
	Name, Detail, Fix string
	OK                bool
}

// Catalog knows the runtimes of one machine.
type Catalog struct{ opts Options }

// New returns a catalog. It probes nothing.
func New(opts Options) *Catalog { return &Catalog{opts} }

// Path returns the PATH for sandbox processes.
func (c *Catalog) Path() string {
	for _, kv := range c.opts.Env {
		if v, ok := strings.CutPrefix(kv, "PATH="); ok {
			return v
		}
	}
	return "/usr/local/bin:/usr/bin:/bin"
}

// List returns a family's runtimes.
func (c *Catalog) List(context.Context, Family) []Runtime { return cloneAll(nil) }

// Find returns a runtime by name.
func (c *Catalog) Find(_ context.Context, f Family, _ string) (Runtime, error) {
	p, err := exec.LookPath(string(f))
	return Runtime{Name: string(f), Family: f, Default: true, Command: []string{p}}, err
}

// Setup prepares Python environments.
func (c *Catalog) Setup(context.Context, SetupOptions) error { return errors.ErrUnsupported }

// Doctor checks every runtime.
func (c *Catalog) Doctor(context.Context) []Finding { return nil }
