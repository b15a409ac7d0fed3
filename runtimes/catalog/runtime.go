package catalog

import (
	"maps"
	"slices"
)

// Family groups the runtimes that one executor can choose between.
type Family string

// The families. Each is probed on its own, when first asked for.
const (
	Bash   Family = "bash"
	Python Family = "python"
	Node   Family = "node"
	Kernel Family = "kernel"
	Custom Family = "custom"
)

// Runtime is one way to run code. Each value that a Catalog returns is the
// caller's own copy.
type Runtime struct {
	Name   string
	Family Family
	// Aliases are other names that Find accepts.
	Aliases []string
	// Version is like "3.12.1". It may be empty.
	Version string
	// Default marks the runtime that the family's name resolves to.
	Default bool
	// Command is an argv whose first element is absolute where it could be
	// resolved. Placeholders such as {connection_file} and {file} are kept.
	Command []string
	// Compile is the argv that a custom runtime runs before Command.
	Compile []string
	// REPL, if it is set, is what a custom runtime's lasting process is sent to make it run a file.
	REPL string
	// Env is added to the process's environment.
	Env map[string]string
	// Templated says that Env may have $NAME references, and Command a ~, for
	// [Runtime.Expand] to fill in. A kernelspec's are so.
	Templated bool
	// Language is the lower-case language of a kernel or custom runtime.
	Language string
	// StandsFor is the family whose place a level's own interpreter takes.
	StandsFor Family
	// Extension is the suffix of a custom runtime's source file.
	Extension string
	// Description is a kernelspec's display name, or a configured entry's text.
	Description string
	// InterruptMode is "signal" or "message", for kernels.
	InterruptMode string
	// Problem is empty when the runtime can run. Otherwise it says what is
	// missing and how to fix it.
	Problem string
}

// clone lets callers fill in placeholders without corrupting the cache.
func (r Runtime) clone() Runtime {
	r.Aliases = slices.Clone(r.Aliases)
	r.Command = slices.Clone(r.Command)
	r.Compile = slices.Clone(r.Compile)
	r.Env = maps.Clone(r.Env)
	return r
}

func cloneAll(runtimes []Runtime) []Runtime {
	copies := make([]Runtime, len(runtimes))
	for i, r := range runtimes {
		copies[i] = r.clone()
	}
	return copies
}
