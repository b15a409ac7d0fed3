package main

import (
	"cmp"
	"maps"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

func find(t *pdk.Task, name string) (box, error) {
	found, err := t.GetSandbox(name)
	if err == nil && !asBox(found).ours() {
		err = fail(404, "not_found", "the sandbox %.130q was not made through the Vercel API, or is still being made", name)
	}
	return asBox(found), err
}

type sandboxInput struct {
	Sandbox         string `json:"sandbox"`
	Resume          bool   `json:"resume"`
	DeleteSnapshots bool   `json:"deleteOrphanSnapshots"`
}

func get(t *pdk.Task, in sandboxInput) (any, error) {
	b, err := find(t, in.Sandbox)
	if id := b.Labels[snapshotLabel]; err == nil && id != "" {
		if _, err := findSnapshot(t, id); abi.CodeOf(err) == abi.CodeNotFound { // it has expired
			delete(b.Labels, snapshotLabel)
		}
	}
	if err != nil || b.Running || !in.Resume {
		return b.state(), err
	}
	// The lifetime comes first, or what is left of the last one could end the new session.
	timeout := b.number(timeoutLabel)
	if err := b.prepareSession(t, timeout); err != nil {
		return nil, err
	}
	woken, err := t.Enter(b.ID)
	if err == nil {
		woken, err = t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Labels: sessionLabels(woken, timeout, b.persistent())})
	}
	s := asBox(woken).state()
	s.Resumed = true
	return s, err
}

func list(t *pdk.Task, in listInput) (any, error) {
	all, err := t.ListSandboxes(timeoutLabel)
	var views []sandboxView
	tag, value, _ := strings.Cut(in.Tag, ":")
	for _, found := range all {
		v := asBox(found).state().Sandbox
		if got, has := v.Tags[tag]; strings.HasPrefix(v.Name, in.NamePrefix) && (in.Tag == "" || has && got == value) {
			views = append(views, v)
		}
	}
	return page("sandboxes", views, in, func(v sandboxView) string {
		switch in.SortBy {
		case "name":
			return v.Name
		case "statusUpdatedAt":
			return timeKey(v.StatusUpdatedAt, v.Name)
		}
		return timeKey(v.CreatedAt, v.Name)
	}), err
}

func update(t *pdk.Task, in options) (any, error) {
	network, err := in.check()
	if err != nil {
		return nil, err
	} else if in.Env != nil {
		return nil, unsupported("env: a sandbox's environment is set when it is made; pass env to each command, or fork it")
	}
	b, err := find(t, in.Sandbox)
	if err != nil {
		return nil, err
	}
	if asked := in.Resources.limits(); cmp.Or(asked.CPU, b.Limits.CPU) != b.Limits.CPU || cmp.Or(asked.Memory, b.Limits.Memory) != b.Limits.Memory {
		return nil, unsupported("resources: a sandbox's limits are set when it is made; fork it with the resources that it needs")
	}
	change := abi.SandboxChange{Sandbox: b.ID, Network: network, Labels: in.labels()}
	if in.Persistent != nil && *in.Persistent != b.persistent() {
		if change.OnExpiry = b.expiry(*in.Persistent); b.Running {
			change.Labels[discardsLabel] = discardsText(*in.Persistent)
		} else {
			// Its files are to go when its next session ends, not when the last one would have.
			change.Lifetime = new(int64(0))
		}
	}
	if in.CurrentSnapshotID != "" && (!b.Running || in.CurrentSnapshotID != b.currentSnapshot()) {
		to, err := findSnapshot(t, in.CurrentSnapshotID)
		if err != nil {
			return nil, err
		}
		change.Restore = &to.ID
		maps.Copy(change.Labels, b.snapshotLabels(to.ID))
	}
	changed, err := t.UpdateSandbox(change)
	return asBox(changed).state(), err
}

func remove(t *pdk.Task, in sandboxInput) (any, error) {
	b, err := find(t, in.Sandbox)
	if err != nil {
		return nil, err
	}
	if err = t.DeleteSandbox(b.ID); err == nil && in.DeleteSnapshots {
		err = deleteOrphans(t, b.ID)
	}
	b.Running = false
	return b.state(), err
}

// deleteOrphans deletes the snapshots of a sandbox that no other was made from.
func deleteOrphans(t *pdk.Task, sandbox string) error {
	snapshots, err := t.ListSnapshots(sessionLabel)
	others, failed := t.ListSandboxes("")
	if err = cmp.Or(err, failed); err != nil {
		return err
	}
	used := map[string]bool{}
	for _, other := range others {
		used[other.Snapshot] = true
	}
	for _, s := range snapshots {
		if s.Sandbox != sandbox || used[s.ID] {
			continue
		}
		if err := t.DeleteSnapshot(s.ID); err != nil && abi.CodeOf(err) != abi.CodeNotFound {
			return err
		}
	}
	return nil
}
