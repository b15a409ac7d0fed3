package virtual

import (
	"errors"
	"maps"
	"slices"

	"github.com/sandhost/sandhost/workspace"
)

// memoryBytes bounds /run, which holds the plugins' scratch files.
const memoryBytes = 64 << 20

// Mount returns a sandbox's files: root, with the system's folders in memory and
// more over it. It also returns where those of the system are, which no snapshot holds.
func Mount(root workspace.FS, more map[string]workspace.FS) (files workspace.FS, system []string, err error) {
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
