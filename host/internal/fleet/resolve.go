package fleet

import (
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/snapshot"
)

// TeamOf returns the team of the sandbox with this id. That is "" for the operator's, and if there is none.
func (f *Fleet) TeamOf(id string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.sandboxes[id]; m != nil {
		return m.Team
	}
	return ""
}

// Resolve returns the id of the sandbox that a caller means by an id or name. Names are those of the caller's own
// team, and another team's id is not found. It creates a team's default sandbox when the team first asks for that.
func (f *Fleet) Resolve(caller principal.Principal, name string) (id string, err error) {
	id, err = f.lookUp(caller, name)
	if _, confined := caller.SandboxID(); err == nil || confined || name != sandbox.DefaultID || caller.Team() == "" {
		return id, err
	}
	t := f.team(caller.Team())
	t.makingDefault.Lock()
	defer t.makingDefault.Unlock()
	if id, err := f.lookUp(caller, name); err == nil {
		return id, nil
	}
	info, err := f.createChecked(f.closing, Request{Team: t.name, Name: sandbox.DefaultID})
	if err != nil {
		return "", fmt.Errorf("making the team's default sandbox: %w", err)
	}
	return info.ID, nil
}

// lookUp is [Fleet.Resolve] for a sandbox that exists.
func (f *Fleet) lookUp(caller principal.Principal, name string) (id string, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range []*member{f.sandboxes[f.localID(name)], f.names[nameKey{caller.Team(), name}]} {
		if m != nil && m.listed && caller.Sees(m.Team) {
			return m.ID, nil
		}
	}
	return "", errNoSandbox(name)
}

// ResolveSnapshot returns the snapshot that a caller means by an id or name, by the rules of [Fleet.Resolve].
func (f *Fleet) ResolveSnapshot(caller principal.Principal, name string) (snapshot.Info, error) {
	if info, err := f.snapshots.Get(caller.Team(), name); err == nil && caller.Sees(info.Team) {
		return info, nil
	}
	return snapshot.Info{}, abi.Errorf(abi.CodeNotFound, "there is no snapshot %.130q", name)
}
