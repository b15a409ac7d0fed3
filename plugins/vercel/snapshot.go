package main

import (
	"cmp"
	"maps"
	"strconv"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The labels of a snapshot. The first marks those of this API.
const (
	sessionLabel = "vercel.session"
	sandboxLabel = "vercel.sandbox"
	// lastsLabel is the milliseconds from its creation to its expiry, on a snapshot that was stored without an expiry of the host's.
	lastsLabel = "vercel.expiration"
)

type snapshotView struct {
	ID              string `json:"id"`
	SourceSessionID string `json:"sourceSessionId"`
	Region          string `json:"region"`
	Status          string `json:"status"`
	SizeBytes       int64  `json:"sizeBytes"`
	CreatedAt       int64  `json:"createdAt"`
	UpdatedAt       int64  `json:"updatedAt"`
	ExpiresAt       int64  `json:"expiresAt,omitempty"`
}

func viewSnapshot(s abi.Snapshot, status string) snapshotView {
	return snapshotView{
		ID: s.ID, SourceSessionID: cmp.Or(s.Labels[sessionLabel], s.Sandbox), Region: region, Status: status,
		SizeBytes: s.Size, CreatedAt: s.CreatedAt, UpdatedAt: s.CreatedAt, ExpiresAt: expiresAt(s),
	}
}

// expiresAt returns 0 for a snapshot that does not expire.
func expiresAt(s abi.Snapshot) int64 {
	if lasts, _ := strconv.ParseInt(s.Labels[lastsLabel], 10, 64); lasts > 0 { // there may be no label
		return s.CreatedAt + lasts
	}
	return s.ExpiresAt
}

// dropIfExpired deletes a snapshot that has expired, and reports whether it has.
func dropIfExpired(t *pdk.Task, s abi.Snapshot) bool {
	at := expiresAt(s)
	if at == 0 || t.Date().UnixMilli() < at {
		return false
	}
	_ = drop(t, s) // the next request that meets it tries again
	return true
}

// drop deletes a snapshot, which then is not its sandbox's current one any more.
func drop(t *pdk.Task, s abi.Snapshot) error {
	err := t.DeleteSnapshot(s.ID)
	if b, failed := find(t, s.Sandbox); err == nil && failed == nil && b.Labels[snapshotLabel] == s.ID {
		_, err = t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Labels: map[string]string{snapshotLabel: ""}})
	}
	return err
}

// findSnapshot finds none that has expired.
func findSnapshot(t *pdk.Task, id string) (abi.Snapshot, error) {
	s, err := t.GetSnapshot(id)
	if err == nil && dropIfExpired(t, s) {
		err = abi.Errorf(abi.CodeNotFound, "there is no snapshot %.130q any more; it has expired", id)
	}
	return s, err
}

// liveSnapshots lists those of this API, and deletes the ones that have expired.
func liveSnapshots(t *pdk.Task) (live []abi.Snapshot, _ error) {
	all, err := t.ListSnapshots(sessionLabel)
	for _, s := range all {
		if !dropIfExpired(t, s) {
			live = append(live, s)
		}
	}
	return live, err
}

// takeSnapshot ends the session, as Vercel does, but only once the snapshot is safe.
func takeSnapshot(t *pdk.Task, in sessionInput) (any, error) {
	b, err := running(t, in.Session)
	if err == nil {
		_, err = liveSnapshots(t) // expired ones must not count against sandboxes.max_snapshots
	}
	if err != nil {
		return nil, err
	}
	labels := systemLabels(b.Labels)
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	labels[sessionLabel], labels[sandboxLabel] = in.Session, b.name()
	// Code for Vercel expects a snapshot to start with no processes.
	taken, err := t.CreateSnapshot(abi.NewSnapshot{Sandbox: b.ID, Memory: new(false), Labels: labels, Lifetime: *cmp.Or(in.Expiration, new(b.snapshotLifetime()))})
	if err != nil {
		return nil, err
	}
	changed, err := t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Labels: b.snapshotLabels(taken.ID)})
	if err != nil {
		return nil, err
	}
	if b, err = asBox(changed).end(t); err == nil {
		err = b.evict(t)
	}
	s := b.state()
	s.Snapshot = new(viewSnapshot(taken, "created"))
	return s, err
}

type snapshotInput struct {
	Snapshot string `json:"snapshot_id"`
}

func getSnapshot(t *pdk.Task, in snapshotInput) (any, error) {
	s, err := findSnapshot(t, in.Snapshot)
	return map[string]snapshotView{"snapshot": viewSnapshot(s, "created")}, err
}

func deleteSnapshot(t *pdk.Task, in snapshotInput) (any, error) {
	s, err := t.GetSnapshot(in.Snapshot)
	if err == nil {
		err = drop(t, s)
	}
	return map[string]snapshotView{"snapshot": viewSnapshot(s, "deleted")}, err
}

func listSnapshots(t *pdk.Task, in listInput) (any, error) {
	all, err := liveSnapshots(t)
	var views []snapshotView
	for _, s := range all {
		if in.Name == "" || in.Name == s.Labels[sandboxLabel] {
			views = append(views, viewSnapshot(s, "created"))
		}
	}
	return page("snapshots", views, in, func(v snapshotView) string { return timeKey(v.CreatedAt, v.ID) }), err
}
