package gvisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/link"
	"github.com/sandhost/sandhost/runtimes/namespace"
)

// driver implements [runtimes.Driver] and [runtimes.Restorer].
type driver struct {
	log     *slog.Logger
	host    *namespace.Host
	release func()
	runsc   string
	inits   *inits
	// tidied removes the unused inits before the first sandbox, and so not for "sandhost doctor".
	tidied sync.Once
	// spare is for sandboxes without an image.
	spare, imageSpare spare
}

func openDriver(_ context.Context, s runtimes.Settings) (runtimes.Driver, error) {
	runsc, err := findRunsc(s.Runsc)
	if err == nil {
		_, err = examine(runsc)
	}
	if err != nil {
		return nil, fmt.Errorf(`isolation "gvisor" does not work here: %w; %s`, err, runscAdvice)
	}
	d := &driver{log: s.Log, runsc: runsc}
	if d.inits, err = openInits(filepath.Join(s.Dir, "gvisor")); err != nil {
		return nil, err
	}
	if d.host, d.release, err = namespace.OpenShared(s); err != nil {
		return nil, fmt.Errorf(`isolation "gvisor" does not work here: %w`, err)
	}
	return d, nil
}

// newMachine returns a machine that has a cell, in which nothing runs yet.
func (d *driver) newMachine(k namespace.CellKind, initID string) (*machine, error) {
	runsc, err := examineRunsc(d.runsc)
	if err != nil {
		return nil, err
	}
	init, err := d.inits.find(initID)
	if err != nil {
		return nil, err
	}
	var libraries []string
	if init.dynamic || runsc.dynamic {
		libraries = libraryFolders()
	}
	cell, err := d.host.NewCell(namespace.CellSpec{
		Kind: k, Mounts: cellMounts(runsc.path, init.path, libraries, k.Image), Self: namespace.GuestRoot + initPath,
	})
	if err != nil {
		return nil, d.explain(err)
	}
	return &machine{driver: d, cell: cell, runsc: runsc, init: init}, nil
}

// explain adds the advice for a machine that allows no namespaces.
func (d *driver) explain(err error) error {
	if d.host.Probe() != nil {
		return namespace.Unavailable("gvisor", err)
	}
	return err
}

// startBlank returns a machine whose init answers, and has no files yet.
func (d *driver) startBlank(ctx context.Context, k namespace.CellKind) (*machine, error) {
	m, err := d.newMachine(k, d.inits.self.id)
	if err != nil {
		return nil, err
	}
	err = m.connect(ctx, namespace.Command{Argv: runsc("run", "--detach", "--bundle="+bundlePath)}, link.Connect)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%s could not start gVisor: %w; if that is another version of runsc, %s", d.runsc, err, runscAdvice)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

var errHostNetwork = errors.New(`isolation "gvisor" cannot share the host's network`)

func (d *driver) Boot(ctx context.Context, spec runtimes.BootSpec) (runtimes.Machine, error) {
	d.tidied.Do(d.inits.removeUnused)
	m, err := d.boot(ctx, spec, spec.Shared == "")
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (d *driver) boot(ctx context.Context, spec runtimes.BootSpec, useSpare bool) (m *machine, err error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	} else if spec.Port == 0 {
		return nil, errHostNetwork
	}
	k, spare := namespace.KindOfCell(spec), &d.spare
	if k.Image {
		spare = &d.imageSpare
	}
	if useSpare {
		m = spare.take(k)
	}
	if m == nil {
		if m, err = d.startBlank(ctx, k); err != nil {
			return nil, err
		}
	}
	if err := m.boot(ctx, spec); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	if useSpare {
		spare.refillSoon(k, func(ctx context.Context) (*machine, error) { return d.startBlank(ctx, k) })
	}
	return m, nil
}

func (d *driver) Doctor(ctx context.Context) []runtimes.Finding {
	findings, err := d.probe(ctx)
	if err != nil {
		return []runtimes.Finding{{Name: "isolation", Detail: err.Error()}}
	}
	return append([]runtimes.Finding{{Name: "isolation", OK: true, Detail: "gvisor: a sandbox starts, with " + d.runsc}}, findings...)
}

// probe boots a sandbox that has nothing.
func (d *driver) probe(ctx context.Context) ([]runtimes.Finding, error) {
	dir, err := os.MkdirTemp("", "sandhost-probe-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	m, err := d.boot(ctx, runtimes.BootSpec{
		Hostname: "probe", Store: filepath.Join(dir, "store"), Home: "/home/user", Workspace: "/workspace", Port: 8080,
		Mounts: func(bool) []runtimes.Mount { return nil },
	}, false)
	if err != nil {
		return nil, err
	}
	findings := m.cell.Findings()
	return findings, m.Close()
}

func (d *driver) Layers() runtimes.Layers { return d.host }

func (d *driver) Close() error {
	d.spare.close()
	d.imageSpare.close()
	d.release()
	return nil
}
