package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
)

// What becomes of a sandbox at the end of its lifetime.
const (
	Delete = "delete"
	Stop   = "stop"
	// Discard stops it and drops what it has written. Its record is deleted later.
	Discard = "discard"
)

const maxLifetime = 100 * 365 * 24 * time.Hour

// Request asks for a sandbox. What it leaves out comes from the template or,
// for a fork, from the sandbox that is forked.
type Request struct {
	Name     string `json:"name"`
	Template string `json:"template"`
	// Team will own the sandbox, and the names in the request are its own. A fork belongs to its source's team.
	Team string `json:"team"`
	// Image is the name or id of a stored image, or else a reference to pull.
	Image string `json:"image"`
	// Snapshot is an id or a name.
	Snapshot  string            `json:"snapshot"`
	Workspace string            `json:"workspace"`
	Env       map[string]string `json:"env"`
	Labels    map[string]string `json:"labels"`
	Limits    config.Resources  `json:"limits"`
	Network   *config.Network   `json:"network"`
	// Lifetime is the template's if it is zero.
	Lifetime *config.Duration `json:"lifetime"`
	// OnExpiry is [Delete], which is the default, [Stop] or [Discard].
	OnExpiry string           `json:"on_expiry"`
	IdleStop *config.Duration `json:"idle_stop"`
	// Memory, if false, leaves out the processes of the source, snapshot or warm template.
	Memory *bool  `json:"memory"`
	Files  []File `json:"-"`
	// WidestNetwork asks, in place of Network's mode and allow list, for the most that the server allows.
	WidestNetwork bool        `json:"-"`
	Suspension    *Suspension `json:"-"`
	Ports         *PortAccess `json:"-"`
	Sampled       bool        `json:"-"`

	// sourcesTemplate says that the template is that of the sandbox that is copied, and not the caller's choice.
	sourcesTemplate bool
	// needsMemory has the create fail with errStaleWarm, in place of going on without memory.
	needsMemory bool
}

// File is one that a new sandbox starts with. A relative path is in the workspace.
type File struct {
	Path    string
	Content []byte
	Mode    fs.FileMode
}

// Change asks for changes to a sandbox. What is nil or zero stays.
type Change struct {
	Network *config.Network `json:"network"`
	// Labels are set, or removed if they are empty.
	Labels map[string]string `json:"labels"`
	// Lifetime counts from now, and with zero there is no end. Extend adds to a lifetime that there is.
	Lifetime *config.Duration `json:"lifetime"`
	Extend   config.Duration  `json:"-"`
	OnExpiry string           `json:"on_expiry"`
	// Restore names the snapshot whose files replace those of a stopped sandbox; "" is the one that it was made from.
	Restore *string `json:"-"`
	// WidestNetwork is as in [Request].
	WidestNetwork bool        `json:"-"`
	Suspension    *Suspension `json:"-"`
}

func invalid(field string, err error) error {
	return manifest.BadValue(err.Error(), strings.Split(field, ".")...)
}

func denied(format string, args ...any) error { return abi.Errorf(abi.CodeDenied, format, args...) }

func checkExpiry(action string) error {
	if action != "" && action != Delete && action != Stop && action != Pause && action != Discard {
		return invalid("on_expiry", fmt.Errorf("must be %q, %q, %q or %q", Delete, Stop, Pause, Discard))
	}
	return nil
}

// check checks what a request says by itself.
func (r *Request) check() error {
	key, badLimit := r.Limits.Check()
	badEnv := config.CheckEnv(r.Env)
	switch {
	case badLimit != nil:
		return invalid("limits."+key, badLimit)
	case badEnv != nil:
		return invalid("env", badEnv)
	case checkExpiry(r.OnExpiry) != nil:
		return checkExpiry(r.OnExpiry)
	case config.CheckIdleStop(r.IdleStop) != nil:
		return invalid("idle_stop", config.CheckIdleStop(r.IdleStop))
	case r.Workspace != "" && sandbox.CheckImageWorkspace(r.Workspace) != nil:
		return invalid("workspace", sandbox.CheckImageWorkspace(r.Workspace))
	}
	return errors.Join(r.Suspension.check(), r.Ports.check(), stored.CheckName(r.Name, stored.SandboxPrefix), stored.CheckText("env", r.Env), stored.CheckText("labels", r.Labels))
}

// beyond reports whether a limit allows more than both a template's and the ceiling do.
func beyond[T config.Size | int | float64](asked, template, ceiling *T) bool {
	within := func(limit *T) bool { return limit != nil && (*limit == 0 || *asked != 0 && *asked <= *limit) }
	return asked != nil && !within(template) && !within(ceiling)
}

func (s *settings) checkLimits(template, asked config.Resources) error {
	ceiling := s.Sandboxes.MaxLimits
	for _, limit := range []struct {
		name   string
		beyond bool
	}{
		{"memory", beyond(asked.Memory, template.Memory, ceiling.Memory)}, {"cpu", beyond(asked.CPU, template.CPU, ceiling.CPU)},
		{"processes", beyond(asked.Processes, template.Processes, ceiling.Processes)}, {"disk", beyond(asked.Disk, template.Disk, ceiling.Disk)},
	} {
		if limit.beyond {
			return denied("limits.%s is beyond the template's; that needs a higher sandboxes.max_limits.%[1]s in sandbox.toml", limit.name)
		}
	}
	return nil
}

// endOf returns when a lifetime that starts now ends, or the zero time for none.
func (s *settings) endOf(lifetime time.Duration) (time.Time, error) {
	ceiling := time.Duration(s.Sandboxes.MaxLifetime)
	switch {
	case lifetime < 0 || lifetime > maxLifetime:
		return time.Time{}, invalid("lifetime", errors.New("must be at most 100 years"))
	case lifetime == 0 && ceiling == 0:
		return time.Time{}, nil
	case lifetime == 0:
		lifetime = ceiling
	case ceiling > 0 && lifetime > ceiling:
		return time.Time{}, denied("a sandbox may have at most %v left to live; that is sandboxes.max_lifetime in sandbox.toml", ceiling)
	}
	return stored.Now().Add(lifetime), nil
}

// forkLifetime returns the lifetime that a fork gets unless it asks for another: the
// one that its source was given, or the time that the source has left if that is more.
func (s *settings) forkLifetime(source *record) config.Duration {
	lifetime := source.Lifetime
	if !source.ExpiresAt.IsZero() {
		if lifetime == 0 { // its record does not say
			lifetime = config.Duration(source.ExpiresAt.Sub(source.CreatedAt))
		}
		lifetime = max(lifetime, config.Duration(time.Until(source.ExpiresAt)))
	}
	return min(lifetime, cmp.Or(s.Sandboxes.MaxLifetime, config.Duration(maxLifetime)))
}
