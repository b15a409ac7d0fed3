package main

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// expiry returns what ends its sessions.
func (b box) expiry(persistent bool) abi.Expiry {
	switch {
	case !persistent:
		return abi.ExpiryDiscard
	case b.SavesMemory:
		return abi.ExpiryPause
	}
	return abi.ExpiryStop
}

// keepsFiles reports whether the files of its latest session are there for the next.
func (b box) keepsFiles() bool { return b.Labels[discardsLabel] == "" }

func discardsText(persistent bool) string {
	if persistent {
		return "" // which removes the label
	}
	return "true"
}

// currentSnapshot returns the latest snapshot that it took or was given, unless
// a later session has ended and left files that no snapshot has.
func (b box) currentSnapshot() string {
	if !b.Running && b.keepsFiles() && b.number(snapshotStartLabel) != b.startedAt() {
		return ""
	}
	return b.Labels[snapshotLabel]
}

func (b box) snapshotLabels(id string) map[string]string {
	return map[string]string{snapshotLabel: id, snapshotStartLabel: decimal(b.startedAt())}
}

// end ends the running session. A sandbox that does not persist loses its files, and keeps its record.
// One that does also keeps its memory, if that can be saved.
func (b box) end(t *pdk.Task) (box, error) {
	if b.persistent() && b.SavesMemory {
		return b.pauseOrStop(t)
	}
	_, err := t.StopSandbox(b.ID)
	if b.Running = false; err != nil || b.persistent() {
		return b, err
	}
	_, err = t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Restore: new(""), Labels: map[string]string{discardsLabel: discardsText(false)}})
	if abi.CodeOf(err) == abi.CodeConflict { // it has been resumed meanwhile
		err = nil
	}
	return b, err
}

// pauseOrStop ends the session even if its memory cannot be saved, as Vercel promises only the files. It then notes why.
func (b box) pauseOrStop(t *pdk.Task) (box, error) {
	lost := "" // which removes the label
	ended, err := t.PauseSandbox(b.ID)
	if err != nil {
		lost = fmt.Sprintf("the sandbox was stopped with its files, and none of its processes, as their memory could not be saved: %.300s", err.Error())
		ended, err = t.StopSandbox(b.ID)
	}
	if err == nil && lost != b.Labels[lostLabel] {
		ended, err = t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Labels: map[string]string{lostLabel: lost}})
	}
	if err == nil {
		b.Running, b.Hint, b.Labels[lostLabel] = false, ended.Hint, lost
	}
	return b, err
}

// tagsWithHint adds to its tags why it lacks memory that it would have had. The SDKs drop any field that they do not know.
func (b box) tagsWithHint() map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, b.tags())
	if hint := cmp.Or(b.Hint, b.Labels[lostLabel]); hint != "" {
		tags["sandhost.hint"] = hint
	}
	return tags
}

// prepareSession gives a stopped sandbox the lifetime and the files of its next session.
func (b box) prepareSession(t *pdk.Task, timeout int64) error {
	change := abi.SandboxChange{Sandbox: b.ID, Lifetime: &timeout, OnExpiry: b.expiry(b.persistent())}
	if b.keepsFiles() {
		_, err := t.UpdateSandbox(change)
		return err
	}
	change.Restore = new(b.currentSnapshot())
	_, err := findSnapshot(t, *change.Restore)
	if abi.CodeOf(err) == abi.CodeNotFound {
		// On this code the SDKs' getOrCreate makes the sandbox anew.
		return fail(410, "snapshot_not_found", "the sandbox %.130q does not persist, and has no snapshot to resume from; delete it and create another", b.name())
	} else if err == nil {
		_, err = t.UpdateSandbox(change)
	}
	if abi.CodeOf(err) == abi.CodeConflict { // another request has resumed it
		return nil
	}
	return err
}
