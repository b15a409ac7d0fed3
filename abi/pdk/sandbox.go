package pdk

import "github.com/sandhost/sandhost/abi"

// CreateSandbox makes a named sandbox and starts it. The task stays where it is.
func (t *Task) CreateSandbox(args abi.NewSandbox) (abi.NamedSandbox, error) {
	return Do(t, abi.SandboxCreate, args)
}

// GetSandbox describes the sandbox with that id or name.
func (t *Task) GetSandbox(name string) (abi.NamedSandbox, error) {
	return Do(t, abi.SandboxGet, abi.SandboxArgs{Sandbox: name})
}

// ListSandboxes lists the named sandboxes that have a label, or with "" all of them.
func (t *Task) ListSandboxes(label string) ([]abi.NamedSandbox, error) {
	list, err := Do(t, abi.SandboxList, abi.LabelArgs{Label: label})
	return list.Sandboxes, err
}

// UpdateSandbox changes a sandbox.
func (t *Task) UpdateSandbox(change abi.SandboxChange) (abi.NamedSandbox, error) {
	return Do(t, abi.SandboxUpdate, change)
}

// StopSandbox ends a sandbox's processes, and keeps its files.
func (t *Task) StopSandbox(name string) (abi.NamedSandbox, error) {
	return Do(t, abi.SandboxStop, abi.SandboxArgs{Sandbox: name})
}

// PauseSandbox freezes a sandbox with its memory, until its next use.
func (t *Task) PauseSandbox(name string) (abi.NamedSandbox, error) {
	return Do(t, abi.SandboxPause, abi.SandboxArgs{Sandbox: name})
}

// DeleteSandbox removes a sandbox with its files.
func (t *Task) DeleteSandbox(name string) error {
	return do(t, abi.SandboxDelete, abi.SandboxArgs{Sandbox: name})
}

// Enter moves the task into a sandbox, and wakes that if need be. All that the
// task owned is closed, and the handles that it has mean nothing there.
func (t *Task) Enter(name string) (abi.NamedSandbox, error) {
	return Do(t, abi.SandboxEnter, abi.EnterArgs{Sandbox: name})
}

// EnterRunning is [Task.Enter], but fails with [abi.CodeConflict] if the sandbox is stopped.
func (t *Task) EnterRunning(name string) (abi.NamedSandbox, error) {
	return Do(t, abi.SandboxEnter, abi.EnterArgs{Sandbox: name, Passive: true})
}

// CreateSnapshot keeps the files that a sandbox has now.
func (t *Task) CreateSnapshot(args abi.NewSnapshot) (abi.Snapshot, error) {
	return Do(t, abi.SnapshotCreate, args)
}

// GetSnapshot describes the snapshot with that id or name.
func (t *Task) GetSnapshot(name string) (abi.Snapshot, error) {
	return Do(t, abi.SnapshotGet, abi.SnapshotArgs{Snapshot: name})
}

// ListSnapshots lists the snapshots that have a label, or with "" all of them.
func (t *Task) ListSnapshots(label string) ([]abi.Snapshot, error) {
	list, err := Do(t, abi.SnapshotList, abi.LabelArgs{Label: label})
	return list.Snapshots, err
}

// DeleteSnapshot removes a snapshot.
func (t *Task) DeleteSnapshot(name string) error {
	return do(t, abi.SnapshotDelete, abi.SnapshotArgs{Snapshot: name})
}
