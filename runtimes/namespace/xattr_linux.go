package namespace

import (
	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
	"github.com/sandhost/sandhost/workspace"
)

var _ workspace.XattrFS = files{}

func (f files) Xattrs(name, prefix string) (values map[string]string, err error) {
	err = f.at("getxattr", name, func(fd int) error {
		result, err := f.call(filecall.Call{Op: filecall.ReadXattrs, Name: []byte(prefix)}, fd)
		values = result.Xattrs
		return err
	})
	return values, err
}

func (f files) ReplaceXattrs(name, prefix string, values map[string]string) error {
	defer f.changing()()
	return f.at("setxattr", name, func(fd int) error {
		return f.do(filecall.Call{Op: filecall.ReplaceXattrs, Name: []byte(prefix), Xattrs: values}, fd)
	})
}
