package main

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The labels of a snapshot. The first marks those of this API.
const (
	sessionLabel = "vercel.session"
	sandboxLabel = "vercel.sandbox"
)

type snapshotView struct {
	ID              string `json:"id"`
	SourceSessionID string `json:"sourceSessionId"`
	Region          string `json:"region"`
	Status          string `json:"status"`
	SizeBytes       int64  `json:"sizeBytes"`
	CreatedAt       int64  `json:"createdAt"`
	UpdatedAt       int64  `json:"updatedAt"`
}

func viewSnapshot(s abi.Snapshot, status string) snapshotView {
	return snapshotView{
		ID: s.ID, SourceSessionID: cmp.Or(s.Labels[sessionLabel], s.Sandbox), Region: region, Status: status,
		SizeBytes: s.Size, CreatedAt: s.CreatedAt, UpdatedAt: s.CreatedAt,
	}
}

// takeSnapshot ends the session, as Vercel does, but only once the snapshot is safe.
func takeSnapshot(t *pdk.Task, in sessionInput) (any, error) {
	b, err := running(t, in.Session)
	if err != nil {
		return nil, err
	}
	taken, err := t.CreateSnapshot(abi.NewSnapshot{Sandbox: b.ID, Labels: map[string]string{sessionLabel: in.Session, sandboxLabel: b.name()}})
	if err != nil {
		return nil, err
	}
	b, err = b.end(t)
	s := b.state()
	s.Snapshot = new(viewSnapshot(taken, "created"))
	return s, err
}

type snapshotInput struct {
	Snapshot string `json:"snapshot_id"`
}

func getSnapshot(t *pdk.Task, in snapshotInput) (any, error) {
	s, err := t.GetSnapshot(in.Snapshot)
	return map[string]snapshotView{"snapshot": viewSnapshot(s, "created")}, err
}

func deleteSnapshot(t *pdk.Task, in snapshotInput) (any, error) {
	s, err := t.GetSnapshot(in.Snapshot)
	if err == nil {
		err = t.DeleteSnapshot(s.ID)
	}
	return map[string]snapshotView{"snapshot": viewSnapshot(s, "deleted")}, err
}

func listSnapshots(t *pdk.Task, in listInput) (any, error) {
	all, err := t.ListSnapshots(sessionLabel)
	var views []snapshotView
	for _, s := range all {
		if in.Name == "" || in.Name == s.Labels[sandboxLabel] {
			views = append(views, viewSnapshot(s, "created"))
		}
	}
	return page("snapshots", views, in, func(v snapshotView) string { return timeKey(v.CreatedAt, v.ID) }), err
}
