package main

import (
	"hash/fnv"
	"strconv"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// How much can be undone. The file that was edited longest ago gives way.
const (
	undoFiles = 32
	undoSteps = 10
	// undoBytes is for each file, and is the size of the largest that can be edited.
	undoBytes = 16 << 20

	historyKind = "history"
)

// history is the record of a session, which owns the logs that it names.
type history struct {
	Steps []step `json:"steps"`
}

type step struct {
	Before abi.Handle `json:"before"`
	Size   int64      `json:"size"`
	// Digest is of the content that the edit left.
	Digest string `json:"digest"`
}

// lockFile keeps a file's edits and its history in one order, until the task
// ends. It returns the file's key, as a path may be too long to name a session.
func lockFile(t *pdk.Task, name string) (string, error) {
	info, err := t.Stat(name)
	if err != nil {
		return "", err
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(info.Path)) // never fails
	key := strconv.FormatUint(hash.Sum64(), 36)
	_, err = t.Lock(abi.Sandbox, key, 0)
	return key, err
}

func remember(t *pdk.Task, file string, edited abi.Edited) error {
	s, err := pdk.OpenSession(t, abi.OpenArgs{Kind: historyKind, Name: file, Create: &abi.NewSession{
		Limit: undoFiles, Evictable: true, IdleTimeout: settings.IdleTimeout,
	}}, history{})
	if err != nil {
		return err
	}
	if err := t.Move(edited.Before.Handle, s.Handle); err != nil {
		return err
	}
	steps, size := s.State.Steps, edited.Before.End
	for _, old := range steps {
		size += old.Size
	}
	for ; len(steps) >= undoSteps || len(steps) > 0 && size > undoBytes; steps = steps[1:] {
		if err := t.Close(steps[0].Before); err != nil {
			return err
		}
		size -= steps[0].Size
	}
	steps = append(steps, step{Before: edited.Before.Handle, Size: edited.Before.End, Digest: edited.Digest})
	return s.Update(func(h *history) { h.Steps = steps })
}

func undo(t *pdk.Task, name string) (editorResult, error) {
	file, err := lockFile(t, name)
	if err != nil {
		return editorResult{}, err
	}
	s, err := pdk.OpenSession(t, abi.OpenArgs{Kind: historyKind, Name: file}, history{})
	if err != nil && abi.CodeOf(err) != abi.CodeNotFound {
		return editorResult{}, err
	}
	steps := s.State.Steps
	if len(steps) == 0 {
		return editorResult{}, fail("no_history", "No edit history found for %s; up to %d edits are kept, of the last %d files.", name, undoSteps, undoFiles)
	}
	last := steps[len(steps)-1]
	edited, err := pdk.Do(t, abi.FSEdit, abi.EditArgs{Path: name, Kind: abi.EditRestore, Log: last.Before, IfDigest: last.Digest, Keep: true})
	if abi.CodeOf(err) == abi.CodeConflict {
		return editorResult{}, fail("conflict", "%s has changed since that edit, and undoing it would lose the change.", name)
	} else if err != nil {
		return editorResult{}, err
	}
	if err := s.Update(func(h *history) { h.Steps = steps[:len(steps)-1] }); err != nil {
		return editorResult{}, err
	}
	out := changed(name, edited)
	out.Output = pdk.Literal("Last edit to " + name + " undone successfully.")
	return out, t.Close(last.Before)
}
