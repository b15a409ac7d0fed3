package virtual

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// memoryBytes bounds /run, which holds the plugins' scratch files.
const memoryBytes = 64 << 20

// mountSystem returns a sandbox's files: root, with the system's folders in memory and
// more over it. It also returns where those of the system are, which no snapshot holds.
func mountSystem(root workspace.FS, more map[string]workspace.FS) (files workspace.FS, system []string, err error) {
	small := func() *workspace.Memory { return workspace.NewMemory(workspace.MemoryLimits{Bytes: 1, Entries: 64}) }
	bin, dev, usr := small(), small(), small()
	mounts := map[string]workspace.FS{"/bin": bin, "/dev": dev, "/usr": usr, "/run": workspace.NewMemory(workspace.MemoryLimits{Bytes: memoryBytes})}
	system = slices.Sorted(maps.Keys(mounts))
	maps.Copy(mounts, more)
	if files, err = workspace.NewMounts(root, mounts); err != nil {
		return nil, nil, err
	}
	const readOnly = 0o555
	err = errors.Join(dev.AddDevices("/"), usr.MkdirAll("/bin", readOnly), bin.Chmod("/", readOnly), dev.Chmod("/", readOnly), usr.Chmod("/", readOnly))
	return files, system, err
}

// openFiles opens a machine's store over its layers, and returns all that the sandbox sees.
func (d *driver) openFiles(m *machine, spec runtimes.BootSpec) (_ workspace.FS, err error) {
	mounts := map[string]workspace.FS{}
	if spec.Shared != "" {
		if err := d.openShared(m, spec); err != nil {
			return nil, err
		}
		mounts[spec.Workspace] = m.shared
	}
	owner := d.layers.Owner()
	o := workspace.StackOptions{
		Top: filepath.Join(spec.Store, runtimes.FilesDir), Work: filepath.Join(filepath.Dir(spec.Store), "drafts"), Below: spec.Layers,
		UID: owner, GID: owner, Space: &m.space,
	}
	for _, folder := range []string{spec.Store, o.Top} {
		if err = os.Mkdir(folder, 0o755); err == nil {
			err = d.layers.Give(folder)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	if m.root, err = workspace.OpenStack(o); err != nil {
		return nil, err
	}
	files, system, err := mountSystem(m.root, mounts)
	m.skipped = append(m.skipped, system...)
	return files, err
}

// openShared opens a workspace that is a folder of the host, without the server's own files in it.
func (d *driver) openShared(m *machine, spec runtimes.BootSpec) error {
	info, err := os.Stat(spec.Shared)
	if err != nil {
		return err
	}
	o := workspace.StackOptions{Top: spec.Shared, Shared: true, Space: &m.space, Uncounted: !spec.CountShared}
	if owner := workspace.AttributesOf(info); os.Geteuid() == 0 {
		o.UID, o.GID = owner.UID, owner.GID
	}
	for _, name := range d.hidden {
		parent, _ := filepath.EvalSymlinks(filepath.Dir(name)) // what is missing holds nothing
		target, _ := filepath.EvalSymlinks(name)
		for _, name := range slices.Compact([]string{filepath.Join(parent, filepath.Base(name)), target}) {
			if inner, ok := strings.CutPrefix(name, spec.Shared+"/"); ok {
				o.Hidden, m.skipped = append(o.Hidden, "/"+inner), append(m.skipped, spec.Workspace+"/"+inner)
			}
		}
	}
	m.shared, err = workspace.OpenStack(o)
	return err
}
