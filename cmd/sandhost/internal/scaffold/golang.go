package scaffold

import (
	"bytes"
	"context"
	"fmt"
	"go/version"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const installGo = "a Go plugin needs Go " + goVersion + " or later, from https://go.dev/dl"

// Go prepares a run of the go command in a plugin's folder. It checks that Go
// is new enough, restores a missing PDK, and sets aside the caller's settings
// that are meant for other projects.
func Go(ctx context.Context, dir string, args ...string) (*exec.Cmd, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("go"); err != nil {
		return nil, fmt.Errorf("there is no go on PATH; %s", installGo)
	}
	if wantsPDK(dir) {
		if err := supplyPDK(dir); err != nil {
			return nil, fmt.Errorf("restoring the PDK: %w", err)
		}
	}
	work := "off"
	if exists(dir, "go.work") {
		work = filepath.Join(dir, "go.work")
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir = dir
		// An empty GOFLAGS would let one from "go env -w" through.
		cmd.Env = append(cmd.Environ(), "GOFLAGS=-buildvcs=false", "GO111MODULE=on", "GOWORK="+work, "GOOS=", "GOARCH=")
		return cmd
	}

	// Asked in the folder, since an old Go may switch to the one that go.mod names.
	var complaint bytes.Buffer
	ask := command("env", "GOVERSION", "GOMOD")
	ask.Stderr = &complaint
	answer, err := ask.Output()
	if err != nil {
		return nil, fmt.Errorf("go does not work in %s (%w): %s; %s", dir, err, bytes.TrimSpace(complaint.Bytes()), installGo)
	}
	found, goMod, _ := strings.Cut(strings.TrimSpace(string(answer)), "\n")
	found, _, _ = strings.Cut(found, " ")
	if version.IsValid(found) && version.Compare(found, "go"+goVersion) < 0 {
		return nil, fmt.Errorf("the go on PATH is %s; %s", found, installGo)
	}
	if goMod == os.DevNull {
		return nil, fmt.Errorf(`%s is in no Go module; run "go mod init my-plugin" there`, dir)
	}
	return command(args...), nil
}

func buildGo(ctx context.Context, dir, out string, log io.Writer) error {
	// As for the bundled plugins: the module is the same on every machine with this Go version.
	cmd, err := Go(ctx, dir, "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", out, ".")
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("go build failed in %s (%w); plugin.wasm is unchanged", dir, err)
	}
	return nil
}
