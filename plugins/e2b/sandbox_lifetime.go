package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// Every sandbox here has an [abi.Suspension], so the host keeps a paused one paused,
// with no lifetime, until connect gives it a new one.

type lifetimeInput struct {
	ID      string `json:"id"`
	Timeout *int64 `json:"timeout"`
	// Memory is false to go on from the files alone.
	Memory    *bool   `json:"memory"`
	CPUs      float64 `json:"cpuCount"`
	MemoryMB  int64   `json:"memoryMB"`
	AutoPause *bool   `json:"autoPause"`
}

func connectSandbox(t *pdk.Task, in lifetimeInput) (any, error) {
	b, err := findSandbox(t, in.ID)
	if err != nil {
		return nil, err
	}
	server, err := describeServer(t)
	if err != nil {
		return nil, err
	}
	if size := b.size(server); in.CPUs != 0 && in.CPUs != size.CPU || in.MemoryMB != 0 && in.MemoryMB != size.Memory>>20 {
		return nil, badRequest("Sandhost cannot resize a sandbox; take a snapshot, and create one of the new size from it")
	}
	status := 200
	if b.paused() {
		status, err = 201, b.resume(t, in)
	} else {
		err = b.keepAlive(t, lifetimeOf(in.Timeout))
	}
	if err == nil && (!b.Running || b.Paused) { // its processes may be gone
		err = startTemplate(t, b.NamedSandbox)
	}
	if err != nil {
		return nil, err
	}
	view, err := b.connectionInfo(t, server)
	if err != nil {
		return nil, err
	}
	return nil, t.ReplyJSON(status, view)
}

// resumeSandbox is the older route, which takes only a paused sandbox.
func resumeSandbox(t *pdk.Task, in lifetimeInput) (any, error) {
	if b, err := findSandbox(t, in.ID); err == nil && !b.paused() {
		return nil, fail(409, "the sandbox %s is already running", b.ID)
	}
	return connectSandbox(t, in)
}

func (b e2bSandbox) resume(t *pdk.Task, in lifetimeInput) error {
	change := abi.SandboxChange{Sandbox: b.ID, Lifetime: new(lifetimeOf(in.Timeout))}
	if isFalse(in.AutoPause) {
		change.OnExpiry = abi.ExpiryDelete
	} else if in.AutoPause != nil && b.OnExpiry != abi.ExpiryStop {
		change.OnExpiry = abi.ExpiryPause
	}
	if _, err := t.UpdateSandbox(change); err != nil {
		return err
	}
	var err error
	if isFalse(in.Memory) { // only now that the lifetime is known to be allowed; the stop clears that again
		if _, err = t.StopSandbox(b.ID); err == nil {
			_, err = t.UpdateSandbox(change)
		}
	}
	if err == nil {
		_, err = t.Enter(b.ID)
	}
	if err != nil {
		_, _ = t.PauseSandbox(b.ID) // or its new timeout would delete it; the first error says more
	}
	return err
}

// keepAlive gives a running sandbox a lifetime, unless it has more left.
func (b e2bSandbox) keepAlive(t *pdk.Task, lifetime int64) (err error) {
	if b.ExpiresAt != 0 && b.ExpiresAt < t.Date().UnixMilli()+lifetime {
		_, err = t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Lifetime: &lifetime})
	}
	if err == nil && (!b.Running || b.Paused) { // as after a restart of the server
		_, err = t.Enter(b.ID)
	}
	return err
}

func pauseSandbox(t *pdk.Task, in lifetimeInput) (any, error) {
	b, err := findSandbox(t, in.ID)
	switch {
	case err != nil:
	case b.paused():
		err = fail(409, "the sandbox %s is already paused", b.ID)
	case isFalse(in.Memory):
		_, err = t.StopSandbox(b.ID)
	default:
		// The SDKs take a 409 to mean that it is paused already.
		if _, err = t.PauseSandbox(b.ID); abi.CodeOf(err) == abi.CodeConflict {
			err = badRequest("%v", err)
		}
	}
	return nil, err
}

func killSandbox(t *pdk.Task, in sandboxInput) (any, error) {
	b, err := findSandbox(t, in.ID)
	if err != nil {
		return nil, err
	}
	return nil, t.DeleteSandbox(b.ID)
}

func setTimeout(t *pdk.Task, in lifetimeInput) (any, error) {
	b, err := findRunning(t, in.ID)
	if err == nil {
		_, err = t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Lifetime: new(lifetimeOf(in.Timeout))})
	}
	return nil, err
}

func refreshSandbox(t *pdk.Task, in struct {
	ID       string `json:"id"`
	Duration int64  `json:"duration"`
},
) (any, error) {
	b, err := findRunning(t, in.ID)
	if err == nil {
		err = b.keepAlive(t, lifetimeOf(&in.Duration))
	}
	return nil, err
}

func setRetention(t *pdk.Task, in struct {
	ID        string `json:"id"`
	Retention int64  `json:"pausedRetentionSeconds"`
},
) (any, error) {
	b, err := findSandbox(t, in.ID)
	if err == nil {
		rule := b.suspension()
		rule.Retention = in.Retention * 1000
		_, err = t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Suspension: &rule})
	}
	return nil, err
}
