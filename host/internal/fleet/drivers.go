package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes"
)

// drivers holds the open driver of each level. The server's own level opens
// at the start, and the others when a sandbox first needs them.
type drivers struct {
	settings runtimes.Settings
	own      runtimes.Driver
	ownLevel runtimes.Level

	mu   sync.Mutex
	open map[string]runtimes.Driver
}

func openDrivers(ctx context.Context, level runtimes.Level, settings runtimes.Settings) (*drivers, error) {
	own, err := level.Open(ctx, settings)
	if err != nil {
		return nil, err
	}
	return &drivers{settings: settings, own: own, ownLevel: level, open: map[string]runtimes.Driver{level.Name: own}}, nil
}

func (d *drivers) get(ctx context.Context, level runtimes.Level) (runtimes.Driver, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if driver := d.open[level.Name]; driver != nil {
		return driver, nil
	}
	// A record may also name a level that this build lacks.
	if !level.OpensUnder(d.ownLevel) || level.Open == nil {
		return nil, abi.Errorf(abi.CodeConflict, "the sandbox needs isolation %q, and the server has %q", level.Name, d.ownLevel.Name)
	}
	driver, err := level.Open(ctx, d.settings)
	if err == nil {
		d.open[level.Name] = driver
	}
	return driver, err
}

func (d *drivers) close() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, driver := range d.open {
		err = errors.Join(err, driver.Close())
	}
	return err
}

// levelOf returns the isolation level of a sandbox.
func (s *settings) levelOf(r *record) runtimes.Level {
	level, _ := s.Levels().Find(r.Isolation) // starting the sandbox reports an unknown level
	return level
}

// checkLevel refuses settings that a level would have to ignore.
func (s *settings) checkLevel(level runtimes.Level, t config.Template) error {
	if level.Unconfined || (level.Images || t.RootFS == "") && (level.HostNetwork || t.Network.Mode != config.HostNetwork) {
		return nil
	}
	able := s.Levels().Where(func(l runtimes.Level) bool { return l.Images && l.HostNetwork })
	if level.Images {
		return abi.Errorf(abi.CodeConflict, `the network mode "host" needs isolation %s, and the sandbox has %q`, able.AnyOf(), level.Name)
	}
	return abi.Errorf(abi.CodeConflict, `an image, a rootfs and the network mode "host" need isolation %s, and the sandbox has %q`, able.AnyOf(), level.Name)
}

// errUnconfined refuses what needs a sandbox with files of its own.
func (s *settings) errUnconfined() error {
	confined := s.Levels().Where(func(l runtimes.Level) bool { return !l.Unconfined })
	advice := "start it with --isolation " + strings.Join(confined.Names(), " or ")
	if forTemplates := confined.Where(func(l runtimes.Level) bool { return !l.ServerOnly }); len(forTemplates) > 0 {
		advice += fmt.Sprintf(", or use a template that has isolation = %s", forTemplates.AnyOf())
	}
	return abi.Errorf(abi.CodeUnsupported, "named sandboxes and snapshots need isolation, and this server has %q; %s", s.Sandbox.Isolation, advice)
}
