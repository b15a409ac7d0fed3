package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/link"
	"github.com/sandhost/sandhost/runtimes/namespace"
	"github.com/sandhost/sandhost/workspace"
)

// A checkpoint's folder is private. Beside the link's own file it has these.
const (
	// manifestFile is written last.
	manifestFile = "gvisor.json"
	// kernelFolder is runsc's. Every user may read it, as a sandbox's ids differ from one start to the next.
	kernelFolder = "kernel"
)

// format is the version of a checkpoint. It covers what package guest understands.
const format = 1

// manifest says what a checkpoint needs beside the sandbox's own files.
type manifest struct {
	Format int `json:"format"`
	// Runsc and Init are the ids of those programs.
	Runsc string `json:"runsc"`
	Init  string `json:"init"`
	// Image and ManyIDs say which users the sandbox has.
	Image   bool `json:"image"`
	ManyIDs bool `json:"many_ids"`
	// Sizes has those of the files in the kernelFolder.
	Sizes map[string]int64 `json:"sizes"`
	// Mapped has the host's files that processes have mapped, by their paths in the sandbox.
	// gVisor would map whatever has that path now. Libraries has those of the init, by the host's paths.
	Mapped    map[string]guest.Stamp `json:"mapped,omitempty"`
	Libraries map[string]guest.Stamp `json:"libraries,omitempty"`
	// Held has the files that processes have open or mapped in a workspace of the host, by their paths below it.
	Held map[string]guest.Stamp `json:"held,omitempty"`
	// MountPoints says for each whether it is a folder.
	MountPoints map[string]bool `json:"mount_points,omitempty"`
}

func (m *machine) Hold(ctx context.Context) (func(), error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	releaseLink, err := m.link.Hold(ctx)
	if err != nil {
		return nil, err
	}
	releaseExits := m.cell.HoldExits()
	return m.locks.add(func() {
		releaseExits()
		releaseLink()
	}), nil
}

func (m *machine) Checkpoint(ctx context.Context, dir string) (runtimes.Frozen, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return runtimes.Frozen{}, err
	}
	saved, err := m.describe(ctx)
	if err == nil {
		err = errors.Join(os.Chmod(dir, 0o700), m.driver.inits.keepFor(m.init.id, dir))
	}
	if err != nil {
		return runtimes.Frozen{}, err
	}
	resumeLink, err := m.link.Cut(ctx, dir)
	if err != nil {
		return runtimes.Frozen{}, err
	}
	frozen, err := m.cell.Freeze()
	if err != nil {
		resumeLink()
		return runtimes.Frozen{}, err
	}
	thaw := frozen.Release
	frozen.Release = m.locks.add(func() {
		thaw()
		resumeLink()
	})
	if err := m.save(saved, dir); err != nil {
		frozen.Release()
		return runtimes.Frozen{}, fmt.Errorf("saving the sandbox's memory: %w", err)
	}
	return frozen, nil
}

// describe returns the manifest. [machine.save] adds the sizes, and the stamps of [manifest.Held].
func (m *machine) describe(ctx context.Context) (manifest, error) {
	request := guest.Request{MappedIn: m.cell.HostPaths()}
	if m.spec.Shared != "" {
		request.HeldIn = m.spec.Workspace
	}
	reply, err := m.ask(ctx, request)
	if err != nil {
		return manifest{}, err
	}
	saved := manifest{
		Format: format, Runsc: m.runsc.id, Init: m.init.id, Image: m.spec.Image != nil, ManyIDs: m.cell.GuestSetup().ManyIDs,
		Sizes: map[string]int64{}, Mapped: reply.Mapped, Held: map[string]guest.Stamp{}, MountPoints: map[string]bool{},
	}
	for _, name := range reply.Held {
		saved.Held[name] = guest.Stamp{}
	}
	if m.init.dynamic {
		saved.Libraries = ownLibraries()
	}
	points, err := m.cell.MountPoints()
	for _, name := range points {
		if info, err := m.cell.Files().Lstat(name); err == nil && info.Mode()&fs.ModeSymlink == 0 {
			saved.MountPoints[name] = info.IsDir()
		}
	}
	return saved, err
}

// save needs a frozen machine.
func (m *machine) save(saved manifest, dir string) error {
	if err := m.cell.CheckRoomToSave(); err != nil {
		return err
	}
	folder := filepath.Join(dir, kernelFolder)
	if err := errors.Join(os.Mkdir(folder, 0o700), os.Chmod(folder, 0o777)); err != nil {
		return err
	}
	// Uncompressed pages are several times as quick to write, and a restore loads them as they are needed.
	argv := runsc("checkpoint", "--image-path="+namespace.LentFolder, "--leave-running", "--compression=none")
	if err := errors.Join(m.cell.Run(namespace.Command{Argv: argv, Folder: folder, Writable: true}), os.Chmod(folder, 0o755)); err != nil {
		return err
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		} else if err := os.Lchown(filepath.Join(folder, entry.Name()), os.Geteuid(), os.Getegid()); err != nil {
			return err
		}
		saved.Sizes[entry.Name()] = info.Size()
	}
	if err := stampHeld(m.spec.Shared, saved.Held); err != nil { // only now has gVisor written all to them
		return err
	}
	text, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, manifestFile), text, 0o644)
}

func cannotRestore(format string, args ...any) error {
	return fmt.Errorf("%w: %w", runtimes.ErrCannotRestore, fmt.Errorf(format, args...))
}

