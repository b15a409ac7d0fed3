// Package sandboxinfo describes a sandbox.
package sandboxinfo

import (
	"context"
	"errors"

	"github.com/sandhost/sandhost/runtimes/catalog"
)

// Source is the sandbox to describe.
type Source struct {
	Catalog                                   *catalog.Catalog
	Home, Workspace, User, Version, Isolation string
	Run                                       func(ctx context.Context, argv []string) (stdout []byte, err error)
}

// Context describes the sandbox.
func (s Source) Context(context.Context) Context { return Context{} }

// PythonPackages lists the default Python's packages.
func (s Source) PythonPackages(context.Context) (string, error) { return "", errors.ErrUnsupported }

// NodePackages lists the global and workspace Node packages.
func (s Source) NodePackages(context.Context) (string, error) { return "", errors.ErrUnsupported }
