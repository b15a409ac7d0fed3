package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes"
)

// Levels returns the isolation levels that the program offers.
func (c *Config) Levels() runtimes.Levels { return c.levels }

// Level returns the server's own isolation level, which the default sandbox has.
func (c *Config) Level() runtimes.Level {
	level, _ := c.levels.Find(c.Sandbox.Isolation) // Load has checked the name
	return level
}

// UsableLevels returns the levels at which this server can run a sandbox.
func (c *Config) UsableLevels() runtimes.Levels {
	return c.levels.Where(func(l runtimes.Level) bool { return l.OpensUnder(c.Level()) })
}

// DriverSettings returns what the drivers are told. Dir holds the server's sandboxes.
func (c *Config) DriverSettings(log *slog.Logger, dir string) runtimes.Settings {
	s := c.Server
	hidden := slices.DeleteFunc([]string{c.Home(), s.DataDir, s.CacheDir, s.AuditLog, s.TLSKey, c.Auth.keysPath(), c.Path}, func(name string) bool { return name == "" })
	hidden = append(hidden, c.RegistryLogins()...)
	return runtimes.Settings{Log: log, Dir: dir, HostID: c.Sandbox.HostID, FirstID: c.Sandbox.FirstID, NoCgroup: !c.Sandbox.UseCgroup, Hidden: hidden, Runsc: c.Sandbox.Runsc, Shell: c.ShellSettings()}
}

func (c *Config) checkIsolation(name string) error { return oneOf(name, c.levels.Names()...) }

// checkImage refuses an image that a sandbox of the table could not have.
func (c *Config) checkImage(t Template) error {
	level, found := c.levels.Find(cmp.Or(t.Isolation, c.Sandbox.Isolation))
	switch {
	case t.Image == "":
		return nil
	case t.RootFS != "":
		return errors.New("cannot be set together with rootfs, which is an image too")
	case strings.HasPrefix(t.Image, "/") || strings.HasPrefix(t.Image, ".") || strings.HasPrefix(t.Image, "~"):
		return errors.New("must be an image's name; give a folder as rootfs, and an archive to \"sandhost image import\"")
	case found && !level.Images:
		return fmt.Errorf("needs isolation %s, and this has %q", c.levels.Where(func(l runtimes.Level) bool { return l.Images }).AnyOf(), level.Name)
	}
	return nil
}

// checkUnconfined refuses the restrictions that an unconfined level could not enforce.
func (c *Config) checkUnconfined() error {
	s, level := c.Sandbox, c.Level()
	if !level.Unconfined {
		return nil
	}
	forTemplates := c.UsableLevels().Where(func(l runtimes.Level) bool { return !l.Unconfined })
	unenforced := fmt.Errorf("cannot be enforced with isolation %q; remove it, move it to a %s template, or use isolation %q",
		level.Name, strings.Join(forTemplates.Names(), " or "), level.Alternative)
	refuse := func(key string, set bool) rule {
		if !set {
			return rule{}
		}
		return rule{"sandbox " + key, unenforced}
	}
	return c.firstBroken(nil,
		refuse("limits memory", isLimit(s.Limits.Memory)), refuse("limits cpu", isLimit(s.Limits.CPU)),
		refuse("limits processes", isLimit(s.Limits.Processes)), refuse("limits disk", isLimit(s.Limits.Disk)),
		refuse("network", s.Network.WithMode(HostNetwork).Mode != HostNetwork || len(s.Network.Deny)+len(s.Network.Private)+len(s.Network.Secrets) > 0),
		refuse("rootfs", s.RootFS != ""),
	)
}

func isLimit[T Size | int | float64](limit *T) bool { return limit != nil && *limit != 0 }
