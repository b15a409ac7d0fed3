package services

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/workspace"
)

const kernelsPlaceholder = "{kernels}"

// fill replaces the placeholders in a value of the entry.
func (r *run) fill(text string) string {
	return strings.NewReplacer(
		"{port}", strconv.Itoa(r.entry.Port), "{secret}", r.secret, "{workspace}", r.sandbox.Workspace, "{home}", r.sandbox.Home, kernelsPlaceholder, r.kernelsDir(),
	).Replace(text)
}

// command returns the entry's command and variables, filled in.
func (r *run) command() (argv []string, env map[string]string, err error) {
	wantsKernels := false
	fill := func(text string) string {
		wantsKernels = wantsKernels || strings.Contains(text, kernelsPlaceholder)
		return r.fill(text)
	}
	for _, arg := range r.entry.Command {
		argv = append(argv, fill(arg))
	}
	env = map[string]string{"PORT": strconv.Itoa(r.entry.Port)}
	for name, value := range r.entry.Env {
		env[name] = fill(value)
	}
	if wantsKernels {
		err = r.writeKernels()
	}
	return argv, env, err
}

// kernelsDir has a name that no plugin's folder there can have.
func (r *run) kernelsDir() string { return path.Join(r.sandbox.Scratch, "_service-"+r.name) }

type kernelspec struct {
	Argv          []string          `json:"argv"`
	DisplayName   string            `json:"display_name"`
	Language      string            `json:"language"`
	InterruptMode string            `json:"interrupt_mode"`
	Env           map[string]string `json:"env,omitempty"`
}

// writeKernels makes a Jupyter data folder with the kernels that the API offers in the sandbox.
func (r *run) writeKernels() error {
	set := r.broker.Current()
	defer set.Release()
	for _, k := range r.sandbox.Runtimes(set.Catalog).List(r.ctx, catalog.Kernel) {
		if k.Problem != "" {
			continue
		}
		name, spec := k.Name, kernelspec{Argv: k.Command, DisplayName: k.Description, Language: k.Language, InterruptMode: k.InterruptMode, Env: k.Env}
		if spec.DisplayName == "" {
			spec.DisplayName = name
		}
		if k.Default && k.Language == "python" {
			name = "python3" // which notebooks ask for, and which would otherwise be the service's own Python
		}
		text, err := json.Marshal(spec)
		dir := path.Join(r.kernelsDir(), "kernels", name)
		if err == nil {
			err = r.sandbox.FS.MkdirAll(dir, 0o755)
		}
		if err == nil {
			err = workspace.Replace(r.sandbox.FS, dir+"/kernel.json", bytes.NewReader(text), 0o644)
		}
		if err != nil {
			return fmt.Errorf("describing the kernel %q: %w", k.Name, err)
		}
	}
	return nil
}
