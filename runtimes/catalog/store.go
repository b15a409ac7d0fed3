package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

// The contents of DataDir/python, beside one virtual environment for each
// minor version.
const (
	formatFile  = "FORMAT"  // holds formatVersion
	lockFile    = "lock"    // held while Setup runs
	defaultFile = "default" // the minor version that python3 had when Setup last ran
	wrapperDir  = "bin"     // python3.X and pip3.X for each environment
	aliasDir    = "aliases" // python, pip and so on, for a default that has no environment

	// receiptFile is written last. An environment without one is unfinished.
	receiptFile = "sandhost.json"

	formatVersion = "1"
	lockRetry     = 100 * time.Millisecond
)

// receipt records what a finished environment was made from.
type receipt struct {
	Base     string   `json:"base"`
	Packages []string `json:"packages,omitempty"`
}

func (c *Catalog) venvBin(minor string) string    { return filepath.Join(c.root, minor, "bin") }
func (c *Catalog) venvPython(minor string) string { return filepath.Join(c.venvBin(minor), "python") }

func (c *Catalog) readReceipt(minor string) (receipt, bool) {
	var r receipt
	data, err := readFile(filepath.Join(c.root, minor, receiptFile))
	ok := err == nil && json.Unmarshal(data, &r) == nil
	return r, ok
}

func (c *Catalog) writeReceipt(minor string, r receipt) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(c.root, minor, receiptFile), string(data)+"\n", 0o644)
}

// checkFormat fails if the folder belongs to another version of Sandhost.
func (c *Catalog) checkFormat() error {
	data, err := readFile(filepath.Join(c.root, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if found := strings.TrimSpace(string(data)); found != formatVersion {
		return fmt.Errorf("%s has format %.20q, and this Sandhost reads format %s; upgrade Sandhost, or delete the folder and run `sandhost setup`",
			c.root, found, formatVersion)
	}
	return nil
}

// lock waits until no other Setup is running. Closing the file unlocks.
func (c *Catalog) lock(ctx context.Context, onWait func()) (*os.File, error) {
	if err := os.MkdirAll(c.root, 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(c.root, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	// A blocking flock could not be cancelled.
	for first := true; ; first = false {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(err, file.Close())
		}
		if first {
			onWait()
		}
		select {
		case <-time.After(lockRetry):
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), file.Close())
		}
	}
}

// writeFile replaces a file in one step, and leaves one alone that is already right.
func writeFile(path, content string, mode fs.FileMode) error {
	if old, err := readFile(path); err == nil && string(old) == content {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// renameio.WriteFile would keep an old file's mode.
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	if _, err = file.WriteString(content); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	return errors.Join(err, file.Cleanup())
}

// writeWrapper writes a script that runs python, or its pip if the script's
// name says so. A symbolic link would not do: Python looks for its environment
// beside the path that it was started by.
func writeWrapper(path, python string) error {
	run := "'" + strings.ReplaceAll(python, "'", `'\''`) + "'"
	if strings.HasPrefix(filepath.Base(path), "pip") {
		run += " -m pip"
	}
	return writeFile(path, "#!/bin/sh\nexec "+run+" \"$@\"\n", 0o755)
}
