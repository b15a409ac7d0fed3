package main

import (
	_ "embed" // for the script
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// startFile is in the image of a template with a start or ready command, so forks and snapshots have it too.
	startFile = "/.e2b/start"
	// startedKey is in the store of a sandbox that has run startFile since it last woke.
	startedKey   = "started"
	startTimeout = 11 * time.Minute
	// readySeconds is how long the ready command is tried.
	readySeconds = "600"
)

//go:embed scripts/start.sh
var startScript string

// startFileText returns the content of [startFile].
func startFileText(start, ready string) string {
	return "start=" + pdk.Quote(start) + "\nready=" + pdk.Quote(ready) + "\nlimit=" + readySeconds + "\n" + startScript
}

// startTemplate runs the start command of a sandbox's template, unless that has been done, and
// waits for its ready command. E2B runs both once, and keeps the memory. The task may enter the sandbox.
func startTemplate(t *pdk.Task, b abi.NamedSandbox) error {
	if b.Image == "" {
		return nil
	} else if _, err := t.Enter(b.ID); err != nil {
		return err
	} else if _, err := t.Stat(startFile); abi.CodeOf(err) == abi.CodeNotFound {
		return nil
	}
	lock, err := t.Lock(abi.Sandbox, startedKey, 0)
	if err != nil {
		return err
	} else if _, err := pdk.Do(t, abi.StoreGet, abi.KeyArgs{Key: startedKey}); err == nil {
		return t.Close(lock)
	}
	who, err := findUser(t, "")
	if err != nil {
		return err
	}
	p, err := t.Spawn(abi.SpawnArgs{Runtime: "sh", Args: []string{startFile}, User: who.spawnAs(), Dir: who.Dir, Label: "the template's start command"}, nil)
	if err == nil {
		err = p.Wait(startTimeout)
	}
	if err != nil {
		return err
	} else if p.Running || p.ExitCode != 0 {
		const tail = 2000
		words, _ := t.ReadLog(p.Stderr.Handle, max(0, p.Stderr.End-tail), p.Stderr.End) // they only add to the message
		return fail(500, "the sandbox did not become ready: %s", strings.TrimSpace(string(words)))
	} else if err := t.Move(p.Handle, abi.Sandbox); err != nil {
		return err
	} else if _, err := pdk.Do(t, abi.StorePut, abi.PutArgs{Key: startedKey}); err != nil {
		return err
	}
	return t.Close(lock)
}