// readManifest also makes the checks that need no sandbox.
func (d *driver) readManifest(dir string) (saved manifest, err error) {
	text, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return saved, err
	} else if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil {
		return saved, cannotRestore("it is damaged: %w", err)
	} else if saved.Format != format {
		return saved, cannotRestore("it has format %d, and this version of Sandhost reads format %d", saved.Format, format)
	}
	for name, size := range saved.Sizes {
		if info, err := os.Stat(filepath.Join(dir, kernelFolder, name)); err != nil || info.Size() != size {
			return saved, cannotRestore("it is damaged: its file %s is missing, or does not have %d bytes", name, size)
		}
	}
	if name := firstChanged(saved.Libraries, os.Stat); name != "" {
		return saved, cannotRestore("the host's %s has changed since", name)
	}
	if _, err := d.inits.find(saved.Init); err != nil && saved.Init != d.inits.self.id {
		return saved, cannotRestore("it was saved by another build of Sandhost, of which this server has no copy: %w", err)
	}
	return saved, link.CheckSaved(dir)
}

// firstChanged returns a file that is not as it was, or "".
func firstChanged(files map[string]guest.Stamp, stat func(string) (fs.FileInfo, error)) string {
	for name, stamp := range files {
		if stampOf(stat(name)) != stamp || stamp == (guest.Stamp{}) {
			return name
		}
	}
	return ""
}

// Restore implements [runtimes.Restorer].
func (d *driver) Restore(ctx context.Context, spec runtimes.BootSpec, dir string) (runtimes.Restored, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	} else if spec.Port == 0 {
		return nil, errHostNetwork
	}
	d.tidied.Do(d.inits.removeUnused)
	saved, err := d.readManifest(dir)
	if err != nil {
		return nil, err
	} else if err := checkHeld(spec.Shared, saved.Held); err != nil {
		return nil, err
	}
	m, err := d.newMachine(namespace.KindOfCell(spec), saved.Init)
	if err != nil {
		return nil, err
	}
	if err := m.restore(ctx, spec, saved, dir); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *machine) restore(ctx context.Context, spec runtimes.BootSpec, saved manifest, dir string) error {
	defer context.AfterFunc(ctx, m.cell.Kill)()
	if saved.Runsc != m.runsc.id {
		return cannotRestore("it was saved by another build of runsc than %s", m.runsc.path)
	} else if err := m.bootCell(spec); err != nil {
		return err
	} else if saved.Image != (spec.Image != nil) || saved.ManyIDs != m.cell.GuestSetup().ManyIDs {
		return cannotRestore("the sandbox had other users then")
	} else if err := m.showSavedFiles(saved); err != nil {
		return err
	}
	command := namespace.Command{
		Argv:   runsc("restore", "--detach", "--background", "--bundle="+bundlePath, "--image-path="+namespace.LentFolder),
		Folder: filepath.Join(dir, kernelFolder),
	}
	err := m.connect(ctx, command, func(ctx context.Context, t *link.Transport) (*link.Client, error) { return link.Reattach(ctx, t, dir) })
	if isRefusal(err) {
		return cannotRestore("runsc refuses it, as it does on another kind of processor, or where a file that was open has gone: %w", err)
	} else if err != nil {
		return err
	}
	if err := m.finishStart(ctx, nil); err != nil { // its processes have run by now
		return cannotRestore("%w", err)
	}
	return nil
}

// isRefusal reports whether runsc has failed for a reason that a later try would meet too. It gives its reasons only as text.
func isRefusal(err error) bool {
	shortages := []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOSPC, syscall.EAGAIN}
	return errors.Is(err, namespace.ErrExitCode) && !slices.ContainsFunc(shortages, func(e syscall.Errno) bool { return strings.Contains(err.Error(), e.Error()) })
}

// showSavedFiles checks the host's files that the sandbox had. A mount that it no longer has stays as an empty one, since gVisor looks for it.
func (m *machine) showSavedFiles(saved manifest) error {
	files := m.cell.Files()
	if firstChanged(saved.Mapped, files.Stat) != "" {
		if err := m.cell.Show(m.spec.Mounts(true)); err != nil {
			return err
		} else if name := firstChanged(saved.Mapped, files.Stat); name != "" {
			return cannotRestore("a process was running the host's %s, which has changed since", name)
		}
	}
	var gone []runtimes.Mount
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(saved.MountPoints))) {
		isBelow := func(m runtimes.Mount) bool { return workspace.Contains(name, m.Path) } // its mount makes this folder too
		if _, err := files.Lstat(name); errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc(gone, isBelow) {
			gone = append(gone, runtimes.Mount{Path: name, Sealed: !saved.MountPoints[name]})
		}
	}
	return m.cell.Show(gone)
}

func (m *machine) TakeProcess(id runtimes.ID, stdout, stderr io.WriteCloser) (runtimes.Process, error) {
	return m.cell.Adopt(stdout, stderr, m.link.HasTerminal(id), func(stdout, stderr io.WriteCloser) (runtimes.Process, error) {
		return orNil(m.link.TakeProcess(id, stdout, stderr))
	})
}

func (m *machine) TakeConn(id runtimes.ID) (net.Conn, error) { return m.link.TakeConn(id) }

func (m *machine) CloseRest() { m.link.CloseRest() }
