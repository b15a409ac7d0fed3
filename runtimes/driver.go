package runtimes

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// Level describes an isolation level: its name, what its sandboxes can do, and how
// to open its [Driver]. The host decides by these fields, and never by the name.
type Level struct {
	// Name is the value of "isolation" in sandbox.toml.
	Name string
	// Open prepares the driver. The caller closes it.
	Open func(context.Context, Settings) (Driver, error)

	// Default lets a server on this machine take the level unasked. The first such level wins.
	Default bool
	// ServerOnly says that the driver opens only as the server's own level.
	// Other levels also serve templates on a server of any level.
	ServerOnly bool
	// Family, if set, names levels whose drivers share what a server must set up at its start.
	// Each of them also opens on a server of another of them.
	Family string

	// Unconfined says that processes have all of the server's access. The level then
	// has no store, limits or network rules, and so no named sandboxes or snapshots.
	Unconfined bool
	// Emulated says that there is no real process: no program of the host, and no socket.
	Emulated bool
	// Images, Mounts and HostNetwork say whether a confined sandbox can have
	// [BootSpec.Image], [BootSpec.Mounts] and a [BootSpec.Port] of zero.
	Images, Mounts, HostNetwork bool
	// Memory says that its machines are [Checkpointer]s, and its driver a [Restorer].
	Memory bool
	// Unenforced says why, for each of the [Limits] that the level ignores, by its JSON name.
	Unenforced map[string]string

	// Alternative is the level that errors suggest for what this one cannot do.
	Alternative string
	// MissingProgram is the advice for a program that a sandbox lacks.
	MissingProgram string

	// The rest may be nil, and needs no open driver.

	// SystemPaths lists where a sandbox without an image sees the host's system in place of its own files.
	SystemPaths func() []string
	// MountPoints lists what a sandbox with these mounts may have put in its store only to mount on.
	MountPoints func([]Mount) []string
	// CheckSettings examines the level's own part of the configuration.
	CheckSettings func(context.Context, Settings) []Finding
	// CheckProgram is for a level with programs of its own. It says why a sandbox would lack one.
	CheckProgram func(settings Settings, name string) error
	// Setup installs what the level's settings ask for, and reports whether there is any such thing.
	Setup func(ctx context.Context, settings Settings, progress io.Writer) (needed bool, _ error)
}

// OpensUnder reports whether the level can serve a sandbox on a server whose own level is given.
func (l Level) OpensUnder(own Level) bool {
	return !l.ServerOnly || l.Name == own.Name || l.Family != "" && l.Family == own.Family
}

// Ignored says, for each limit that is set and that the level does not enforce, why.
func (l Level) Ignored(limits Limits) map[string]string {
	set := map[string]bool{"memory": limits.Memory > 0, "cpu": limits.CPU > 0, "processes": limits.Processes > 0, "disk": limits.Disk > 0}
	reasons := map[string]string{}
	for name, reason := range l.Unenforced {
		if set[name] {
			reasons[name] = reason
		}
	}
	return reasons
}

// Levels lists the levels that a program offers.
type Levels []Level

// Find returns the level with a name, or else a level that has only the name.
func (all Levels) Find(name string) (_ Level, found bool) {
	if i := slices.IndexFunc(all, func(l Level) bool { return l.Name == name }); i >= 0 {
		return all[i], true
	}
	return Level{Name: name}, false
}

// Default returns the level of a server that names none.
func (all Levels) Default() Level {
	if i := slices.IndexFunc(all, func(l Level) bool { return l.Default }); i >= 0 {
		return all[i]
	}
	return Level{}
}

// Where returns the levels that pass a test.
func (all Levels) Where(keep func(Level) bool) Levels {
	return slices.DeleteFunc(slices.Clone(all), func(l Level) bool { return !keep(l) })
}

// Names returns the levels' names, in order.
func (all Levels) Names() []string {
	names := make([]string, len(all))
	for i, l := range all {
		names[i] = l.Name
	}
	return names
}

// AnyOf returns the levels' names for an error, as in `"a" or "b"`.
func (all Levels) AnyOf() string { return `"` + strings.Join(all.Names(), `" or "`) + `"` }

// Driver boots the sandboxes of one level. It is safe for concurrent use.
type Driver interface {
	// Boot starts a sandbox. The context bounds the start, and not the machine's life.
	Boot(context.Context, BootSpec) (Machine, error)
	// Doctor reports whether the level works on this machine. The first finding, "isolation", is the verdict.
	Doctor(context.Context) []Finding
	// Layers works on the files that the driver's sandboxes have written.
	Layers() Layers
	// Close frees the driver. Its machines must be closed first.
	Close() error
}

// These ids lie above those that useradd, systemd and directory services hand out by default, and below 2^31.
const (
	DefaultFirstID = 0x7800_0000
	IDCount        = 0x07fe_0000
)

// Settings is what a server tells every driver.
type Settings struct {
	Log *slog.Logger
	// Dir is the folder that holds the stores. No other running server has it.
	Dir string
	// HostID is the user and group that sandboxes have on the host, if the server is root.
	HostID int
	// FirstID is the first of the [IDCount] users and groups of the host that a root
	// server takes for the users of sandboxes with an image. Zero stands for [DefaultFirstID].
	FirstID int
	// NoCgroup does without cgroups even where they are writable.
	NoCgroup bool
	// Hidden lists the files and folders of the host that no confined sandbox may see.
	Hidden []string
	// Runsc is the path of gVisor's runtime, or "" to look for it.
	Runsc string
	Shell ShellSettings
}

// ShellSettings is for a level that emulates its shell. A limit of zero stands for its default.
type ShellSettings struct {
	SQLite                                                               bool
	Memory, Jobs, CallDepth, Output, FileBytes, Commands, LoopIterations int64
	Time                                                                 time.Duration
	Modules                                                              []ShellModule
	Python, JavaScript                                                   ShellLanguage
	// PythonPackages is a folder of the host, or "".
	PythonPackages string
	// CacheDir keeps the compiled modules, and BuildsDir the interpreters.
	CacheDir, BuildsDir string
}

// ShellLanguage is the switch of an emulated shell's interpreter. Source and SHA256 replace those of its pinned build.
type ShellLanguage struct {
	On             bool
	Source, SHA256 string
}

// ShellModule is a WASI module that an emulated shell has as a command.
type ShellModule struct {
	Name, Path, SHA256 string
	Args, Env          []string
	// Folders maps paths that the module sees to folders of the host.
	Folders map[string]string
	Memory  int64
}

// Finding is the result of one of the checks of "sandhost doctor".
type Finding struct {
	// Name is what was checked, such as "kernel python3.12".
	Name string
	// Detail says what was found.
	Detail string
	// Fix says what to do, where there is something. A finding can be OK and have a Fix.
	Fix string
	// OK is false for what should work and does not.
	OK bool
	// Absent marks what is OK only because nothing needs it yet: it is not there, or not in force.
	Absent bool
	// Key is the key of sandbox.toml that the finding is about, if there is one.
	Key []string
}
