package main

import (
	"encoding/json"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// retention says how many of a sandbox's snapshots are kept, and for how long.
type retention struct {
	Count         int    `json:"count"`
	Expiration    *int64 `json:"expiration,omitempty"`
	DeleteEvicted *bool  `json:"deleteEvicted,omitempty"`
}

// retentionOf returns nil for a text that gives none.
func retentionOf(text string) *retention {
	var r retention
	if json.Unmarshal([]byte(text), &r) != nil || r.Count < 1 {
		return nil
	}
	return &r
}

func (r *retention) evicts() bool { return r != nil && (r.DeleteEvicted == nil || *r.DeleteEvicted) }

func (r *retention) check() error {
	if r != nil && !r.evicts() && r.Expiration != nil {
		return unsupported("keepLastSnapshots: a snapshot's expiry cannot change when it is evicted; leave out expiration, or deleteEvicted")
	}
	return nil
}

// snapshotLifetime returns how long the sandbox's next snapshot lasts, unless its request says.
func (b box) snapshotLifetime() int64 {
	if r := retentionOf(b.Labels[retentionLabel]); r != nil && r.Expiration != nil {
		return *r.Expiration
	}
	return b.number(expirationLabel)
}

// evict deletes the sandbox's snapshots that are beyond the number to keep.
func (b box) evict(t *pdk.Task) error {
	r := retentionOf(b.Labels[retentionLabel])
	if !r.evicts() {
		return nil
	}
	all, err := liveSnapshots(t)
	all = slices.DeleteFunc(all, func(s abi.Snapshot) bool { return s.Sandbox != b.ID })
	for _, s := range all[:max(0, len(all)-r.Count)] {
		if err := t.DeleteSnapshot(s.ID); err != nil && abi.CodeOf(err) != abi.CodeNotFound {
			return err
		}
	}
	return err
}
